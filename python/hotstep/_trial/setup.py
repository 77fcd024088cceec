"""Prepares a Python process of a trial: redirects its writes if need be, sets seeds, and disables trackers.

`_boot/sitecustomize.py` calls `begin()` before any of the job's code runs, and `after_torch()` once torch is
imported. HOTSTEP_TRIAL names the run's folder, which src/prove/runner.c creates inside the scratch folder.
src/prove/isolation/isolation.c sets HOTSTEP_ISOLATION and HOTSTEP_REAL_FOLDERS.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from .._after_import import AfterImport
from . import ROOT_FILE, patched_imports, renames, seeds, trackers
from .clock import clock
from .overlay import Overlay
from .patch_libraries import NativeRedirection


def _has_kernel_overlay() -> bool:
    return os.environ.get("HOTSTEP_ISOLATION") == "overlay"


@cache
def _redirection() -> NativeRedirection:
    run_folder = os.environ["HOTSTEP_TRIAL"]
    real_folders = os.environ.get("HOTSTEP_REAL_FOLDERS") or run_folder
    return NativeRedirection(Overlay(run_folder, real_folders.split("\n")))


def _is_staged(run_folder: str, path: str) -> bool:
    return os.path.isfile(f"{run_folder}/files{os.path.realpath(path)}")


def _set_socket_folder(process_module: Any) -> None:
    """Give multiprocessing a temporary folder outside the overlay, even if the script changes TMPDIR.

    Workers pass batches over Unix sockets, and binding a socket needs a folder that really exists.
    """
    process_module.current_process()._config["tempdir"] = os.environ["HOTSTEP_TRIAL"]


def _refuse_trial(module: str, error: Exception) -> None:
    """A library that is not patched could overwrite the user's files."""
    print(f"hotstep: cannot guard a trial that uses {module} ({error!r})", file=sys.stderr, flush=True)
    os._exit(1)


def _redirect() -> dict[str, Callable[[Any], None]]:
    """Patch the standard library now, and return the callback that patches each supported library."""
    redirection = _redirection()
    redirection.python()
    return {
        "multiprocessing.process": _set_socket_folder,
        "safetensors": redirection.safetensors,
        "sqlite3.dbapi2": redirection.sqlite,
        "tokenizers.tokenizers": redirection.tokenizers,
    }


def begin() -> None:
    """Set up all that does not need torch."""
    run_folder = os.environ["HOTSTEP_TRIAL"]
    callbacks = {"numpy.random": seeds.seed_numpy, **trackers.disable(run_folder)}
    renames.install()
    if _has_kernel_overlay():
        patched_imports.install(partial(_is_staged, run_folder))
    else:
        callbacks |= _redirect()
        patched_imports.install(_redirection().is_changed)
    seeds.seed_python()
    clock.resume()
    AfterImport(callbacks, _refuse_trial)


def after_torch() -> None:
    """Patch and seed torch, and write the working folder down for the patcher."""
    torch = sys.modules["torch"]
    if not _has_kernel_overlay():
        _redirection().torch(torch)
    scratch_folder = os.path.dirname(os.environ["HOTSTEP_TRIAL"])
    with open(os.path.join(scratch_folder, ROOT_FILE), "wb") as file:
        file.write(os.fsencode(os.getcwd()))
    seeds.seed_torch(torch)
