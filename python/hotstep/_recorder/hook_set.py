"""A group of hooks that are installed one by one, each failing alone, and removed together."""

from __future__ import annotations

from typing import Any

from .. import _engine
from .._torch import compat


class HookSet:
    def __init__(self) -> None:
        self._hooks: list[_engine.Hook] = []

    def add(self, target: compat.Name, kind: int = -1, **callbacks: Any) -> bool:
        """Hook `target`; the other arguments are those of _engine.Hook.

        If that fails, leaves the target as it is, reports the target's loss and returns False.
        """
        try:
            function = target.get()
            if function is None:
                return False
            # pybind11 wraps a method's function, even where it is read from the class.
            self.add_function(getattr(function, "__func__", function), kind, **callbacks)
            owner = target.owner()
            if target.attribute == "__init__" and "__init__" in vars(owner):
                owner.__init__ = function  # Makes the interpreter forget where it has inlined the method.
        except Exception as error:
            compat.report_loss(f"{target} could not be hooked ({error!r}), so {target.loss}")
            return False
        return True

    def add_function(self, function: Any, kind: int = -1, **callbacks: Any) -> None:
        hook = _engine.Hook(function, kind, **callbacks)
        hook.install()
        self._hooks.append(hook)

    def remove(self) -> None:
        while self._hooks:
            self._hooks.pop().remove()


def report_import_error(module: str, error: Exception) -> None:
    """An `on_error` for AfterImport: the script's import goes on, and the report says what happened."""
    compat.report_loss(f"{module} could not be hooked ({error!r}), so its calls are not timed")
