"""Decides whether an assignment or a mutating call in the user's code may change a dataset's state.

Where the running frames or the module's globals give the target's value, its identity decides. Elsewhere the
attribute's name does.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from .._source.ast_utils import dotted, last_part, reads, root, statements, writes
from .dataset_state import DatasetState
from .later_code import LaterCode
from .safe_eval import Evaluator, Unknown, frame_locals
from .user_files import (
    Function,
    Place,
    function_around,
    loaded_modules,
    local_names,
    parsed,
    place_of,
    real_path,
    scopes_around,
    statements_around,
)

MUTATING_METHODS = {
    "append", "appendleft", "extend", "insert", "add", "update", "setdefault", "pop", "popleft", "popitem",
    "remove", "discard", "clear", "sort", "reverse", "rotate", "fill",
}  # fmt: skip
MUTATING_FUNCTIONS = {"shuffle", "copyto", "heappush", "heappop"}  # They change their first argument.


class _Write(NamedTuple):
    """A change to the object `target`, or to the variable `field` if there is no target."""

    target: ast.expr | None
    field: str | None = None  # The attribute or the key, if known.
    is_attribute: bool = False


def _string(node: ast.expr) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _writes_in(node: ast.AST) -> Iterator[_Write]:
    """The writes that `node` itself makes, without its children."""
    match node:
        case ast.Name(name, ast.Store() | ast.Del()):
            yield _Write(None, name)
        case ast.Attribute(target, name, ast.Store() | ast.Del()):
            yield _Write(target, name, is_attribute=True)
        case ast.Subscript(target, key, ast.Store() | ast.Del()):
            yield _Write(target, _string(key))
        case ast.AugAssign(ast.Name() as target):
            yield _Write(target)
        case ast.Call(ast.Name("setattr" | "delattr"), [target, key, *_]):
            yield _Write(target, _string(key), is_attribute=True)
        case ast.Call(callee, [target, *_]) if last_part(dotted(callee)) in MUTATING_FUNCTIONS:
            yield _Write(target)
        case ast.Call(ast.Attribute(target, method)):
            if method in MUTATING_METHODS or (method.endswith("_") and not method.endswith("__")):
                yield _Write(target)


def _is_weight(node: ast.expr, place: Place) -> bool:
    """Whether it comes from a loop over a model's parameters. `weight.data` is not a dataset's `data`."""
    variable = (root(node) or "").partition(".")[0]
    loops = [each for each, _ in statements_around(place) if isinstance(each, ast.For)]
    return any(
        variable in writes(loop) and any("param" in name for name in reads(loop.iter)) for loop in loops
    )


class StateWrites:
    def __init__(self, state: DatasetState, frames: list[FrameType]) -> None:
        self._state = state
        self._running = LaterCode([place_of(frame) for frame in frames], ())
        self.modules = loaded_modules() | {place_of(frame)[0]: frame.f_globals for frame in frames}
        self.locals = {function_around(place_of(frame)): frame_locals(frame) for frame in frames}
        self.classes = {
            (real_path(filename), kind.__name__)
            for kind in state.classes
            if (filename := getattr(sys.modules.get(kind.__module__), "__file__", None))
        }

    def own_method(self, place: Place) -> Function | None:
        """The method around `place`, if it belongs to the dataset or to an object that the dataset holds."""
        scopes = scopes_around(place)
        for owner, method in pairwise(scopes):
            if (place[0], owner.name) in self.classes and isinstance(method, Function):
                return method
        return None

    def _value(self, node: ast.expr, place: Place) -> Any:
        """Raises if only running the code would tell."""
        functions = [each for each in scopes_around(place) if isinstance(each, Function)]
        namespaces = [self.locals.get(function, {}) for function in reversed(functions)]
        names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        for function, variables in zip(reversed(functions), namespaces, strict=True):
            names -= variables.keys()
            if names & local_names(function):
                raise Unknown
        return Evaluator(*namespaces, self.modules[place[0]]).value(node)

    def _is_rebound(self, node: ast.expr, place: Place) -> bool:
        """Whether a variable in `node` may have another value by the time that `place` runs."""
        path = place[0]
        scope = function_around(place) or parsed(path).tree or node
        names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        assignments = (each for each in statements(scope) if names & writes(each))
        return any(self._running.is_ahead((path, each.lineno)) for each in assignments)

    def may_hold_state(self, node: ast.expr, place: Place) -> bool:
        """Whether `node` may be the dataset, or another object whose attributes the dataset depends on."""
        try:
            value = self._value(node, place)
        except Exception:
            if dotted(node) in ("self", "cls"):
                return self.own_method(place) is not None
            return not _is_weight(node, place)
        if id(value) in self._state.objects:
            return True
        return (value is None or type(value) in self._state.classes) and self._is_rebound(node, place)

    def _is_state(self, node: ast.expr, field: str | None, place: Place) -> bool:
        """Whether `field` of the object `node`, or any part of it if None, may be part of the state."""
        with suppress(Exception):
            value = self._value(node, place)
            if id(value) in self._state.shared:
                return field is None or field in self._state.words
            if id(value) in self._state.objects:
                return True
        if isinstance(node, ast.Attribute):
            return self._is_state_attribute(node.value, node.attr, place)
        return isinstance(node, ast.Subscript) and self._is_state(node.value, _string(node.slice), place)

    def _is_state_attribute(self, owner: ast.expr, name: str, place: Place) -> bool:
        if name not in self._state.attributes and name not in self._state.words:
            return False
        with suppress(Exception):
            module = self._value(owner, place)
            if type(module) is ModuleType and (real_path(module.__file__ or ""), name) in self._state.globals:
                return True
        return self.may_hold_state(owner, place)

    def _is_read_variable(self, name: str, place: Place) -> bool:
        function = function_around(place)
        if function is None or name not in local_names(function):
            return (place[0], name) in self._state.globals | self._state.closure_variables
        return (place[0], name) in self._state.closure_variables and function in self.locals

    def _changes_state(self, write: _Write, place: Place) -> bool:
        if write.target is None:
            return self._is_read_variable(write.field or "", place)
        if not write.is_attribute:
            return self._is_state(write.target, write.field, place)
        if write.field is None:
            return self.may_hold_state(write.target, place)
        return self._is_state_attribute(write.target, write.field, place)

    def writes(self, path: str, nodes: Iterable[ast.AST]) -> Iterator[Place]:
        """The place of each of `nodes` that may change the state."""
        for node in nodes:
            place = path, getattr(node, "lineno", 0)
            if any(self._changes_state(write, place) for write in _writes_in(node)):
                yield place
