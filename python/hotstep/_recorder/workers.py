"""Traces lines inside a DataLoader's workers.

The first worker of a loader traces its first few batches into a log of its own, which the reader joins to the
rank's log. A worker may be forked, spawned or started by a fork server, so the rank passes it the log's path
in a handshake file. The file is named after what both know: the rank's pid and the loader's base seed.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import os
from collections.abc import Callable
from pathlib import Path
from time import monotonic
from typing import Any

from torch.utils.data import get_worker_info

from .. import _engine
from .._torch import compat

_MAX_LOADERS = 8
_MAX_TRACED_BATCHES = 4
_MAX_TRACED_SECONDS = 1.0  # From the end of the first batch.


def _handshake_path(folder: str, rank_pid: int, seed: int) -> str:
    return os.path.join(folder, f".{os.uname().nodename}-{rank_pid}-{seed}")


class WorkerHandshake:
    """The rank's side: writes one handshake file for each loader."""

    def __init__(self) -> None:
        self._paths: dict[int, str] = {}  # By the loader's number.

    def request_trace(self, path_prefix: str, loader: int, seed: int) -> None:
        if loader in self._paths or len(self._paths) == _MAX_LOADERS:
            return
        self._paths[loader] = _handshake_path(os.path.dirname(path_prefix), os.getpid(), seed)
        Path(self._paths[loader]).write_bytes(
            os.fsencode(f"{path_prefix}.loader{loader}{_engine.WORKER_SUFFIX}")
        )
        _engine.log_worker(loader)

    def remove_files(self) -> None:
        """Delete the handshake files that no worker took."""
        for path in self._paths.values():
            with contextlib.suppress(OSError):
                os.unlink(path)


def take_requested_log_path(folder: str) -> str | None:
    """The worker's side: consumes the handshake file, and returns the path of the log to write, if any."""
    parent, info = multiprocessing.parent_process(), get_worker_info()
    if info.id or parent is None or parent.pid is None:
        return None
    path = _handshake_path(folder, parent.pid, info.seed)  # Worker 0's seed is the base seed.
    try:
        with Path(path).open("rb") as file:
            os.unlink(path)
            return os.fsdecode(file.read())
    except FileNotFoundError:
        return None


class TracedFetches:
    """Makes a window of each of a worker's first fetches, and then calls `finish`."""

    def __init__(self, fetcher: Any, finish: Callable[[], None]) -> None:
        self._finish = finish
        self._batches = 0
        self._deadline = float("inf")
        fetch = getattr(type(fetcher), compat.FETCHER_FETCH.attribute)
        self._hook = _engine.Hook(fetch, before=self._before_fetch, after=self._after_fetch)
        self._hook.install()

    def _before_fetch(self, args: object, kwargs: object) -> None:
        _engine.close_window()  # Still open if the previous fetch raised.
        _engine.open_worker_window()

    def _after_fetch(self, args: object, batch: object) -> None:
        _engine.close_window()
        self._batches += 1
        self._deadline = min(self._deadline, monotonic() + _MAX_TRACED_SECONDS)
        if self._batches == _MAX_TRACED_BATCHES or monotonic() > self._deadline:
            self._hook.remove()
            self._finish()
