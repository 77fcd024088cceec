"""Helpers over Python's syntax trees: which names a statement reads and writes, and which lines it covers.

A "name" in this package may be a dotted path, such as `self.state`.
"""

from __future__ import annotations

import ast
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator, Sequence

_MUTATING_METHODS = {"append", "appendleft", "extend", "add", "insert", "update"}
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def dotted(node: ast.AST) -> str | None:
    """The dotted name that `node` spells, such as "a.b.c", or None if it is any other expression."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute) and (base := dotted(node.value)):
        return f"{base}.{node.attr}"
    return None


def last_part(name: str | None) -> str:
    """The "c" of "a.b.c". None gives ""."""
    return (name or "").rpartition(".")[2]


def root(node: ast.AST) -> str | None:
    """The name at the start of a chain of subscripts, attributes and calls: "a.b" for `a.b[0].c()`."""
    while dotted(node) is None and isinstance(node, ast.Subscript | ast.Attribute | ast.Starred | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return dotted(node)


def is_part_of(name: str, whole: str) -> bool:
    """Whether `name` is `whole` or an attribute of it, as "a.b" is of "a"."""
    return name == whole or name.startswith(whole + ".")


def any_part_of(names: set[str], wholes: set[str]) -> bool:
    """Whether any of `names` is part of any of `wholes`."""
    return any(is_part_of(name, whole) for name in names for whole in wholes)


def reads(node: ast.AST) -> set[str]:
    """The names that are loaded anywhere inside `node`."""
    name = dotted(node)
    if name is not None:
        return {name} if isinstance(getattr(node, "ctx", None), ast.Load) else set()
    return set().union(*map(reads, ast.iter_child_nodes(node)))


def targets(node: ast.AST) -> Iterator[ast.expr]:
    """Yield each expression that a statement assigns to or mutates, with tuples and lists unpacked."""
    if isinstance(node, ast.Assign):
        for target in node.targets:
            yield from targets(target)
    elif isinstance(node, ast.AugAssign | ast.AnnAssign | ast.For):
        yield from targets(node.target)
    elif isinstance(node, ast.With):
        for item in node.items:
            if item.optional_vars:
                yield from targets(item.optional_vars)
    elif isinstance(node, ast.Tuple | ast.List):
        for element in node.elts:
            yield from targets(element)
    elif isinstance(node, ast.Expr):
        # Follow a chain such as `x.mul_(2).add_(1)` to its receiver. In torch, a trailing "_" means in place.
        receiver = node.value
        while isinstance(receiver, ast.Call) and isinstance(receiver.func, ast.Attribute):
            method = receiver.func.attr
            receiver = receiver.func.value
            if (method in _MUTATING_METHODS or method.endswith("_")) and not isinstance(receiver, ast.Call):
                yield receiver
    elif isinstance(node, ast.expr):
        yield node


def writes(node: ast.AST) -> set[str]:
    """The root names of a statement's targets."""
    return {name for target in targets(node) if (name := root(target))}


def header(statement: ast.stmt) -> list[ast.AST]:
    """The parts that a statement evaluates itself: all of a simple statement, or a compound one's head."""
    if isinstance(statement, ast.For):
        return [statement.iter]
    if isinstance(statement, ast.If | ast.While):
        return [statement.test]
    if isinstance(statement, ast.With):
        return [item.context_expr for item in statement.items]
    return [] if hasattr(statement, "body") or isinstance(statement, ast.Match) else [statement]


def header_calls(statement: ast.stmt) -> list[ast.Call]:
    """The calls in a statement's header, outer calls first."""
    return [node for part in header(statement) for node in ast.walk(part) if isinstance(node, ast.Call)]


def statements(node: ast.AST) -> Iterator[ast.stmt]:
    """Yield the statements nested in `node` in source order, skipping nested functions and classes."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt) and not isinstance(child, SCOPES):
            yield child
        if not isinstance(child, (ast.expr, *SCOPES)):
            yield from statements(child)


def header_lines(statement: ast.stmt) -> tuple[int, int]:
    """The first and the last line of a statement's header."""
    ends = [getattr(part, "end_lineno", 0) for part in header(statement)]
    return statement.lineno, max([statement.lineno, *ends])


def header_covers(statement: ast.stmt, line: int) -> bool:
    """Whether `line` is one of the lines of a statement's header."""
    first, last = header_lines(statement)
    return first <= line <= last


def nodes_on(tree: ast.AST, lines: Sequence[int]) -> Iterator[ast.AST]:
    """Like ast.walk(), but only for the nodes that touch any of `lines`, which are ascending.

    It never looks inside the others, so a question about one line or one name costs little in a long file.
    """

    def touches(node: ast.AST) -> bool:
        last = getattr(node, "end_lineno", None)
        if last is None:  # A part without a position, such as a comprehension's `for`.
            return True
        first = (getattr(node, "decorator_list", None) or [node])[0].lineno
        return bisect_left(lines, first) != bisect_right(lines, last)

    pending = deque([tree] if lines else [])
    while pending:
        node = pending.popleft()
        pending += filter(touches, ast.iter_child_nodes(node))
        yield node


def function_at(tree: ast.Module, line: int) -> ast.AST:
    """The innermost function or class that contains `line`, or else the module."""
    enclosing = [node for node in nodes_on(tree, [line]) if isinstance(node, SCOPES) and node.lineno <= line]
    return max(enclosing, key=lambda node: node.lineno, default=tree)
