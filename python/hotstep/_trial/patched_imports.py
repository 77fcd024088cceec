"""Makes Python run a trial's patched source instead of the files on disk.

`open()` already returns the patched text, through the overlay. Two readers bypass it: the bytecode cache, and
the interpreter's C code that reads the main script. The source is compiled with the markers of coverage.py.
"""

from __future__ import annotations

import os
import runpy
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType
from typing import Any

from . import coverage

# Python runs this as __main__. It calls _MainScriptImporter.prepare(), and executes the code that it returns.
_PRELUDE = compile("exec(__loader__.prepare(globals()))", "<hotstep>", "exec")


def _compile(path: str) -> CodeType:
    with open(path, "rb") as file:
        return coverage.compile_source(path, file.read())


class _MainScriptImporter:
    """The finder and loader of a patched main script.

    If an importer claims the script's path, as zipimport does for `python app.zip`, Python imports `__main__`
    from that importer instead of reading the file in C.
    """

    def __init__(self, path: str) -> None:
        self._path = path

    def find_spec(self, name: str, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, origin=self._path) if name == "__main__" else None  # type: ignore[arg-type]

    def exec_module(self, module: object) -> None:
        raise ImportError("a script is run, and not imported")

    def get_code(self, name: str) -> CodeType:
        return _PRELUDE

    def prepare(self, namespace: dict[str, Any]) -> CodeType:
        """Make `sys.path` and the globals of `__main__` look as for a plain script, and return its code."""
        sys.path_importer_cache.pop(self._path, None)
        # Python put the script's own path first. A plain script gets its folder there, or nothing under -P.
        if getattr(sys.flags, "safe_path", False):
            del sys.path[:1]
        else:
            sys.path[:1] = [os.path.dirname(os.path.realpath(self._path))]
        loader = SourceFileLoader("__main__", self._path)
        namespace.update(__file__=self._path, __spec__=None, __package__=None, __loader__=loader)
        return _compile(self._path)


def install(is_patched: Callable[[str], bool]) -> None:
    """Compile every file for which `is_patched(path)` holds from its source, and cache no bytecode for it."""
    original_get_code = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        return _compile(loader.path) if is_patched(loader.path) else original_get_code(loader, fullname)

    def compile_script(source: bytes, path: str, mode: str) -> CodeType:
        return coverage.compile_source(path, source)

    def claim_script(path: str) -> Any:
        if os.path.abspath(path) != script:
            raise ImportError
        sys.path_hooks.remove(claim_script)
        return _MainScriptImporter(path)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
    # A spawned process gets the main script from runpy.run_path(), which calls compile() and uses no loader.
    vars(runpy)["compile"] = compile_script
    coverage.define_markers()
    script = os.path.abspath(sys.argv[0])
    if os.path.isfile(script) and is_patched(script):
        sys.path_hooks.insert(0, claim_script)
