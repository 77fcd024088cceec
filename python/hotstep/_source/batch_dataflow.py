"""Where a model's input comes from, and where its batch size is set, as far as the source shows."""

from __future__ import annotations

import ast
import re
from itertools import pairwise
from typing import NamedTuple

from . import constants
from .ast_utils import SCOPES, dotted, header, holds, line_range, reads, root, statements, touches, writes

Range = tuple[int, int]

_SIZE_NAME = re.compile(r"(^|[_-])(batch|bs|bsz|batchsize|minibatch)($|[_-]?size|[_-]sz)", re.IGNORECASE)
_TENSOR_LIBRARIES = {"torch", "F"}


class Feed(NamedTuple):
    function: Range
    makes: list[Range]
    prepares: list[Range]
    in_loop: bool
    feeds_back: bool = False


def _covers(node: ast.AST, line: int) -> bool:
    first = getattr(node, "lineno", 0)
    return bool(first <= line <= (getattr(node, "end_lineno", None) or first))


def _reads(statement: ast.stmt) -> set[str]:
    return set().union(*map(reads, header(statement)))


def _calls(statement: ast.stmt) -> list[ast.Call]:
    return [node for part in header(statement) for node in ast.walk(part) if isinstance(node, ast.Call)]


def _only_converts(statement: ast.stmt, batch: set[str]) -> bool:
    """Moves, casts or arithmetic on a batch that exists already."""
    if not isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign):
        return False
    for node in ast.walk(statement):
        if isinstance(node, ast.comprehension):
            return False
        if isinstance(node, ast.Call | ast.Subscript):
            start = root(node)
            if start and not touches({start}, batch | _TENSOR_LIBRARIES):
                return False
    return isinstance(statement, ast.AugAssign) or touches(_reads(statement), batch)


def _results(body: list[ast.stmt], model_calls: set[int]) -> set[ast.stmt]:
    """The statements that call a model, or use what one returned."""
    found = {each for each in body if any(holds(each, line) for line in model_calls)}
    while True:
        names = set().union(*map(writes, found))
        more = {each for each in body if each not in found and touches(_reads(each), names)}
        if not more:
            return found
        found |= more


def _sources(candidates: list[ast.stmt], wanted: set[str]) -> list[ast.stmt]:
    found: list[ast.stmt] = []
    while more := [each for each in candidates if each not in found and touches(wanted, writes(each))]:
        found += more
        wanted = wanted.union(*map(_reads, more))
    return found


def _feeds_back(loop: ast.stmt, call: list[ast.stmt], results: set[ast.stmt]) -> bool:
    """Whether all that this loop changes of the call's input comes of the model's own output."""
    arguments = [part for each in call for node in _calls(each) for part in (*node.args, *node.keywords)]
    wanted: set[str] = set().union(*map(reads, arguments))
    always = [each for each in (loop, *getattr(loop, "body", ())) if each.lineno < call[0].lineno]
    fresh = any(touches(wanted, writes(each)) for each in always if each not in results)
    return not fresh and any(touches(wanted, writes(each)) for each in statements(loop) if each in results)


def trace_input(tree: ast.Module, line: int, model_calls: set[int]) -> Feed:
    """Follows the names that `line` reads back to the statements that set them."""
    scopes = [node for node in ast.walk(tree) if isinstance(node, SCOPES) and _covers(node, line)]
    scope = max(scopes, key=lambda node: node.lineno, default=None)
    body = list(statements(scope or tree))
    loops = [each for each in body if isinstance(each, ast.For | ast.While) and _covers(each, line)]
    span = loops[0] if loops else scope
    extent = (span.lineno, span.end_lineno or line) if span else (line, line)
    if loops:
        body = [loops[0], *statements(loops[0])]
    call = [each for each in body if holds(each, line)]
    results = _results(body, model_calls)
    if not call or (loops and _feeds_back(loops[-1], call, results)):
        return Feed(extent, [], [], bool(loops), feeds_back=bool(call))

    candidates = [each for each in body if each not in results]
    sources = _sources(candidates, set().union(*map(_reads, call)))
    batch: set[str] = set().union(*map(writes, sources))
    makes = [each for each in sources if not _only_converts(each, batch - _counters(sources))]
    # A pause just before a batch is a wait for it, and labels are made beside the input.
    makes += [each for each, following in pairwise(body) if following in makes and _sleeps(each)]
    beside = [
        each for each in candidates if each.lineno < line and writes(each) and touches(_reads(each), batch)
    ]
    arguments = [arg for each in call for node in _calls(each) for arg in node.args]
    if any(isinstance(arg, ast.Call | ast.Subscript) for arg in arguments) and all(
        isinstance(each, ast.For) for each in makes
    ):
        makes += call
    prepares = [each for each in (*sources, *beside, *call) if each not in makes]
    return Feed(extent, [*map(line_range, makes)], [*map(line_range, prepares)], bool(loops))


def _counters(sources: list[ast.stmt]) -> set[str]:
    counting = [each for each in sources if isinstance(each, ast.For) and root(each.iter) == "range"]
    return set().union(*map(writes, counting))


def _sleeps(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and any(
        (dotted(call.func) or "").endswith("sleep") for call in _calls(statement)
    )


def _constants(tree: ast.Module) -> list[tuple[int, str, object]]:
    return [each for each in constants.all_in(tree) if type(each[2]) is int]


def size_constants(tree: ast.Module, batch: int) -> list[tuple[int, str]]:
    """The constant that looks like a batch size and has this value, if there is exactly one."""
    found = [
        (line, name) for line, name, value in _constants(tree) if value == batch and _SIZE_NAME.search(name)
    ]
    return found if len(found) == 1 else []


def loader_settings(tree: ast.Module, line: int) -> list[tuple[int, str]]:
    """For the call at `line`: where its batch size is passed, with no name; then the constant behind that."""
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and _covers(call, line):
            given = [each.value for each in call.keywords if each.arg and each.arg.endswith("batch_size")]
            if not given and (dotted(call.func) or "").endswith("DataLoader"):
                given = call.args[1:2]
            for value in given[:1]:
                name = (dotted(value) or "").rpartition(".")[2]
                defined = [(at, name) for at, constant, _ in _constants(tree) if name and constant == name]
                return [(value.lineno, ""), *(defined if len(defined) == 1 else [])]
    return []
