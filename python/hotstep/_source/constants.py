"""The constants behind a line: settings at the top of a file, in a configuration, or on the command line."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable, Iterator

from .ast_utils import dotted, header, holds

Place = tuple[str, int]


def bindings(node: ast.AST) -> Iterator[tuple[str, ast.expr | None]]:
    """`name = 8`, `a, b = 8, 16`, `{"name": 8}` and `add_argument("--name", default=8)`."""
    if isinstance(node, ast.Assign | ast.AnnAssign):
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
            yield from zip((dotted(name) or "" for name in target.elts), node.value.elts, strict=False)
        else:
            yield dotted(target) or "", node.value
    elif isinstance(node, ast.Dict):
        for key, value in zip(node.keys, node.values, strict=True):
            if isinstance(key, ast.Constant) and isinstance(key.value, str):
                yield key.value, value
    elif isinstance(node, ast.Call) and (dotted(node.func) or "").endswith(".add_argument"):
        flags = [
            arg.value for arg in node.args if isinstance(arg, ast.Constant) and isinstance(arg.value, str)
        ]
        name = max(flags, key=len, default="").lstrip("-").replace("-", "_")
        yield from ((name, each.value) for each in node.keywords if each.arg == "default")


def all_in(tree: ast.Module) -> list[tuple[int, str, object]]:
    """Each (line, name, value) that is a number or a flag."""
    return [
        (value.lineno, name.rpartition(".")[2], value.value)
        for node in ast.walk(tree)
        for name, value in bindings(node)
        if isinstance(value, ast.Constant) and isinstance(value.value, int | float)
    ]


def deciding_names(tree: ast.Module, line: int) -> set[str]:
    """The words in the conditions around a line, and among the arguments of its calls."""
    parts: list[ast.AST] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.If) and node.lineno <= line <= (node.end_lineno or 0):
            parts.append(node.test)
        elif isinstance(node, ast.stmt) and holds(node, line):
            calls = [each for part in header(node) for each in ast.walk(part) if isinstance(each, ast.Call)]
            parts += [argument for call in calls for argument in (*call.args, *call.keywords)]
    words = (
        getattr(node, "id", None) or getattr(node, "attr", None) or getattr(node, "value", None)
        for part in parts
        for node in ast.walk(part)
    )
    return {word for word in words if isinstance(word, str) and word.isidentifier()}


def definitions(trees: Iterable[tuple[str, ast.Module]], names: set[str]) -> dict[str, Place]:
    """Where each of `names` is given a constant: in the first file that does, if it does so once, and for no
    counter."""
    found: dict[str, Place] = {}
    settled: set[str] = set()
    for file, tree in trees:
        changed = (node.target for node in ast.walk(tree) if isinstance(node, ast.AugAssign | ast.For))
        settled |= {(dotted(target) or "").rpartition(".")[2] for target in changed}
        here = [(name, line) for line, name, _ in all_in(tree) if name in names - settled]
        counts = Counter(name for name, _ in here)
        found |= {name: (file, line) for name, line in here if counts[name] == 1}
        settled |= set(counts)
    return found
