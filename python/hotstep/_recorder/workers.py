"""Lines inside a DataLoader's workers. The first worker of a loader traces its first few batches into a log
of its own, which the reader joins to the rank's.

A worker may be forked, spawned or served, so the two meet through a file. Its name is made of what both know:
the rank's pid, and the seed that the loader gave its workers."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import time
from collections.abc import Callable
from typing import Any

from torch.utils.data import get_worker_info

from .. import _engine
from .._patching import Patch

_MOST_LOADERS = 8
_MOST_BATCHES = 4
_MOST_SECONDS = 1.0


def _invitation(folder: str, rank_pid: int, seed: int) -> str:
    return os.path.join(folder, f".{os.uname().nodename}-{rank_pid}-{seed}")


class Invitations:
    """The rank's side."""

    def __init__(self) -> None:
        self._sent: dict[int, str] = {}

    def send(self, stem: str, loader: int, seed: int) -> None:
        if loader in self._sent or len(self._sent) == _MOST_LOADERS:
            return
        self._sent[loader] = _invitation(os.path.dirname(stem), os.getpid(), seed)
        with open(self._sent[loader], "wb") as file:
            file.write(os.fsencode(f"{stem}.loader{loader}{_engine.WORKER_SUFFIX}"))
        _engine.note_worker(loader)

    def withdraw(self) -> None:
        for path in self._sent.values():
            with contextlib.suppress(OSError):
                os.unlink(path)


def accept_invitation(folder: str) -> str | None:
    """The path of the log that this worker should write, if any."""
    parent, info = multiprocessing.parent_process(), get_worker_info()
    if info.id or parent is None or parent.pid is None:
        return None
    path = _invitation(folder, parent.pid, info.seed)
    try:
        with open(path, "rb") as file:
            os.unlink(path)
            return os.fsdecode(file.read())
    except FileNotFoundError:
        return None


class TracedFetches:
    def __init__(self, fetcher: Any, finish: Callable[[], None]) -> None:
        self._finish = finish
        self._batches = 0
        self._deadline = float("inf")
        self._patch = Patch(type(fetcher), "fetch", before=self._before, after=self._after)

    def _before(self, args: object, kwargs: object) -> None:
        _engine.close_window()  # The fetch before may have raised.
        _engine.open_worker_window()

    def _after(self, args: object, batch: object) -> None:
        _engine.close_window()
        self._batches += 1
        self._deadline = min(self._deadline, time.monotonic() + _MOST_SECONDS)
        if self._batches == _MOST_BATCHES or time.monotonic() > self._deadline:
            self._patch.remove()
            self._finish()
