"""Records a DataLoader's first worker.

In a loader's first pass, the worker traces the lines of a few batches. It samples its stacks in the first
passes, and in ever fewer of the later ones. Each goes into a log of its own, which the reader joins to the
rank's. A worker may be forked, spawned or started by a fork server, so the rank passes it the paths in a
handshake file. The file is named after what both know: the rank's pid and the loader's base seed.
"""

from __future__ import annotations

import contextlib
import multiprocessing.util
import os
import sys
import traceback
from collections import Counter
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from torch.utils.data import get_worker_info

from .. import _engine, _sampler
from .._torch import compat
from . import stack_samples

_MAX_LOADERS = 8
_ALWAYS_SAMPLED_PASSES = 4
_MAX_TRACED_BATCHES = 4
_MAX_TRACED_SECONDS = 1.0  # From the end of the first batch.


def _handshake_path(folder: str, rank_pid: int, seed: int) -> str:
    return os.path.join(folder, f".{os.uname().nodename}-{rank_pid}-{seed}")


class Request(NamedTuple):
    """Either is empty if it is not wanted."""

    log_path: bytes = b""
    stacks_prefix: bytes = b""


class WorkerHandshake:
    """The rank's side: writes a handshake file for each pass that is to be recorded."""

    def __init__(self) -> None:
        self._passes: Counter[int] = Counter()  # By the loader's number.
        self._paths: list[str] = []

    def request(self, path_prefix: str, loader: int, seed: int, takes_windows: bool) -> None:
        if loader not in self._passes and len(self._passes) == _MAX_LOADERS:
            return
        self._passes[loader] += 1
        passes = self._passes[loader]
        prefix = os.fsencode(f"{path_prefix}.loader{loader}")
        request = Request()
        if passes == 1 and takes_windows:
            request = request._replace(log_path=prefix + _engine.WORKER_SUFFIX.encode())
            _engine.log_worker(loader)
        if stack_samples.are_wanted() and (passes <= _ALWAYS_SAMPLED_PASSES or passes.bit_count() == 1):
            request = request._replace(stacks_prefix=prefix + b".pass%d" % passes)
            name = os.path.basename(request.stacks_prefix) + _sampler.SUFFIX.encode()
            _engine.log_metadata(_engine.META_STACK_LOG, loader, name)
        if any(request):
            self._paths.append(_handshake_path(os.path.dirname(path_prefix), os.getpid(), seed))
            Path(self._paths[-1]).write_bytes(b"\0".join(request))

    def remove_files(self) -> None:
        """Delete the handshake files that no worker took."""
        for path in self._paths:
            with contextlib.suppress(OSError):
                os.unlink(path)


def take_request(folder: str) -> Request:
    """The worker's side: consumes the handshake file, if there is one."""
    parent, info = multiprocessing.parent_process(), get_worker_info()
    if info.id or parent is None or parent.pid is None:
        return Request()
    path = _handshake_path(folder, parent.pid, info.seed)  # Worker 0's seed is the base seed.
    try:
        with Path(path).open("rb") as file:
            os.unlink(path)
            return Request(*file.read().split(b"\0"))
    except FileNotFoundError:
        return Request()


def sample_stacks(path_prefix: bytes) -> None:
    """Until the worker ends, which it does without atexit. The rank warns if stacks cannot be sampled."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    # A forked worker still has its parent's frames, outside those of multiprocessing.
    own = next((i for i, frame in enumerate(frames) if frame.f_code is BaseProcess.run.__code__), len(frames))
    with contextlib.suppress(OSError):
        _sampler.start(path_prefix, len(frames) - own)
        multiprocessing.util.Finalize(None, _sampler.stop, (True,), exitpriority=-1)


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
