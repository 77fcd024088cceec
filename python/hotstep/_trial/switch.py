"""Exchanges this side's code for the other side's between steps, to compare the two inside one process.

It assigns `__code__` on the live function objects, so every reference to a function follows: bound methods,
callbacks, and the wrappers that decorators made. function_diff.py says which differences allow that.
"""

from __future__ import annotations

import ast
import builtins
import gc
import inspect
import os
import sys
from collections.abc import Iterator
from importlib.util import resolve_name
from types import CodeType, FrameType, FunctionType
from typing import Any

from . import coverage, function_diff, staged_files
from .function_diff import Extras, Import, NotSwitchable, Pair
from .later_code import LaterCode
from .user_files import (
    CONSTRUCTORS,
    Function,
    first_line,
    is_user_file,
    loaded_modules,
    place_of,
    real_path,
    user_frames,
    with_nested_code,
)

Namespace = dict[str, Any]
Swap = tuple[FunctionType, CodeType, CodeType]  # A function, this side's code, and the other side's.

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Switch:
    def __init__(self, swaps: list[Swap]) -> None:
        self._swaps = swaps

    def select(self, is_other: bool) -> None:
        """Put one side's code in place. Neither has markers, so coverage no longer sees these functions."""
        for function, own, other in self._swaps:
            function.__code__ = other if is_other else own


def _key(node: Function) -> tuple[str, int]:
    return node.name, first_line(node)


def _compile_functions(tree: ast.Module, filename: str) -> dict[tuple[str, int], CodeType]:
    module = compile(tree, filename, "exec", dont_inherit=True)
    return {(code.co_name, code.co_firstlineno): code for code in with_nested_code(module)}


def _bound_name(statement: Import) -> str:
    alias = statement.names[0]
    return alias.asname or alias.name.partition(".")[0]


def _imported_value(statement: Import, namespace: Namespace) -> object:
    """What an import would bind. Raises KeyError if it would have to load anything."""
    alias = statement.names[0]
    if isinstance(statement, ast.ImportFrom):
        name = resolve_name("." * statement.level + (statement.module or ""), namespace.get("__package__"))
        return vars(sys.modules[name])[alias.name]
    module = sys.modules[alias.name]
    return module if alias.asname else sys.modules[_bound_name(statement)]


def _helper(node: ast.FunctionDef, code: CodeType, namespace: Namespace) -> FunctionType:
    """Raises ValueError for a default that is not a literal."""
    function = FunctionType(code, namespace, argdefs=tuple(map(ast.literal_eval, node.args.defaults)))
    keywords = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
    function.__kwdefaults__ = {each.arg: ast.literal_eval(default) for each, default in keywords if default}
    return function


class _Module:
    """A loaded module whose two versions differ."""

    def __init__(self, path: str, namespace: Namespace, own: ast.Module, other: ast.Module) -> None:
        self._path, self.namespace = path, namespace
        self._pairs, own_extras, other_extras = function_diff.compare(own, other)
        self._own_code = _compile_functions(own, namespace["__file__"])
        self._other_code = _compile_functions(other, namespace["__file__"])
        self.missing_globals = self._missing_globals(own_extras, other_extras)

    def _missing_globals(self, own: Extras, other: Extras) -> Namespace:
        """The globals that only the other side defines."""
        missing = {_bound_name(each): _imported_value(each, self.namespace) for each in other.imports}
        for node in other.helpers:
            missing[node.name] = _helper(node, self._other_code[_key(node)], self.namespace)
        for name in (*missing, *map(_bound_name, own.imports), *(node.name for node in own.helpers)):
            is_taken = name in missing and self.namespace.get(name, missing[name]) is not missing[name]
            if is_taken or name == "*" or name in vars(builtins):
                raise NotSwitchable(f"{name} means different things on the two sides")
        return missing

    def _is_version_of(self, pair: Pair, code: CodeType) -> bool:
        if (code.co_name, code.co_firstlineno) != _key(pair.own):
            return False
        return real_path(code.co_filename) == self._path

    def _check(self, pair: Pair, frames: list[FrameType]) -> None:
        name, line = _key(pair.own)
        own, other = self._own_code[name, line], self._other_code[_key(pair.other)]
        if name in CONSTRUCTORS or coverage.ran_only_in_setup(self._path, line):
            raise NotSwitchable(f"{name} belongs to set-up")
        if (own.co_flags | other.co_flags) & _RESUMABLE:
            raise NotSwitchable(f"{name} is a generator")
        if own.co_freevars != other.co_freevars:
            raise NotSwitchable(f"the versions of {name} have different closures")
        lines = [frame.f_lineno for frame in frames if self._is_version_of(pair, frame.f_code)]
        if not all(function_diff.end_alike(pair, each) for each in lines):
            raise NotSwitchable(f"{name} is running, and its versions differ in what is still to run")
        # A running frame keeps its code, and so would define this side's version again.
        running = LaterCode([place_of(frame) for frame in frames], ())
        if any(running.is_ahead((self._path, each.own.lineno)) for each in (*pair.outer, pair)):
            raise NotSwitchable(f"{name} is yet to be defined")

    def swaps(self, functions: list[FunctionType], frames: list[FrameType]) -> Iterator[Swap]:
        for pair in self._pairs:
            self._check(pair, frames)
            # An outer function holds the code of those inside it, for the closures that it makes from now on.
            swaps = [
                (function, self._own_code[_key(each.own)], self._other_code[_key(each.other)])
                for each in (*pair.outer, pair)
                for function in functions
                if self._is_version_of(each, function.__code__)
            ]
            if not swaps or any(each.__code__.co_freevars != other.co_freevars for each, _, other in swaps):
                raise NotSwitchable(f"no live function can take the other version of {pair.own.name}")
            yield from swaps


def _changed_modules() -> Iterator[_Module]:
    side, other_side = staged_files.sides(os.environ["HOTSTEP_TRIAL"])
    loaded = loaded_modules()
    for path in side.paths | other_side.paths:
        is_python = path.endswith(".py")
        is_output = not is_python and path not in other_side.paths
        if is_output or side.read(path) == other_side.read(path):
            continue
        if not is_python or path not in loaded or path not in side.paths & other_side.paths:
            raise NotSwitchable(f"{path} is not a loaded module that both sides have")
        yield _Module(path, loaded[path], side.parse(path), other_side.parse(path))


def _prepare(frame: FrameType) -> Switch:
    modules = list(_changed_modules())
    objects = gc.get_objects() if modules else []
    functions = [each for each in objects if type(each) is FunctionType]
    functions = [each for each in functions if is_user_file(each.__code__.co_filename)]
    swaps = [swap for module in modules for swap in module.swaps(functions, user_frames(frame))]
    for module in modules:
        module.namespace.update(module.missing_globals)
    return Switch(swaps)


def prepare(frame: FrameType) -> Switch | None:
    """None, with the job untouched, if the sides cannot be exchanged.

    `frame` is the training thread's innermost. At least one step must have run since coverage.end_setup().
    """
    try:
        return _prepare(frame)
    except Exception:
        return None
