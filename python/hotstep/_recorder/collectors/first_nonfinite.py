"""The first of the user's variables to hold NaN, or float64, and the line that put it there."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch

from ... import _engine
from ..._source import config_sites
from ..._source.ast_utils import dotted, function_at, header, statements, writes
from ..._torch import tensor_stats
from ..user_code import Place
from . import heap_walk
from .observations import Clues, optional

_MOST_MEASURED_ELEMENTS = 1 << 26
_LEAST_DOUBLES = 64
_SEARCH = optional("the variables that hold tensors could not be searched")


class _Variable(NamedTuple):
    name: str
    tensor: torch.Tensor
    file: str
    set_by: ast.stmt

    @property
    def place(self) -> Place:
        return self.file, self.set_by.lineno

    @property
    def order(self) -> tuple[int, int]:
        """Data comes before what the model made of it."""
        node = self.tensor.grad_fn
        return -1 if node is None else node._sequence_nr(), self.set_by.lineno


def _is_spoiled(tensor: torch.Tensor) -> bool:
    """A mask may be infinite on purpose, so data counts only with NaN."""
    if not (
        tensor.is_cpu
        and tensor.is_floating_point()
        and tensor.numel() < _MOST_MEASURED_ELEMENTS
        and tensor_stats.is_readable(tensor)
    ):
        return False
    (stats,) = tensor_stats.measure([tensor])
    return bool(stats.nans or (stats.infinities and tensor.grad_fn is not None))


class Suspects:
    def __init__(self, clues: Clues) -> None:
        self._clues = clues
        self._has_sought_double = False

    def _variables(self, is_wanted: Callable[[torch.Tensor], bool]) -> Iterator[_Variable]:
        for frame in self._clues.source.user_frames():
            file, line = frame.f_code.co_filename, frame.f_lineno
            for name, value in heap_walk.variables(frame).items():
                if (
                    type(value) is torch.Tensor
                    and is_wanted(value)
                    and (tree := self._clues.source.file(file).tree)
                ):
                    setters = [
                        each
                        for each in statements(function_at(tree, line))
                        if each.lineno <= line and name in writes(each)
                    ]
                    yield from (_Variable(name, value, file, each) for each in setters[-1:])

    @_SEARCH
    def find_spoiled(self, step: int) -> None:
        if first := min(self._variables(_is_spoiled), key=lambda each: each.order, default=None):
            flags = _engine.CLUE_WITH_GRAPH * (first.tensor.grad_fn is not None)
            self._clues.note(_engine.CLUE_SPOILED, first.place, first.name, number=step, flags=flags)

    @_SEARCH
    def find_double(self) -> None:
        if self._has_sought_double:
            return
        self._has_sought_double = True
        doubles = self._variables(lambda each: each.dtype is torch.float64 and each.numel() >= _LEAST_DOUBLES)
        if first := min(doubles, key=lambda each: each.order, default=None):
            self._clues.note(_engine.CLUE_MENTION, self._source_of(first), "first double")

    def _source_of(self, variable: _Variable) -> Place:
        """If one of the user's functions returned it, the line there that speaks of numpy or of doubles."""
        calls = (
            each for part in header(variable.set_by) for each in ast.walk(part) if isinstance(each, ast.Call)
        )
        names = {(dotted(call.func) or "").rpartition(".")[2] for call in calls} - {""}
        for file, tree in self._clues.source.trees_with(names):
            for line, topic in config_sites.topics(self._clues.source.file(file).lines):
                if topic in ("numpy", "double") and getattr(function_at(tree, line), "name", "") in names:
                    return file, line
        return variable.place
