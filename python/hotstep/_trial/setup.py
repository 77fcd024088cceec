"""Sets up a process of a trial, before any of the job's code runs. prove/runner.c lays out its folder."""

from __future__ import annotations

import os
import sys
from functools import cache
from typing import Any

from .._patching import AfterImport
from . import ROOT_NOTE, patched_imports, seeds, trackers
from .overlay import Overlay
from .patch_libraries import NativeRedirection

# Compilers and other native code read what Python writes to these.
_CACHES = {
    "XDG_CACHE_HOME": "~/.cache",
    "TRITON_CACHE_DIR": "~/.triton",
    "HF_HOME": "",
    "TORCH_HOME": "",
    "TORCH_EXTENSIONS_DIR": "",
    "TORCHINDUCTOR_CACHE_DIR": "",
}


def _caches() -> list[str]:
    """But for one that holds the job itself."""
    named = filter(None, (os.environ.get(name) or usual for name, usual in _CACHES.items()))
    folders = (os.path.realpath(os.path.expanduser(each)) for each in named)
    return [each for each in folders if not (os.getcwd() + "/").startswith(each.rstrip("/") + "/")]


@cache
def _redirection() -> NativeRedirection:
    folder = os.environ["HOTSTEP_TRIAL"]
    return NativeRedirection(Overlay(folder, ["/dev", "/proc", "/sys", os.path.dirname(folder), *_caches()]))


def _place_sockets(processes: Any) -> None:
    """Workers hand batches over by sockets, which need a real folder, whatever the script makes of TMPDIR."""
    processes.current_process()._config["tempdir"] = os.environ["HOTSTEP_TRIAL"]


def begin() -> None:
    redirection = _redirection()
    redirection.python()
    patched_imports.install(redirection.is_changed)
    seeds.seed_python()
    AfterImport(
        {
            "h5py": redirection.hdf5,
            "multiprocessing.process": _place_sockets,
            "numpy.random": seeds.seed_numpy,
            "pyarrow": redirection.arrow,
            "pyarrow.parquet": redirection.parquet,
            "safetensors": redirection.safetensors,
            "sqlite3.dbapi2": redirection.sqlite,
            "tokenizers.tokenizers": redirection.tokenizers,
            **trackers.switch_off(os.environ["HOTSTEP_TRIAL"]),
        }
    )


def after_torch() -> None:
    torch = sys.modules["torch"]
    _redirection().torch(torch)
    with open(os.path.join(os.path.dirname(os.environ["HOTSTEP_TRIAL"]), ROOT_NOTE), "wb") as note:
        note.write(os.fsencode(os.getcwd()))
    seeds.seed_torch(torch)
    if number := int(os.environ.get("HOTSTEP_VARIATION") or 0):
        seeds.Variation(torch, number)
