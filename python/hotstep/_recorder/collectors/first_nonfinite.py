"""Finds the first of the user's variables to hold NaN or Inf, or float64, and the line that assigned it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch

from ... import _engine
from ..._source import config_sites
from ..._source.ast_utils import dotted, function_at, header, statements, writes
from ..._torch import compat, tensor_stats
from ..._torch.model_info import node_of
from ..user_code import Place
from . import heap_walk
from .observations import Observations, disable_on_error

_MAX_MEASURED_ELEMENTS = 1 << 26
_MIN_DOUBLE_ELEMENTS = 64
_disable_on_error = disable_on_error("the variables that hold tensors could not be searched")


class _Variable(NamedTuple):
    name: str
    tensor: torch.Tensor
    file: str
    assignment: ast.stmt  # The last statement before the running line that writes the variable.

    @property
    def location(self) -> Place:
        return self.file, self.assignment.lineno

    @property
    def order(self) -> tuple[int, int]:
        """Sorts tensors with no graph (data) first, and the rest in the order that autograd saw them."""
        node = node_of(self.tensor)
        number = -1 if node is None else compat.NODE_SEQUENCE_NUMBER.get_from(node, lambda: 0)()
        return number, self.assignment.lineno


def _is_nonfinite(tensor: torch.Tensor) -> bool:
    """Inf counts only in a tensor with a graph, since data such as a mask may be infinite on purpose."""
    if not (
        tensor.is_cpu
        and tensor.is_floating_point()
        and tensor.numel() < _MAX_MEASURED_ELEMENTS
        and tensor_stats.is_readable(tensor)
    ):
        return False
    (stats,) = tensor_stats.measure([tensor])
    return bool(stats.nans or (stats.infinities and node_of(tensor) is not None))


def _is_large_double(tensor: torch.Tensor) -> bool:
    return bool(tensor.dtype is torch.float64 and tensor.numel() >= _MIN_DOUBLE_ELEMENTS)


def _last_assignment(tree: ast.Module, name: str, line: int) -> ast.stmt | None:
    """The last statement up to `line`, in the function around that line, that writes `name`."""
    assignments = [
        each for each in statements(function_at(tree, line)) if each.lineno <= line and name in writes(each)
    ]
    return assignments[-1] if assignments else None


class VariableSearch:
    """Searches the local and global variables of the user's frames on the stack."""

    def __init__(self, observations: Observations) -> None:
        self._observations = observations
        self._user_code = observations.user_code
        self._has_searched_for_double = False

    def _variables(self, is_wanted: Callable[[torch.Tensor], bool]) -> Iterator[_Variable]:
        for frame in self._user_code.user_frames():
            file, line = frame.f_code.co_filename, frame.f_lineno
            for name, value in heap_walk.frame_variables(frame).items():
                if type(value) is not torch.Tensor or not is_wanted(value):
                    continue
                tree = self._user_code.file(file).tree
                if tree and (assignment := _last_assignment(tree, name, line)):
                    yield _Variable(name, value, file, assignment)

    def _first(self, is_wanted: Callable[[torch.Tensor], bool]) -> _Variable | None:
        return min(self._variables(is_wanted), key=lambda variable: variable.order, default=None)

    @_disable_on_error
    def log_first_nonfinite(self, step: int) -> None:
        if first := self._first(_is_nonfinite):
            flags = 0 if node_of(first.tensor) is None else _engine.OBS_WITH_GRAPH
            self._observations.log(
                _engine.OBS_FIRST_NONFINITE, first.location, first.name, number=step, flags=flags
            )

    @_disable_on_error
    def log_first_double(self) -> None:
        """Searches only the first time that it is called."""
        if self._has_searched_for_double:
            return
        self._has_searched_for_double = True
        if first := self._first(_is_large_double):
            self._observations.log(_engine.OBS_CONFIG_SITE, self._origin_of_double(first), "first double")

    def _origin_of_double(self, variable: _Variable) -> Place:
        """The assignment; or, if it calls a function of the user's, the line there that makes float64."""
        nodes = (node for part in header(variable.assignment) for node in ast.walk(part))
        called = {
            (dotted(node.func) or "").rpartition(".")[2] for node in nodes if isinstance(node, ast.Call)
        }
        called.discard("")
        for file, tree in self._user_code.trees_containing(called):
            for line, kind in config_sites.find_sites(self._user_code.file(file).lines):
                if kind in ("numpy", "double") and getattr(function_at(tree, line), "name", "") in called:
                    return file, line
        return variable.location
