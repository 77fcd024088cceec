"""Recognises the statements that add to a container, or that limit its length.

A container is identified by the last name of its path: `self.losses` and `run.losses` are both `losses`.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from .ast_utils import dotted, reads, root, targets, writes

_ADDING_METHODS = {"append", "appendleft", "extend", "add", "insert", "update", "setdefault", "put", "push"}
_REMOVING_METHODS = {"pop", "popleft", "popitem", "remove"}


def container_name(path: str) -> str:
    """The last name in a path, without subscripts: `history` for `self.history['loss']`."""
    return re.sub(r"\[[^\]]*\]", "", path).rpartition(".")[2]


def _container_of(node: ast.AST) -> str:
    return container_name(root(node) or "")


def assigns(statement: ast.AST, container: str) -> bool:
    return container in map(container_name, writes(statement))


def methods_called_on(node: ast.AST, container: str) -> Iterator[str]:
    """The names of the methods that `node` calls on the container, on its items, or on a call's result."""
    for call in ast.walk(node):
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
            receiver = call.func.value
            while isinstance(receiver, ast.Call) and isinstance(receiver.func, ast.Attribute):
                receiver = receiver.func.value
            if _container_of(receiver) == container:
                yield call.func.attr


def adds_to(statement: ast.stmt, container: str) -> bool:
    """Whether the container holds its old contents and something new after the statement."""
    if isinstance(statement, ast.Expr):
        methods = methods_called_on(statement, container)
        return any(method in _ADDING_METHODS or method.endswith("_") for method in methods)
    if not isinstance(statement, ast.Assign | ast.AugAssign):
        return False
    written = [target for target in targets(statement) if _container_of(target) == container]
    if not written:
        return False
    if isinstance(statement, ast.AugAssign) or any(isinstance(target, ast.Subscript) for target in written):
        return True
    return any(container in name.split(".") for name in reads(statement.value))


def concatenates(statement: ast.stmt, container: str) -> bool:
    """Whether the statement passes the container to a function with something else, as to torch.cat()."""
    for call in ast.walk(statement):
        if isinstance(call, ast.Call):
            operands = [
                operand for argument in call.args for operand in getattr(argument, "elts", [argument])
            ]
            if len(operands) > 1 and any(_container_of(operand) == container for operand in operands):
                return True
    return False


def _removes_from(node: ast.AST, container: str) -> bool:
    if isinstance(node, ast.Delete):
        return any(
            isinstance(target, ast.Subscript) and _container_of(target) == container
            for target in node.targets
        )
    return not _REMOVING_METHODS.isdisjoint(methods_called_on(node, container))


def _tests_length(test: ast.expr, container: str) -> bool:
    """Whether `test` is a comparison with the len() of the container, or of `self`, in it."""
    if not isinstance(test, ast.Compare):
        return False
    calls = [node for node in ast.walk(test) if isinstance(node, ast.Call) and dotted(node.func) == "len"]
    return any(_container_of(argument) in (container, "self") for call in calls for argument in call.args)


def limits_length(node: ast.AST, container: str) -> bool:
    """Whether `node` is `del c[:-n]`, `c = c[-n:]`, or a test of len(c) before adding or removing."""
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Slice):
        deletes_front = isinstance(node.ctx, ast.Del) and isinstance(node.slice.upper, ast.UnaryOp)
        return deletes_front and _container_of(node) == container
    if isinstance(node, ast.Assign) and isinstance(node.value, ast.Subscript):
        bounds = node.value.slice
        keeps_tail = isinstance(bounds, ast.Slice) and isinstance(bounds.lower, ast.UnaryOp)
        return keeps_tail and assigns(node, container)
    if isinstance(node, ast.If | ast.While) and _tests_length(node.test, container):
        branches = (*node.body, *node.orelse)
        return any(adds_to(each, container) or _removes_from(each, container) for each in branches)
    return False
