"""Finds the numeric settings that control a line: assignments, dictionary entries and argparse defaults."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .ast_utils import dotted, header_calls, header_covers, last_part, nodes_on

Place = tuple[str, int]  # A file and a line.


class Constant(NamedTuple):
    """A number or a boolean that is bound to a name."""

    line: int
    name: str  # Without any dotted prefix.
    value: object


def bindings(node: ast.AST) -> Iterator[tuple[str, ast.expr | None]]:
    """Yield the (name, value) pairs that `node` itself binds.

    The forms are `name = 8`, `a, b = 8, 16`, `{"name": 8}` and `add_argument("--name", default=8)`.
    """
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


def find_constants(nodes: Iterable[ast.AST]) -> list[Constant]:
    """Every binding among `nodes` whose value is a literal number or boolean."""
    return [
        Constant(value.lineno, last_part(name), value.value)
        for node in nodes
        for name, value in bindings(node)
        if isinstance(value, ast.Constant) and isinstance(value.value, int | float)
    ]


def _identifier(node: ast.AST) -> str | None:
    """The name of a variable or an attribute, or the text of a string that could be a setting's key."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute):
        return node.attr
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.isidentifier():
        return node.value
    return None


def deciding_names(tree: ast.Module, line: int) -> set[str]:
    """The identifiers in the `if` conditions that enclose `line`, and in the arguments of its calls."""
    parts: list[ast.AST] = []
    for node in nodes_on(tree, [line]):
        if isinstance(node, ast.If) and node.lineno <= line <= (node.end_lineno or 0):
            parts.append(node.test)
        elif isinstance(node, ast.stmt) and header_covers(node, line):
            parts += [argument for call in header_calls(node) for argument in (*call.args, *call.keywords)]
    return {name for part in parts for node in ast.walk(part) if (name := _identifier(node))}


def definitions(files: Iterable[tuple[str, list[ast.AST]]], names: set[str]) -> dict[str, Place]:
    """Find where each of `names` is bound to a constant, searching the (file, nodes) pairs in order.

    The first file that binds a name decides. The name is left out if that file binds it more than once, or if
    that file or an earlier one uses it as a counter: the target of a `for` or of an operator such as `+=`.
    """
    found: dict[str, Place] = {}
    excluded: set[str] = set()
    for file, nodes in files:
        counters = (node.target for node in nodes if isinstance(node, ast.AugAssign | ast.For))
        excluded |= {last_part(dotted(target)) for target in counters}
        wanted = names - excluded
        matches = [constant for constant in find_constants(nodes) if constant.name in wanted]
        counts = Counter(constant.name for constant in matches)
        found |= {constant.name: (file, constant.line) for constant in matches if counts[constant.name] == 1}
        excluded |= set(counts)
    return found
