"""What a dataset's samples may depend on: the objects that it holds, and the variables that its code reads.

Nothing here runs the user's code.
"""

from __future__ import annotations

import dis
import functools
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from .user_files import CONSTRUCTORS, is_user_file, real_path, with_nested_code

_MAX_OBJECTS = 3000
_MAX_ITEMS = 32  # The items of a longer container are samples, which resemble each other.
_IMMUTABLE = (int, float, complex, str, bytes, range, type(None))
_CONTAINERS = (list, tuple, set, frozenset, deque)


def _attributes(value: object) -> dict[str, Any]:
    found = {}
    for kind in type(value).__mro__:
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            if type(slot) is MemberDescriptorType:
                with suppress(AttributeError):
                    found[name] = slot.__get__(value)
    with suppress(AttributeError):
        found.update(object.__getattribute__(value, "__dict__"))
    return found


def _is_user_module(module: object) -> bool:
    filename = _attributes(module).get("__file__")
    return isinstance(filename, str) and is_user_file(filename)


class DatasetState:
    def __init__(self, dataset: object) -> None:
        self.objects: dict[int, object] = {}  # By id. Everything mutable that the dataset can reach.
        self.shared: set[int] = set()  # Those that it reaches only through a global, such as a config.
        self.classes: set[type] = set()  # Of the objects that have attributes, with their bases.
        self.attributes: set[str] = set()
        self.globals: set[tuple[str, str]] = set()  # Each with the path of its module.
        self.closure_variables: set[tuple[str, str]] = set()
        self.words: set[str] = set()  # The names and strings in its code.
        self._global_values: list[object] = []
        self._collect([dataset], is_shared=False)
        while self._global_values:
            values, self._global_values = self._global_values, []
            self._collect(values, is_shared=True)

    def _collect(self, values: list[object], is_shared: bool) -> None:
        pending = deque(values)
        while pending and len(self.objects) < _MAX_OBJECTS * (1 + is_shared):
            value = pending.popleft()
            if id(value) not in self.objects and not issubclass(type(value), _IMMUTABLE):
                self.objects[id(value)] = value
                if is_shared:
                    self.shared.add(id(value))
                pending += self._parts(value, is_shared)

    def _parts(self, value: Any, is_shared: bool) -> Iterator[object]:
        kind = type(value)
        if kind is FunctionType:
            yield from self._read_function(value)
        elif kind is MethodType:
            yield from (value.__self__, value.__func__)
        elif kind is functools.partial:
            yield from (value.func, value.args, value.keywords)
        elif kind in (staticmethod, classmethod, property):
            yield value.fget if kind is property else value.__func__
        elif issubclass(kind, type):
            yield from self._read_class(value, is_shared)
        elif not issubclass(kind, ModuleType) or _is_user_module(value):
            if issubclass(kind, dict):
                yield from islice(dict.values(value), _MAX_ITEMS)
            for container in _CONTAINERS:
                if issubclass(kind, container):
                    yield from islice(container.__iter__(value), _MAX_ITEMS)
            attributes = _attributes(value)
            names = attributes.keys() & self.words if is_shared else attributes.keys()
            self.attributes.update(names)
            yield from (attributes[name] for name in names)
            if attributes or kind.__module__.partition(".")[0] not in ("builtins", "torch", "numpy"):
                self.classes.add(kind)
                yield kind

    def _read_class(self, kind: type, is_shared: bool) -> Iterator[object]:
        if not _is_user_module(sys.modules.get(kind.__module__)):
            self.attributes.update(name for name in dir(kind) if name.startswith("set_"))
            return
        self.classes.add(kind)
        members = {name: each for name, each in vars(kind).items() if name not in CONSTRUCTORS}
        self.attributes.update(name for name in members if not is_shared or name in self.words)
        yield from (each for name, each in members.items() if not name.startswith("__") or callable(each))
        yield from kind.__bases__

    def _read_function(self, function: FunctionType) -> Iterator[object]:
        if "__wrapped__" in vars(function):
            yield vars(function)["__wrapped__"]
        if not is_user_file(function.__code__.co_filename):
            return
        path = real_path(function.__code__.co_filename)
        for code in with_nested_code(function.__code__):
            self.words.update(code.co_names, (each for each in code.co_consts if isinstance(each, str)))
            for instruction in dis.get_instructions(code):
                if instruction.opname == "LOAD_GLOBAL":
                    self.globals.add((path, instruction.argval))
                    self._global_values.append(function.__globals__.get(instruction.argval))
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            self.closure_variables.add((path, name))
            with suppress(ValueError):  # The cell is empty.
                self._global_values.append(cell.cell_contents)
