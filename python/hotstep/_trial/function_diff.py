"""Compares two versions of a module, which may differ only in ways that replacing code objects can undo."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator
from typing import NamedTuple

from .._source.ast_utils import root, writes
from .statement_diff import header_text, is_comment
from .user_files import Block, Function, blocks, local_names

Import = ast.Import | ast.ImportFrom


class NotSwitchable(Exception):
    """The sides cannot be exchanged inside one process. The message says why."""


class Pair(NamedTuple):
    """The two versions of a function."""

    own: Function
    other: Function
    outer: tuple[Pair, ...]  # The functions that it is nested in, which do not differ otherwise.


class Extras(NamedTuple):
    """What only one version has at its top level."""

    imports: list[Import]
    helpers: list[ast.FunctionDef]


def _outline(block: Block) -> Iterator[str | Function]:
    """The syntax of a block, in which each function's node stands for its body."""
    for statement in block:
        if not is_comment(statement):
            yield header_text(statement)
            if isinstance(statement, Function):
                yield statement
                continue
            for field, inner in blocks(statement):
                yield from (field, *_outline(inner), "end")


def _changed_functions(own: Block, other: Block, outer: tuple[Pair, ...]) -> list[Pair] | None:
    """None if the blocks differ outside the bodies of their functions."""
    outlines = list(_outline(own)), list(_outline(other))
    own_text, other_text = ([part for part in outline if isinstance(part, str)] for outline in outlines)
    if own_text != other_text:
        return None
    changed = []
    for own_part, other_part in zip(*outlines, strict=True):
        if isinstance(own_part, Function) and isinstance(other_part, Function):
            pair = Pair(own_part, other_part, outer)
            nested = _changed_functions(own_part.body, other_part.body, (*outer, pair))
            changed += [pair] if nested is None else nested
    return changed


def _one_name_per_import(block: Block) -> Iterator[ast.stmt]:
    for statement in block:
        if isinstance(statement, Import):
            for alias in statement.names:
                single = copy.copy(statement)
                single.names = [alias]
                yield single
        else:
            yield statement


def _split_extras(block: Block, other: Block) -> tuple[Block, Extras]:
    """The statements that `other` must have too, and the rest."""
    other_imports = {ast.dump(each) for each in other if isinstance(each, Import)}
    other_functions = {each.name for each in other if isinstance(each, Function)}
    shared: Block = []
    extras = Extras([], [])
    for each in block:
        if isinstance(each, Import) and ast.dump(each) not in other_imports:
            extras.imports.append(each)
        elif (
            isinstance(each, ast.FunctionDef) and each.name not in other_functions and not each.decorator_list
        ):
            extras.helpers.append(each)
        else:
            shared.append(each)
    return shared, extras


def _state_written(function: Function, helpers: list[ast.FunctionDef]) -> set[str]:
    """The attributes, as ".name", and the outer variables that a function or the helpers it names write."""
    nodes = list(ast.walk(function))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    declared: set[str] = set()
    written: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Global | ast.Nonlocal):
            declared.update(node.names)
        elif isinstance(node, ast.Call) and root(node) in ("setattr", "delattr"):
            written.update("." + ast.unparse(name).strip("'") for name in node.args[1:2])
        elif isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            written.add("." + node.attr if isinstance(node, ast.Attribute) else root(node) or "")
        elif isinstance(node, ast.Call):
            written |= writes(ast.Expr(node))
            if isinstance(node.func, ast.Attribute) and node.func.attr in ("setdefault", "register_buffer"):
                written.add(root(node.func.value) or "")
    written -= local_names(function) - {"self"}
    state = declared | {name[name.rfind(".") :] if "." in name else name for name in written}
    called = [helper for helper in helpers if any(node.id == helper.name for node in names)]
    rest = [helper for helper in helpers if helper not in called]
    return state.union(*(_state_written(helper, rest) for helper in called)) - {""}


def compare(own: ast.Module, other: ast.Module) -> tuple[list[Pair], Extras, Extras]:
    """The functions whose bodies differ, this side's extras, and the other side's."""
    own_body, other_body = list(_one_name_per_import(own.body)), list(_one_name_per_import(other.body))
    own_shared, own_extras = _split_extras(own_body, other_body)
    other_shared, other_extras = _split_extras(other_body, own_body)
    pairs = _changed_functions(own_shared, other_shared, ())
    if pairs is None:
        raise NotSwitchable("the sides differ outside the bodies of functions")
    for pair in pairs:
        if _state_written(pair.own, own_extras.helpers) != _state_written(pair.other, other_extras.helpers):
            raise NotSwitchable(f"the versions of {pair.own.name} keep different state")
    return pairs, own_extras, other_extras


def end_alike(pair: Pair, line: int) -> bool:
    """Whether the versions are the same from the statement that holds `line` of `pair.own` on."""
    rest = [each for each in pair.own.body if (each.end_lineno or each.lineno) >= line]
    return list(map(ast.dump, rest)) == list(map(ast.dump, pair.other.body[-len(rest) :]))
