"""Replacing an attribute by a hook, now or when its module is imported."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from . import _engine


class Patch:
    """One attribute, replaced by a hook."""

    def __init__(self, owner: Any, name: str, kind: int = -1, **callbacks: Any) -> None:
        self._owner = owner
        self._name = name
        self._original = vars(owner)[name]
        self._hook = _engine.Hook(self._original, kind, **callbacks)
        functools.update_wrapper(self._hook, self._original)
        # Pickle then finds it by its name, as it would the function.
        vars(self._hook)["__reduce_ex__"] = lambda protocol: getattr(self._hook, "__qualname__", name)
        self.apply()

    def _swap(self, present: object, wanted: object) -> None:
        # Someone else may have wrapped it since. Theirs stays, and a hook inside it does no harm.
        if vars(self._owner).get(self._name) is present:
            setattr(self._owner, self._name, wanted)

    def apply(self) -> None:
        self._swap(self._original, self._hook)

    def remove(self) -> None:
        self._swap(self._hook, self._original)


class AfterImport:
    """Calls back with each of some submodules once it is there. Importing them is left to the script."""

    def __init__(self, callbacks: Mapping[str, Callable[[Any], None]]) -> None:
        self._callbacks = callbacks
        sys.meta_path.insert(0, self)
        for name in callbacks.keys() & sys.modules.keys():
            callbacks[name](sys.modules[name])

    def remove(self) -> None:
        self._callbacks = {}
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if name not in self._callbacks or self not in sys.meta_path:
            return None
        later = (
            each for each in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(each, "find_spec")
        )
        spec = next(filter(None, (each.find_spec(name, path) for each in later)), None)
        if spec is not None and spec.loader is not None and not isinstance(spec.loader, type):
            execute = spec.loader.exec_module

            def execute_and_tell(module: ModuleType) -> None:
                execute(module)
                if name in self._callbacks:
                    self._callbacks[name](module)

            spec.loader.exec_module = execute_and_tell  # type: ignore[method-assign]
        return spec
