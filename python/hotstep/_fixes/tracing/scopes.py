"""Which statements may have given a name its value at some point of a file."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from ..._source.ast_utils import statements
from ..source_file import SourceFile, callee_name
from .origins import Keys

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Binding(NamedTuple):
    """`target` is set to the part `keys` of `value`: an expression, parameter, import or definition."""

    target: Keys
    value: ast.AST
    keys: Keys = ()
    replaces: bool = True  # False if earlier bindings still count, as after `d.update(...)`.

    def binds(self, path: Keys) -> bool:
        """Whether it sets `path`, or something that `path` is part of."""
        return self.target == path[: len(self.target)]


def constant_key(node: ast.AST | None) -> str | None:
    return str(node.value) if isinstance(node, ast.Constant) and isinstance(node.value, str | int) else None


def access_path(node: ast.AST) -> Keys:
    """("a", "b", "c") for `a.b["c"]`; () for any other form of expression."""
    if isinstance(node, ast.Name):
        return (node.id,)
    if isinstance(node, ast.Attribute) and (base := access_path(node.value)):
        return (*base, node.attr)
    if (
        isinstance(node, ast.Subscript)
        and (key := constant_key(node.slice))
        and (base := access_path(node.value))
    ):
        return (*base, key)
    return ()


def _assigned(target: ast.AST, value: ast.AST, keys: Keys = ()) -> Iterator[Binding]:
    if isinstance(target, ast.Tuple | ast.List):
        for index, element in enumerate(target.elts):
            yield from _assigned(element, value, (*keys, str(index)))
    elif path := access_path(target):
        yield Binding(path, value, keys)


def bindings(statement: ast.AST) -> Iterator[Binding]:
    """What a statement itself binds. Where it computes the value, as `+=` does, it is the value."""
    match statement:
        case ast.Assign(targets, value):
            for target in targets:
                yield from _assigned(target, value)
        case ast.AnnAssign(target=target, value=ast.expr() as value):
            yield from _assigned(target, value)
        case ast.AugAssign(target=target) | ast.For(target=target) | ast.comprehension(target=target):
            yield from _assigned(target, statement)
        case ast.With(items):
            for item in items:
                if item.optional_vars:
                    yield from _assigned(item.optional_vars, item.context_expr)
        case ast.Import(names) | ast.ImportFrom(names=names):
            for alias in names:
                name = alias.asname or alias.name.partition(".")[0]
                yield Binding(() if name == "*" else (name,), alias, replaces=name != "*")
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            yield Binding((name,), statement)
        case ast.Expr(ast.Call(func=ast.Attribute(value=receiver)) as call) if path := access_path(receiver):
            if callee_name(call) in ("update", "merge_from_file"):
                yield Binding(path, call, replaces=False)
            elif callee_name(call) == "setdefault" and call.args[1:] and (key := constant_key(call.args[0])):
                yield Binding((*path, key), call.args[1], replaces=False)


def _own_statements(scope: ast.AST) -> Iterator[ast.stmt]:
    """The statements of a scope, with its definitions but not what is inside those."""
    for child in ast.iter_child_nodes(scope):
        if isinstance(child, ast.stmt):
            yield child
        if not isinstance(child, ast.expr | Function | ast.ClassDef):
            yield from _own_statements(child)


def parameters(function: Function) -> list[ast.arg]:
    arguments = function.args
    rest = filter(None, (arguments.vararg, arguments.kwarg))
    return [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, *rest]


def default_of(function: Function, parameter: ast.arg) -> ast.expr | None:
    arguments = function.args
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults: dict[ast.arg, ast.expr | None] = dict(
        zip(positional[::-1], arguments.defaults[::-1], strict=False)
    )
    return (defaults | dict(zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True))).get(parameter)


def returned_values(function: ast.AST) -> list[ast.expr]:
    if isinstance(function, ast.Lambda):
        return [function.body]
    return [each.value for each in statements(function) if isinstance(each, ast.Return) and each.value]


def _in_scope(
    file: SourceFile, scope: ast.AST, before: ast.AST | None, path: Keys
) -> Iterator[tuple[Binding, list[ast.stmt]]]:
    """Yield each binding of `path` above the statement `before`, the latest first, and the block it is in."""
    own = list(takewhile(lambda statement: statement is not before, _own_statements(scope)))
    for statement in reversed(own):
        for binding in bindings(statement):
            if binding.binds(path):
                yield binding, file.block_of(statement)


def reaching(file: SourceFile, use: ast.AST, path: Keys) -> Iterator[Binding]:
    """Yield the bindings that may give `path` its value at `use`, the latest first.

    It stops at one that is sure to have run. `use` may be the module, for the value once that is imported.
    """
    yield from _global_assignments(file, path)
    enclosing = [use, *file.ancestors(use)]
    before = next((node for node in enclosing if isinstance(node, ast.stmt)), None)
    for scope in enclosing:
        generated = [each for loop in getattr(scope, "generators", ()) for each in bindings(loop)]
        if own := [each for each in generated if each.binds(path)]:
            yield from own
            return
        if not isinstance(scope, Function | ast.Module) and not (isinstance(scope, ast.ClassDef) and before):
            continue
        is_local = False
        for binding, block in _in_scope(file, scope, before, path):
            yield binding
            is_sure = block is scope.body or any(node in block for node in enclosing)
            if binding.replaces and is_sure:
                return
            is_local |= binding.replaces and len(binding.target) == 1
        for parameter in parameters(scope) if isinstance(scope, Function) else ():
            if parameter.arg == path[0]:
                yield Binding(path[:1], parameter)
                return
        if is_local:
            return
        before = None  # By the time that a function is called, all of the scope around it may have run.


def _global_assignments(file: SourceFile, path: Keys) -> Iterator[Binding]:
    """What functions assign to a name that they declare `global`."""
    for node in ast.walk(file.tree) if "global " in file.text else ():
        if isinstance(node, ast.Global) and path[0] in node.names:
            for statement in statements(next(file.ancestors(node))):
                yield from (each for each in bindings(statement) if each.binds(path))
