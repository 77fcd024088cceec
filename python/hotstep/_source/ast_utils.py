"""What a piece of syntax reads and writes. A name here may be dotted, as `self.state` is."""

from __future__ import annotations

import ast
from collections.abc import Iterator

_MUTATORS = {"append", "appendleft", "extend", "add", "insert", "update"}
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def dotted(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return node.id
    base = dotted(node.value) if isinstance(node, ast.Attribute) else None
    return f"{base}.{node.attr}" if base and isinstance(node, ast.Attribute) else None


def root(node: ast.AST) -> str | None:
    """The name that a chain of indexing, attributes and calls starts from."""
    while dotted(node) is None and isinstance(node, ast.Subscript | ast.Attribute | ast.Starred | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return dotted(node)


def is_part_of(name: str, whole: str) -> bool:
    return name == whole or name.startswith(whole + ".")


def touches(names: set[str], others: set[str]) -> bool:
    return any(is_part_of(name, other) for name in names for other in others)


def reads(node: ast.AST) -> set[str]:
    name = dotted(node)
    if name is not None:
        return {name} if isinstance(getattr(node, "ctx", None), ast.Load) else set()
    return set().union(*map(reads, ast.iter_child_nodes(node)))


def targets(node: ast.AST) -> Iterator[ast.expr]:
    """The single things that a statement, or a pattern in it, assigns to or changes in place."""
    if isinstance(node, ast.Assign):
        for target in node.targets:
            yield from targets(target)
    elif isinstance(node, ast.AugAssign | ast.AnnAssign | ast.For):
        yield from targets(node.target)
    elif isinstance(node, ast.With):
        for item in node.items:
            yield from targets(item.optional_vars) if item.optional_vars else ()
    elif isinstance(node, ast.Tuple | ast.List):
        for element in node.elts:
            yield from targets(element)
    elif isinstance(node, ast.Expr):
        call = node.value
        while isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
            method, call = call.func.attr, call.func.value
            if (method in _MUTATORS or method.endswith("_")) and not isinstance(call, ast.Call):
                yield call
    elif isinstance(node, ast.expr):
        yield node


def writes(node: ast.AST) -> set[str]:
    return {name for target in targets(node) if (name := root(target))}


def header(statement: ast.stmt) -> list[ast.AST]:
    """What a statement evaluates itself, leaving out the statements inside it."""
    if isinstance(statement, ast.For):
        return [statement.iter]
    if isinstance(statement, ast.If | ast.While):
        return [statement.test]
    if isinstance(statement, ast.With):
        return [item.context_expr for item in statement.items]
    return [] if hasattr(statement, "body") or isinstance(statement, ast.Match) else [statement]


def statements(node: ast.AST) -> Iterator[ast.stmt]:
    """Those inside `node`, in order, but not inside the functions and classes that it defines."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt) and not isinstance(child, SCOPES):
            yield child
        if not isinstance(child, (ast.expr, *SCOPES)):
            yield from statements(child)


def line_range(statement: ast.stmt) -> tuple[int, int]:
    return statement.lineno, max(
        [statement.lineno, *(getattr(part, "end_lineno", 0) for part in header(statement))]
    )


def holds(statement: ast.stmt, line: int) -> bool:
    first, last = line_range(statement)
    return first <= line <= last


def function_at(tree: ast.Module, line: int) -> ast.AST:
    around = [
        each
        for each in ast.walk(tree)
        if isinstance(each, SCOPES) and each.lineno <= line <= (each.end_lineno or 0)
    ]
    return max(around, key=lambda each: each.lineno, default=tree)
