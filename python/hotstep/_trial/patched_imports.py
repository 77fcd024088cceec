"""Has Python run a trial's patched source in place of the files on disk, and cache none of it."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType
from typing import Any

# Python runs this as __main__, and it leaves things as a script finds them.
_PRELUDE = compile("exec(__loader__.prepare(globals()))", "<hotstep>", "exec")


def _compile(path: str) -> CodeType:
    with open(path, "rb") as file:
        return compile(file.read(), path, "exec", dont_inherit=True)


class _Script:
    """Python reads a script in C, unless an importer claims its path, as one does for a zip file."""

    def __init__(self, path: str) -> None:
        self._path = path

    def find_spec(self, name: str, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, origin=self._path) if name == "__main__" else None  # type: ignore[arg-type]

    def exec_module(self, module: object) -> None:
        raise ImportError("a script is run, and not imported")

    def get_code(self, name: str) -> CodeType:
        return _PRELUDE

    def prepare(self, space: dict[str, Any]) -> CodeType:
        sys.path_importer_cache.pop(self._path, None)
        sys.path[:1] = (
            [] if getattr(sys.flags, "safe_path", False) else [os.path.dirname(os.path.realpath(self._path))]
        )
        loader = SourceFileLoader("__main__", self._path)
        space.update(__file__=self._path, __spec__=None, __package__=None, __loader__=loader)
        return _compile(self._path)


def install(is_patched: Callable[[str], bool]) -> None:
    """open() gives the patched text already."""
    from_cache = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        return _compile(loader.path) if is_patched(loader.path) else from_cache(loader, fullname)

    def claim_script(path: str) -> Any:
        if os.path.abspath(path) != script:
            raise ImportError
        sys.path_hooks.remove(claim_script)
        return _Script(path)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
    script = os.path.abspath(sys.argv[0])
    if os.path.isfile(script) and is_patched(script):
        sys.path_hooks.insert(0, claim_script)
