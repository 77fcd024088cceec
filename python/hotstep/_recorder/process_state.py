"""Logs the process's rank, its peak memory, and that it is still alive."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from time import monotonic_ns

import torch

from .. import _engine


class ProcessState:
    """`on_peers` is called whenever the process is found to be one of several ranks."""

    def __init__(self, on_peers: Callable[[], None]) -> None:
        self._on_peers = on_peers
        self._peak_before_export_bytes = 0
        self._peak_after_export_bytes = 0

    def log(self) -> None:
        self.log_rank()
        _engine.log_metadata(_engine.META_PEAK_RSS, self._job_peak_bytes(), b"")
        _engine.log_metadata(_engine.META_ALIVE, monotonic_ns(), b"")

    def log_rank(self) -> None:
        distributed = torch.distributed
        rank, size = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
        with contextlib.suppress(ValueError, RuntimeError):  # Another thread may be destroying the group.
            if distributed.is_available() and distributed.is_initialized():
                rank, size = str(distributed.get_rank()), str(distributed.get_world_size())
                if size != "1":
                    self._on_peers()
        for key, text in ((_engine.META_RANK, rank), (_engine.META_WORLD_SIZE, size)):
            if text.isdecimal():
                _engine.log_metadata(key, int(text), b"")

    @contextlib.contextmanager
    def exporting(self) -> Iterator[None]:
        """A peak that is set in this block is hotstep's, and not the job's."""
        self._peak_before_export_bytes = self._job_peak_bytes()
        yield
        self._peak_after_export_bytes = _engine.peak_resident_bytes()

    def _job_peak_bytes(self) -> int:
        peak_bytes = _engine.peak_resident_bytes()
        return self._peak_before_export_bytes if peak_bytes == self._peak_after_export_bytes else peak_bytes
