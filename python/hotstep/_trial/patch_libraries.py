"""Sends the native calls that save and load a checkpoint through the overlay, so that most jobs can run.

Landlock refuses the writes of other native code. SQLite is here too, because its errors name no path.
"""

from __future__ import annotations

import functools
import sys
from typing import Any

from .._torch import compat
from .patch_os import Redirection, Route


class NativeRedirection(Redirection):
    def _replace_class(self, owner: Any, name: str, route: Route) -> None:
        base = getattr(owner, name)
        act = functools.partial(self._translating(route, index=1), base.__init__)
        setattr(owner, name, type(name, (base,), {"__init__": lambda *args, **kwargs: act(*args, **kwargs)}))

    def _replace_method(self, owner: Any, name: str, route: Route, key: str) -> None:
        act = self._translating(route, key, 1)
        original = getattr(owner, name)
        setattr(
            owner, name, functools.wraps(original)(lambda *args, **kwargs: act(original, *args, **kwargs))
        )

    def _map_file(
        self, original: Any, /, filename: Any, shared: Any = False, *args: Any, **kwargs: Any
    ) -> Any:
        route = self._overlay.to_change if shared else self._overlay.to_read
        return original(self._translate(route, filename), shared, *args, **kwargs)

    def torch(self, torch: Any) -> None:
        """Redirects the calls of torch that open a path in C++. Raises if one of them is missing."""
        to_read, to_replace = self._overlay.to_read, self._overlay.to_replace
        writer, reader = compat.FILE_WRITER, compat.FILE_READER
        self._replace_class(writer.require_owner(), writer.attribute, to_replace)
        self._replace_class(reader.require_owner(), reader.attribute, to_read)
        self._replace(torch.UntypedStorage, "from_file", self._map_file)
        self._replace(torch, "from_file", self._map_file)
        rendezvous = sys.modules.get("torch.distributed.rendezvous")
        self._replace(rendezvous, "FileStore", self._translating(self._overlay.to_change))

    def safetensors(self, module: Any) -> None:
        self._replace(module, "serialize_file", self._translating(self._overlay.to_replace, "filename", 1))
        self._replace(module, "safe_open", self._translating(self._overlay.to_read, "filename"))

    def tokenizers(self, module: Any) -> None:
        self._replace_method(module.Tokenizer, "save", self._overlay.to_replace, "path")
        self._replace_method(module.models.Model, "save", self._overlay.to_change, "folder")
        self._replace(module.Tokenizer, "from_file", self._translating(self._overlay.to_read))

    def sqlite(self, module: Any) -> None:
        def connect(original: Any, /, database: Any, *args: Any, **kwargs: Any) -> Any:
            is_path = not kwargs.get("uri") and database != ":memory:"
            return original(
                self._translate(self._overlay.to_change, database) if is_path else database, *args, **kwargs
            )

        self._replace(module, "connect", connect)
