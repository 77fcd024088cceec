"""Runs code when a module is imported."""

from __future__ import annotations

import importlib._bootstrap
import sys
from collections.abc import Callable, Mapping
from typing import Any

from . import _engine


class AfterImport:
    """Passes each module named in `callbacks` to its callback, once the module has run.

    It imports nothing itself. Modules that are already imported are passed at once. A callback's exception
    goes to `on_error`, with the module's name.

    It hooks the function that runs a module. A finder or a loader of its own would show in sys.meta_path and
    in tracebacks, and move the warnings that a module gives as it is imported.
    """

    def __init__(
        self, callbacks: Mapping[str, Callable[[Any], object]], on_error: Callable[[str, Exception], None]
    ) -> None:
        self._callbacks = callbacks
        self._on_error = on_error
        load = importlib._bootstrap._load_unlocked  # type: ignore[attr-defined]
        self._hook = _engine.Hook(load, after=self._after_load, mode="always")
        self._hook.install()
        for name in callbacks.keys() & sys.modules.keys():
            self._call_back(name, sys.modules[name])

    def remove(self) -> None:
        self._callbacks = {}
        self._hook.remove()

    def _after_load(self, args: tuple[Any, ...], module: object) -> None:
        name = args[0].name
        if name in self._callbacks:
            self._call_back(name, module)

    def _call_back(self, name: str, module: object) -> None:
        try:
            self._callbacks[name](module)
        except Exception as error:
            self._on_error(name, error)
