"""Copies small results from a GPU without waiting for it."""

from __future__ import annotations

import ctypes
from collections import deque
from collections.abc import Callable
from typing import Any

import torch

from .kineto import is_profiler_running

_MAX_PENDING_READS = 256

OnArrival = Callable[[list[float]], object]


def leak(cuda_objects: object) -> None:
    """Never free these, not even at exit. Freeing calls CUDA, which aborts a process that has been forked."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(cuda_objects))


def can_read() -> bool:
    """Whether an operator of hotstep's would stay out of any profile, and out of any CUDA graph."""
    return not is_profiler_running() and not torch.cuda.is_current_stream_capturing()


class GpuReads:
    """Non-blocking copies, each with a callback that gets the values as a list."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        # Each is a CUDA event, the pinned copy that is complete once the event has passed, and the callback.
        self._pending: deque[tuple[Any, torch.Tensor, OnArrival]] = deque()
        self.found_gpu_full = False

    def copy(self, values: torch.Tensor, on_arrival: OnArrival) -> bool:
        """Begin a copy, which takes no GPU memory. If that cannot be done now, returns False."""
        if not can_read():
            return False
        self._collect()
        if len(self._pending) == _MAX_PENDING_READS:
            return False
        copy = values.detach().to("cpu", non_blocking=True)
        event = torch.cuda.current_stream(values.device).record_event()
        self._pending.append((event, copy, on_arrival))
        return True

    def compute(self, function: Callable[[], torch.Tensor], on_arrival: OnArrival) -> bool:
        """Like copy(), for the result of `function`. Once that has run out of memory, no other is tried."""
        if self.found_gpu_full or not can_read():
            return False
        try:
            with torch.no_grad():
                values = function()
        except torch.cuda.OutOfMemoryError:
            self.found_gpu_full = True
            self._warn("the GPU's memory was full, so hotstep stopped looking at gradients")
            return False
        return self.copy(values, on_arrival)

    def poll(self) -> None:
        """Run the callbacks of the copies that are complete, in order."""
        if self._pending and can_read():
            self._collect()

    def _collect(self) -> None:
        while self._pending and self._pending[0][0].query():
            _, copy, on_arrival = self._pending.popleft()
            on_arrival(copy.flatten().tolist())

    def abandon(self) -> None:
        """Drop the pending reads' callbacks, and leak their events and copies."""
        if self._pending:
            leak([each[:2] for each in self._pending])
            self._pending.clear()
