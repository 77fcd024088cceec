"""Names the variables that keep tensors, graphs or values alive, and the lines that put them there."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator
from typing import Any

from ... import _engine
from ..._source.ast_utils import dotted, function_at, reads, root, targets, writes
from ..user_code import Place
from . import heap_walk
from .heap_walk import Holding, Name
from .observations import Clues, optional

_MOST_KEEPERS = 3
_ADDS = {"append", "appendleft", "extend", "add", "insert", "update", "setdefault", "put", "push"}
_REMOVES = {"pop", "popleft", "popitem", "remove"}
_SEARCH = optional("the variables that hold tensors could not be searched")


def _last_word(path: str) -> str:
    return re.sub(r"\[[^\]]*\]", "", path).rpartition(".")[2]


def _method_calls(node: ast.AST, word: str) -> Iterator[str]:
    """The methods called on `word`, or on one of its items."""
    for call in ast.walk(node):
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
            owner = call.func.value
            while isinstance(owner, ast.Call) and isinstance(owner.func, ast.Attribute):
                owner = owner.func.value
            if _last_word(root(owner) or "") == word:
                yield call.func.attr


def _adds_to(statement: ast.stmt, word: str) -> bool:
    """Whether it makes `word` hold more: what it held, and something new."""
    if isinstance(statement, ast.Expr):
        return any(method in _ADDS or method.endswith("_") for method in _method_calls(statement, word))
    if not isinstance(statement, ast.Assign | ast.AugAssign):
        return False
    written = [each for each in targets(statement) if _last_word(root(each) or "") == word]
    read = {part for name in reads(statement.value) for part in name.split(".")}
    return any(
        isinstance(statement, ast.AugAssign) or isinstance(each, ast.Subscript) or word in read
        for each in written
    )


def _joins(statement: ast.stmt, word: str) -> bool:
    """Whether it hands `word` to a function along with something else, as to cat()."""
    for call in ast.walk(statement):
        if isinstance(call, ast.Call):
            parts = [part for each in call.args for part in getattr(each, "elts", [each])]
            if len(parts) > 1 and any(_last_word(root(each) or "") == word for each in parts):
                return True
    return False


def _removes_from(node: ast.AST, word: str) -> bool:
    if isinstance(node, ast.Delete):
        return any(
            isinstance(each, ast.Subscript) and _last_word(root(each) or "") == word for each in node.targets
        )
    return not _REMOVES.isdisjoint(_method_calls(node, word))


def _limits(node: ast.AST, word: str) -> bool:
    """Whether it keeps only the end of `word`, or lets its length decide whether to add to it or take from
    it."""
    if (
        isinstance(node, ast.Subscript)
        and isinstance(node.slice, ast.Slice)
        and _last_word(root(node) or "") == word
    ):
        return isinstance(node.ctx, ast.Del) and isinstance(node.slice.upper, ast.UnaryOp)
    if (
        isinstance(node, ast.Assign)
        and isinstance(node.value, ast.Subscript)
        and isinstance(node.value.slice, ast.Slice)
    ):
        return isinstance(node.value.slice.lower, ast.UnaryOp) and word in map(_last_word, writes(node))
    if not isinstance(node, ast.If | ast.While) or not isinstance(node.test, ast.Compare):
        return False
    lengths = [
        each for each in ast.walk(node.test) if isinstance(each, ast.Call) and dotted(each.func) == "len"
    ]
    measures = any(
        _last_word(root(argument) or "") in (word, "self") for each in lengths for argument in each.args
    )
    return measures and any(
        _adds_to(each, word) or _removes_from(each, word) for each in (*node.body, *node.orelse)
    )


class Keepers:
    def __init__(self, clues: Clues) -> None:
        self._clues = clues
        self._peaks: dict[str, int] | None = None
        self._counts: dict[str, float] = {}
        self._values: dict[str, int] = {}
        self._graphs: dict[str, range] = {}
        self._places: dict[tuple[str, bool], tuple[Place | None, bool]] = {}

    def _roots(self) -> Iterator[tuple[Name, Any]]:
        source = self._clues.source
        frames = list(source.user_frames())
        spaces = [
            (frame.f_code.co_filename, frame.f_code.co_firstlineno, heap_walk.variables(frame))
            for frame in frames
            if frame.f_code.co_name != "<module>"
        ]
        spaces += [(file, 0, dict(space)) for file, space in source.user_modules()]
        for file, line, space in spaces:
            for word, value in space.items():
                if isinstance(word, str) and not word.startswith("__") and heap_walk.is_of_interest(value):
                    yield Name(word, file, line), value
        # The user may have handed a model to a trainer without giving it a name.
        for model in heap_walk.modules_on_stack():
            home = getattr(sys.modules.get(type(model).__module__), "__file__", None)
            if home and source.is_users(home):
                yield Name(type(model).__name__, home), model

    def _find_line(self, holding: Holding, of_graphs: bool) -> tuple[Place | None, bool]:
        """The statement that adds to it, and whether another limits it."""
        best: tuple[tuple[bool, ...], Place, Name] | None = None
        limited = False
        harmless = r"\.item\(\)|\bfloat\(|\.tolist\(\)" + (r"|\.detach\(\)|\.data\b" if of_graphs else "")
        for name in holding.names[:_MOST_KEEPERS]:
            word, keys = _last_word(name.path), re.findall(r"\['([^']*)'\]", name.path)
            for file, tree in self._trees_with(word):
                scope = (
                    function_at(tree, name.first_line + 1) if file == name.file and name.first_line else tree
                )
                near = set(ast.walk(scope)) if file == name.file else set()
                for node in ast.walk(tree):
                    limited |= _limits(node, word)
                    if isinstance(node, ast.stmt) and _adds_to(node, word):
                        text = ast.unparse(node)
                        is_rebinding = isinstance(node, ast.Assign) and not isinstance(
                            node.targets[0], ast.Subscript
                        )
                        merit = (
                            node in near or "." in name.path,
                            not re.search(harmless, text),
                            all(key in text for key in keys),
                            node in near,
                            not is_rebinding,
                        )
                        if best is None or merit > best[0]:
                            best = merit, (file, node.lineno), name
        if best:
            self._relate_caller(best[1], best[2])
        return (best[1] if best else None), limited

    def _trees_with(self, word: str) -> Iterator[tuple[str, ast.Module]]:
        return self._clues.source.trees_with({word})

    def _relate_caller(self, place: Place, name: Name) -> None:
        """A meter keeps whatever it is given, so the line that gives it matters too."""
        tree = self._clues.source.file(place[0]).tree
        method = getattr(function_at(tree, place[1]), "name", "") if tree else ""
        owner = _last_word(name.path.rpartition(".")[0])
        for file, tree in self._trees_with(owner) if method and owner and owner != "self" else ():
            for node in ast.walk(tree):
                if isinstance(node, ast.Expr) and method in _method_calls(node, owner):
                    self._clues.relate((file, node.lineno), "they are handed over here", place)
                    return

    def _made_at(self, name: Name) -> Place | None:
        """A cached function keeps its results without a line that says so."""
        word = _last_word(name.path)
        for file, tree in self._trees_with(word):
            for node in ast.walk(tree):
                if isinstance(node, ast.FunctionDef) and node.name == word:
                    return file, node.decorator_list[0].lineno if node.decorator_list else node.lineno
                if isinstance(node, ast.Assign | ast.AnnAssign) and word in map(_last_word, writes(node)):
                    return file, node.lineno
        return None

    def _place(self, holding: Holding, of_graphs: bool) -> tuple[Place | None, bool]:
        key = holding.names[0].path, of_graphs
        if key not in self._places:
            self._places[key] = self._find_line(holding, of_graphs)
        return self._places[key]

    def _was_replaced(self, holding: Holding) -> bool:
        """Whether it has no more tensors than before, and no statement makes one of them longer."""
        path = holding.names[0].path
        if holding.tensors > self._counts.get(path, 0 if holding.is_collection else 1):
            return False
        words = {_last_word(name.path) for name in holding.names[:_MOST_KEEPERS]}
        return not any(
            isinstance(node, ast.Assign) and _adds_to(node, word) and _joins(node, word)
            for word in words
            for _, tree in self._trees_with(word)
            for node in ast.walk(tree)
        )

    def _note(self, kind: int, holding: Holding, step: int, value: int) -> None:
        place, limited = self._place(holding, holding.has_graphs)
        flags = (
            _engine.CLUE_BOUNDED * (limited or holding.is_bounded)
            | _engine.CLUE_WITH_GRAPH * holding.has_graphs
            | _engine.CLUE_SCALARS * (holding.has_only_scalars and holding.tensors > 0)
            | _engine.CLUE_REPLACED * (kind == _engine.CLUE_KEEPER and self._was_replaced(holding))
        )
        name = holding.names[0]
        self._clues.note(kind, place or self._made_at(name), name.path, "", step, value, flags)

    def _note_growers(self, holdings: list[Holding], step: int) -> None:
        peaks, self._peaks = self._peaks, dict(self._peaks or {})
        for each in holdings:
            self._peaks[each.names[0].path] = max(each.bytes, self._peaks.get(each.names[0].path, 0))
        # A collection holds at least what its parts do. Of those that grew alike, the longer name says more.
        growths = (
            [(each.bytes - peaks.get(each.names[0].path, 0), each) for each in holdings]
            if peaks is not None
            else []
        )
        growths.sort(key=lambda pair: (-pair[0], -len(pair[1].names[0].path)))
        for growth, each in growths[:_MOST_KEEPERS]:
            if growth > 0 and growth * 50 > each.bytes:
                self._note(_engine.CLUE_KEEPER, each, step, each.bytes)
        self._counts = {each.names[0].path: each.tensors for each in holdings}

    def _note_value_keeper(self, holdings: list[Holding], step: int) -> None:
        before, self._values = self._values, {each.names[0].path: each.value_bytes for each in holdings}
        growths = [
            (each.value_bytes - before.get(each.names[0].path, each.value_bytes), each) for each in holdings
        ]
        most = max((growth for growth, _ in growths), default=0)
        if growers := [each for growth, each in growths if growth * 2 > most > 0]:
            keeper = max(growers, key=lambda each: len(each.names[0].path))
            self._note(_engine.CLUE_VALUE_KEEPER, keeper, step, keeper.value_bytes)

    def _has_lengthened(self, holding: Holding) -> bool:
        """Whether it holds new nodes, and still those of the census before."""
        before = self._graphs.get(holding.names[0].path)
        return bool(before and holding.graph.start < before.stop < holding.graph.stop)

    def _note_graph_keeper(self, holdings: list[Holding], step: int, graphs_pile_up: bool) -> None:
        """A graph that the model's output is no part of, such as that of an average of weights, has no probe
        to show that it piles up."""
        candidates = [each for each in holdings if graphs_pile_up or self._has_lengthened(each)]
        self._graphs = {each.names[0].path: each.graph for each in holdings}
        widest = max((len(each.graph) for each in candidates), default=0)
        if suspects := [each for each in candidates if len(each.graph) * 2 > widest > 0][:8]:
            keeper = max(
                suspects,
                key=lambda each: (
                    self._place(each, True)[0] is not None,
                    len(each.names[0].path) * each.is_collection,
                ),
            )
            self._note(_engine.CLUE_GRAPH_KEEPER, keeper, step, len(keeper.graph))

    @_SEARCH
    def take_census(self, step: int, graphs_pile_up: bool) -> None:
        holdings = heap_walk.take(self._roots(), self._clues.source.is_users)
        self._note_growers(holdings, step)
        self._note_value_keeper(holdings, step)
        self._note_graph_keeper(holdings, step, graphs_pile_up)
