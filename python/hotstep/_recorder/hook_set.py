"""A group of hooks that are installed one by one, each failing alone, and removed together."""

from __future__ import annotations

from typing import Any

from .._patching import Patch
from .._torch import compat


class HookSet:
    def __init__(self) -> None:
        self._patches: list[Patch] = []

    def add(self, target: compat.Name, kind: int = -1, **callbacks: Any) -> bool:
        """Hook `target`; the other arguments are those of _engine.Hook.

        If that fails, leaves the target as it is, reports the target's loss and returns False.
        """
        try:
            owner = target.owner()
            if target.attribute not in getattr(owner, "__dict__", ()):
                target.report_missing()
                return False
            self._patches.append(Patch(owner, target.attribute, kind, **callbacks))
        except Exception as error:
            compat.report_loss(f"{target} could not be hooked ({error!r}), so {target.loss}")
            return False
        return True

    def suspend(self) -> None:
        """Put the original functions back until resume()."""
        for patch in self._patches:
            patch.remove()

    def resume(self) -> None:
        for patch in self._patches:
            patch.apply()

    def remove(self) -> None:
        """Put the original functions back for good, the latest hook first."""
        while self._patches:
            self._patches.pop().remove()


def report_import_error(module: str, error: Exception) -> None:
    """An `on_error` for AfterImport: the script's import goes on, and the report says what happened."""
    compat.report_loss(f"{module} could not be hooked ({error!r}), so its calls are not timed")
