"""Replaces a function with a hook (Patch), and runs code when a module is imported (AfterImport)."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from . import _engine


class Patch:
    """Replaces the attribute `name` of a module or class with an _engine.Hook.

    The hook takes the other arguments. The patch is applied at once; if that raises, the owner is unchanged.
    """

    def __init__(self, owner: Any, name: str, kind: int = -1, **callbacks: Any) -> None:
        self._owner = owner
        self._name = name
        self._original = vars(owner)[name]
        self._hook = _engine.Hook(self._original, kind, **callbacks)
        functools.update_wrapper(self._hook, self._original)
        # Makes pickle store the hook by name, as it does a function.
        vars(self._hook)["__reduce_ex__"] = lambda protocol: getattr(self._hook, "__qualname__", name)
        self.apply()

    def _swap(self, expected: object, replacement: object) -> None:
        # If another library has wrapped the attribute since, its wrapper stays. A hook inside that wrapper is
        # harmless: it only calls the original once the recording has ended.
        if vars(self._owner).get(self._name) is expected:
            setattr(self._owner, self._name, replacement)

    def apply(self) -> None:
        self._swap(self._original, self._hook)

    def remove(self) -> None:
        self._swap(self._hook, self._original)


class AfterImport:
    """An import finder that passes each module named in `callbacks` to its callback, once the module has run.

    It imports nothing itself. Modules that are already imported are passed at once. A callback's exception
    goes to `on_error`, with the module's name; without `on_error` it propagates from the import statement.
    """

    def __init__(
        self,
        callbacks: Mapping[str, Callable[[Any], None]],
        on_error: Callable[[str, Exception], None] | None = None,
    ) -> None:
        self._callbacks = callbacks
        self._on_error = on_error
        sys.meta_path.insert(0, self)
        for name in callbacks.keys() & sys.modules.keys():
            self._guarded(name, callbacks[name], sys.modules[name])

    def remove(self) -> None:
        self._callbacks = {}
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if name not in self._callbacks or self not in sys.meta_path:
            return None
        later_finders = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path) for finder in later_finders if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        # A loader that is a class, such as BuiltinImporter, serves many modules and must not be changed.
        if spec is not None and spec.loader is not None and not isinstance(spec.loader, type):
            self._guarded(name, self._wrap_loader, name, spec.loader)
        return spec

    def _wrap_loader(self, name: str, loader: Any) -> None:
        execute = loader.exec_module

        def execute_and_call_back(module: ModuleType) -> None:
            execute(module)
            if name in self._callbacks:
                self._guarded(name, self._callbacks[name], module)

        loader.exec_module = execute_and_call_back

    def _guarded(self, name: str, function: Callable[..., None], *args: object) -> None:
        try:
            function(*args)
        except Exception as error:
            if self._on_error is None:
                raise
            self._on_error(name, error)
