"""Who made each module and optimizer, and who changed a global setting. All this may come before a recording
starts, so it is only remembered here."""

from __future__ import annotations

import sys
import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from ..user_code import Place, Source

_MOST_MODULES = 1 << 17


class Origin(NamedTuple):
    place: Place | None = None
    by_library: bool = False
    function: str = ""


class Origins:
    def __init__(self, source: Callable[[], Source]) -> None:
        self._source = source
        # By id. A module that died is overwritten in time.
        self._modules: dict[int, tuple[type, Origin]] = {}
        self._optimizers: dict[int, tuple[weakref.ref[Any], Origin]] = {}
        self.made_in_forward: Counter[tuple[Place | None, str]] = (
            Counter()
        )  # Layers with weights, by line and class.
        self.settings: dict[str, Place | None] = {}
        self.compiles_statically = False

    def _of_caller(self, made: object) -> Origin:
        """Passes over the constructors of the object's own classes."""
        own = {getattr(vars(kind).get("__init__"), "__code__", None) for kind in type(made).__mro__}
        source, by_library = self._source(), False
        frame: Any = sys._getframe(1)
        while frame is not None:
            code = frame.f_code
            if code not in own and source.is_users(code.co_filename):
                return Origin((code.co_filename, frame.f_lineno), by_library, code.co_name)
            by_library |= code not in own and not source.is_torchs_or_ours(code.co_filename)
            frame = frame.f_back
        return Origin(None, by_library)

    def made_module(self, args: tuple[Any, ...], result: object) -> None:
        if len(self._modules) < _MOST_MODULES:
            kind, origin = self._modules[id(args[0])] = type(args[0]), self._of_caller(args[0])
            if origin.function == "forward" and not origin.by_library and hasattr(kind, "reset_parameters"):
                self.made_in_forward[origin.place, kind.__name__] += 1

    def of_module(self, module: object) -> Origin:
        """A copy was never constructed, and may have the id of something that was."""
        kind, origin = self._modules.get(id(module), (object, Origin()))
        return origin if isinstance(module, kind) else Origin()

    def made_optimizer(self, optimizer: object) -> None:
        key = id(optimizer)
        reference = weakref.ref(optimizer, lambda _: self._optimizers.pop(key, None))
        self._optimizers[key] = reference, self._of_caller(optimizer)

    def of_optimizer(self, optimizer: object) -> Origin:
        return self._optimizers[id(optimizer)][1] if id(optimizer) in self._optimizers else Origin()

    def optimizers(self) -> list[Any]:
        return [each for reference, _ in list(self._optimizers.values()) if (each := reference()) is not None]

    def is_called_by_library(self, made: object) -> bool:
        return self._of_caller(made).by_library

    def changed(self, setting: str) -> None:
        self.settings[setting] = next(self._source().user_places(), None)

    def made_compiler(self, dynamic: object) -> None:
        if dynamic is False or not self.compiles_statically:
            self.changed("compiler")
        self.compiles_statically |= dynamic is False
