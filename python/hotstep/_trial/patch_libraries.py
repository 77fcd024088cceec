"""Sends the calls of libraries that open a path in native code through the overlay."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from .._torch import compat
from .patch_os import Redirection, Route


class NativeRedirection(Redirection):
    def _replace_class(self, owner: Any, name: str, route: Route) -> None:
        base = getattr(owner, name)
        act = functools.partial(self._translating(route, index=1), base.__init__)
        setattr(owner, name, type(name, (base,), {"__init__": lambda *args, **kwargs: act(*args, **kwargs)}))

    def _replace_method(self, owner: Any, name: str, route: Route, key: str) -> None:
        self._wrap_method(owner, name, self._translating(route, key, 1))

    def _wrap_method(self, owner: Any, name: str, act: Callable[..., Any]) -> None:
        original = getattr(owner, name)
        setattr(
            owner, name, functools.wraps(original)(lambda *args, **kwargs: act(original, *args, **kwargs))
        )

    def _translating_by_mode(self, key: str, index: int) -> Any:
        """For a call whose path is followed by a `mode` like open()'s."""
        routes = {"r": self._overlay.to_read, "w": self._overlay.to_replace}

        def act(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            mode = args[index + 1] if len(args) > index + 1 else kwargs.get("mode", "r")
            route = routes.get(mode.rstrip("b"), self._overlay.to_change)
            return self._translating(route, key, index)(original, *args, **kwargs)

        return act

    def _translating_if_local(self, route: Route, key: str, index: int) -> Any:
        """For a call that also takes a URL, a path under `~`, or one in another `filesystem`."""

        def act(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            path = args[index] if len(args) > index else kwargs.pop(key)
            if (
                isinstance(path, str | os.PathLike)
                and "://" not in str(path)
                and not kwargs.get("filesystem")
            ):
                path = self._translate(route, os.path.expanduser(path))
            return original(*args[:index], path, *args[index + 1 :], **kwargs)

        return act

    def _map_file(
        self, original: Any, /, filename: Any, shared: Any = False, *args: Any, **kwargs: Any
    ) -> Any:
        route = self._overlay.to_change if shared else self._overlay.to_read
        return original(self._translate(route, filename), shared, *args, **kwargs)

    def torch(self, torch: Any) -> None:
        """Redirects the calls of torch that open a path in C++. Raises if one of them is missing."""
        to_read, to_replace = self._overlay.to_read, self._overlay.to_replace
        writer, reader, load_script = compat.FILE_WRITER, compat.FILE_READER, compat.LOAD_SCRIPT
        self._replace_class(writer.require_owner(), writer.attribute, to_replace)
        self._replace_class(reader.require_owner(), reader.attribute, to_read)
        self._replace(load_script.require_owner(), load_script.attribute, self._translating(to_read, index=1))
        self._replace(torch.UntypedStorage, "from_file", self._map_file)
        self._replace(torch, "from_file", self._map_file)
        for kind in (compat.SCRIPT_MODULE.require(), compat.SCRIPT_FUNCTION.require()):
            self._replace_method(kind, "save", to_replace, "filename")
        self._replace_method(torch.autograd.profiler.profile, "export_chrome_trace", to_replace, "path")
        rendezvous = sys.modules.get("torch.distributed.rendezvous")
        self._replace(rendezvous, "FileStore", self._translating(self._overlay.to_change))

    def safetensors(self, module: Any) -> None:
        self._replace(module, "serialize_file", self._translating(self._overlay.to_replace, "filename", 1))
        self._replace(module, "safe_open", self._translating(self._overlay.to_read, "filename"))

    def tokenizers(self, module: Any) -> None:
        self._replace_method(module.Tokenizer, "save", self._overlay.to_replace, "path")
        self._replace_method(module.models.Model, "save", self._overlay.to_change, "folder")
        self._replace(module.Tokenizer, "from_file", self._translating(self._overlay.to_read))

    def hdf5(self, module: Any) -> None:
        self._wrap_method(module.File, "__init__", self._translating_by_mode("name", 1))

    def arrow(self, module: Any) -> None:
        """What pandas and Hugging Face's datasets open files with."""
        make = functools.partial(self._translating_by_mode("path", 1), module.OSFile.__new__)
        module.OSFile = type("OSFile", (module.OSFile,), {"__new__": staticmethod(make)})
        self._replace(module, "memory_map", self._translating_by_mode("path", 0))

    def parquet(self, module: Any) -> None:
        self._wrap_method(
            module.ParquetWriter, "__init__", self._translating_if_local(self._overlay.to_replace, "where", 1)
        )
        self._replace(module, "read_table", self._translating_if_local(self._overlay.to_read, "source", 0))

    def sqlite(self, module: Any) -> None:
        def connect(original: Any, /, database: Any, *args: Any, **kwargs: Any) -> Any:
            is_path = not kwargs.get("uri") and database != ":memory:"
            return original(
                self._translate(self._overlay.to_change, database) if is_path else database, *args, **kwargs
            )

        self._replace(module, "connect", connect)
