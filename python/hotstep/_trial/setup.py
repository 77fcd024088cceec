"""Prepares a Python process of a trial: installs the file overlay, sets seeds, and disables trackers.

`_boot/sitecustomize.py` calls `begin()` before any of the job's code runs, and `after_torch()` once torch is
imported. HOTSTEP_TRIAL names the run's folder, which src/prove/runner.c creates inside the scratch folder.
"""

from __future__ import annotations

import os
import sys
from functools import cache
from typing import Any

from .._after_import import AfterImport
from . import ROOT_FILE, patched_imports, seeds, trackers
from .overlay import Overlay
from .patch_libraries import NativeRedirection

# Cache folders bypass the overlay, because compilers and other native code must read what Python writes
# there. Each environment variable maps to its default folder, or to "" if that needs no entry of its own.
_CACHE_VARIABLES = {
    "XDG_CACHE_HOME": "~/.cache",
    "TRITON_CACHE_DIR": "~/.triton",
    "HF_HOME": "",
    "TORCH_HOME": "",
    "TORCH_EXTENSIONS_DIR": "",
    "TORCHINDUCTOR_CACHE_DIR": "",
}


def _cache_folders() -> list[str]:
    """The cache folders, except any that contains the job's working folder, which must stay protected."""
    folders = []
    for variable, default in _CACHE_VARIABLES.items():
        path = os.environ.get(variable) or default
        if not path:
            continue
        folder = os.path.realpath(os.path.expanduser(path))
        contains_job = (os.getcwd() + "/").startswith(folder.rstrip("/") + "/")
        if not contains_job:
            folders.append(folder)
    return folders


@cache
def _redirection() -> NativeRedirection:
    run_folder = os.environ["HOTSTEP_TRIAL"]
    scratch_folder = os.path.dirname(run_folder)
    return NativeRedirection(
        Overlay(run_folder, ["/dev", "/proc", "/sys", scratch_folder, *_cache_folders()])
    )


def _set_socket_folder(process_module: Any) -> None:
    """Give multiprocessing a temporary folder outside the overlay, even if the script changes TMPDIR.

    Workers pass batches over Unix sockets, and binding a socket needs a folder that really exists.
    """
    process_module.current_process()._config["tempdir"] = os.environ["HOTSTEP_TRIAL"]


def _refuse_trial(module: str, error: Exception) -> None:
    """A library that is not patched could overwrite the user's files."""
    print(f"hotstep: cannot guard a trial that uses {module} ({error!r})", file=sys.stderr, flush=True)
    os._exit(1)


def begin() -> None:
    """Patch the standard library now, and each supported library when the job imports it."""
    redirection = _redirection()
    redirection.python()
    patched_imports.install(redirection.is_changed)
    seeds.seed_python()
    AfterImport(
        {
            "h5py": redirection.hdf5,
            "multiprocessing.process": _set_socket_folder,
            "numpy.random": seeds.seed_numpy,
            "pyarrow": redirection.arrow,
            "pyarrow.parquet": redirection.parquet,
            "safetensors": redirection.safetensors,
            "sqlite3.dbapi2": redirection.sqlite,
            "tokenizers.tokenizers": redirection.tokenizers,
            **trackers.disable(os.environ["HOTSTEP_TRIAL"]),
        },
        _refuse_trial,
    )


def after_torch() -> None:
    """Patch and seed torch, and write the working folder down for the patcher."""
    torch = sys.modules["torch"]
    _redirection().torch(torch)
    scratch_folder = os.path.dirname(os.environ["HOTSTEP_TRIAL"])
    with open(os.path.join(scratch_folder, ROOT_FILE), "wb") as file:
        file.write(os.fsencode(os.getcwd()))
    seeds.seed_torch(torch)
    variation = int(os.environ.get("HOTSTEP_VARIATION") or 0)
    if variation:
        seeds.Variation(torch, variation)
