"""Remembers which line created each module and optimizer, and which line changed each global setting.

These may happen before the recording starts, so nothing is logged here; other collectors ask later.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from ..by_identity import ByIdentity
from ..user_code import Place, UserCode

_MAX_MODULES = 1 << 17

LayerCounts = Counter[tuple[Place | None, str]]  # By the line that created a layer, and the layer's class.


class CreationSite(NamedTuple):
    location: Place | None = None  # The user's innermost line on the stack, if any.
    by_library: bool = False  # Whether a third-party package was between that line and the constructor.
    function: str = ""  # The name of the function around that line.


class CreationSites:
    def __init__(self, user_code: Callable[[], UserCode]) -> None:
        self._user_code = user_code
        # By id. The entry of a dead module stays until another module takes its address.
        self._modules: dict[int, tuple[type, CreationSite]] = {}
        self._optimizers: ByIdentity[CreationSite] = ByIdentity()
        self.built_in_forward: LayerCounts = Counter()  # Layers with weights that a forward() created.
        self.settings: dict[str, Place | None] = {}  # The keys are "threads", "anomaly" and "compiler".
        self.compiles_statically = False  # Whether any torch.compile was given dynamic=False.

    def _site_of(self, created: object) -> CreationSite:
        """Where `created` is being constructed. Skips the __init__ methods of its own classes."""
        constructors = {
            getattr(vars(kind).get("__init__"), "__code__", None) for kind in type(created).__mro__
        }
        user_code = self._user_code()
        by_library = False
        frame: Any = sys._getframe(1)
        while frame is not None:
            code = frame.f_code
            if code not in constructors:
                if user_code.is_user_file(code.co_filename):
                    return CreationSite((code.co_filename, frame.f_lineno), by_library, code.co_name)
                by_library |= user_code.is_third_party_file(code.co_filename)
            frame = frame.f_back
        return CreationSite(None, by_library)

    def on_module_created(self, args: tuple[Any, ...], result: object) -> None:
        if len(self._modules) >= _MAX_MODULES:
            return
        module = args[0]
        kind, site = type(module), self._site_of(module)
        self._modules[id(module)] = kind, site
        if site.function == "forward" and not site.by_library and hasattr(kind, "reset_parameters"):
            self.built_in_forward[site.location, kind.__name__] += 1

    def of_module(self, module: object) -> CreationSite:
        # A deep copy never ran __init__, and may have the id of a dead module; the class check catches most.
        kind, site = self._modules.get(id(module), (object, CreationSite()))
        return site if issubclass(type(module), kind) else CreationSite()

    def on_optimizer_created(self, optimizer: object) -> None:
        self._optimizers[optimizer] = self._site_of(optimizer)

    def knows_optimizer(self, optimizer: object) -> bool:
        return self._optimizers.get(optimizer) is not None

    def of_optimizer(self, optimizer: object) -> CreationSite:
        return self._optimizers.get(optimizer) or CreationSite()

    def live_optimizers(self) -> list[Any]:
        return list(self._optimizers)

    def is_created_by_library(self, created: object) -> bool:
        return self._site_of(created).by_library

    def on_setting_changed(self, setting: str) -> None:
        self.settings[setting] = self._user_code().current_location()

    def on_compile_called(self, dynamic: object) -> None:
        """Keeps the latest call with dynamic=False, or the latest call if there is no such call."""
        if dynamic is False or not self.compiles_statically:
            self.on_setting_changed("compiler")
        self.compiles_statically |= dynamic is False
