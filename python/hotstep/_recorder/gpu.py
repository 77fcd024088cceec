"""Reads the GPU's state and values without waiting for it, and emits NVTX ranges for Nsight."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable
from typing import Any

import torch

from .. import _engine

_NSIGHT_VARIABLES = (
    "NSYS_PROFILING_SESSION_ID",
    "NV_NSIGHT_INJECTION_PORT_BASE",
    "NV_NSIGHT_INJECTION_TRANSPORT_TYPE",
)
_MAX_PENDING_READS = 256
_PHASE_NAMES = {
    _engine.SPAN_FETCH: "data_fetch",
    _engine.SPAN_FORWARD: "forward",
    _engine.SPAN_BACKWARD: "backward",
    _engine.SPAN_OPTIMIZER: "optimizer",
    _engine.SPAN_ZERO_GRAD: "optimizer",
}


def is_under_nsight() -> bool:
    return any(name in os.environ for name in _NSIGHT_VARIABLES)


def is_capturing(tensor: torch.Tensor) -> bool:
    """Whether an operator on `tensor` would now be captured into a CUDA graph."""
    return bool(tensor.is_cuda and torch.cuda.is_current_stream_capturing())


def _allocator_counters(device: int) -> tuple[int, ...]:
    """The caching allocator's counters, in the order of the log's gauges. All are -1 if it keeps none."""
    try:
        stats = torch.cuda.memory_stats_as_nested_dict(device)
        allocated, reserved = stats["allocated_bytes"]["all"], stats["reserved_bytes"]["all"]
        return (
            allocated["current"],
            reserved["current"],
            allocated["peak"],
            stats["num_alloc_retries"],
            stats["num_ooms"],
        )
    except (RuntimeError, KeyError):  # A pluggable allocator.
        return (-1,) * 5


def _device_in_use() -> int | None:
    """The device that holds the most tensor memory, or None if none holds any yet.

    The current device is only a fallback: a script may use another, and a query would create a CUDA context.
    """
    usage = [(_allocator_counters(device)[0], device) for device in range(torch.cuda.device_count())]
    allocated_bytes, device = max(usage, default=(0, 0))
    if allocated_bytes < 0:
        return int(torch.cuda.current_device())
    return device if allocated_bytes else None


class GpuState:
    def __init__(self) -> None:
        self._device: int | None = None

    def read(self) -> tuple[int, ...] | None:
        """The job's device, its current stream and the allocator's counters; None until it uses a GPU."""
        if self._device is None and torch.cuda.is_initialized():
            self._device = _device_in_use()
        if self._device is None:
            return None
        stream = torch.cuda.current_stream(self._device).cuda_stream
        return self._device, stream, *_allocator_counters(self._device)


class AsyncReads:
    """Non-blocking copies from a GPU, each with a callback that gets the values as a list of floats."""

    def __init__(self) -> None:
        # Each is a CUDA event, the copy that is complete once the event has passed, and the callback.
        self._pending: deque[tuple[Any, torch.Tensor, Callable[[Any], None]]] = deque()

    def start(self, values: torch.Tensor, on_arrival: Callable[[Any], None]) -> None:
        """Begin a copy. If too many are pending, the read is dropped and the callback never runs."""
        self.poll()
        if len(self._pending) < _MAX_PENDING_READS:
            copy = values.detach().to("cpu", torch.float32, non_blocking=True, copy=True)
            event = torch.cuda.current_stream(values.device).record_event()
            self._pending.append((event, copy, on_arrival))

    def poll(self) -> None:
        """Run the callbacks of the copies that are complete, in order."""
        while self._pending and not torch.cuda.is_current_stream_capturing():
            event, copy, on_arrival = self._pending[0]
            if not event.query():
                return
            self._pending.popleft()
            on_arrival(copy.flatten().tolist())


class NvtxRanges:
    """Marks steps and phases. It uses start/end ranges, which leave the script's push/pop stack alone."""

    def __init__(self) -> None:
        self._step = 0
        self._step_range: int | None = None
        self._phase_range: int | None = None

    @staticmethod
    def is_available() -> bool:
        try:
            torch.cuda.nvtx.mark("hotstep")
        except RuntimeError:
            return False
        return True

    def switch_to(self, step: int, span: int) -> None:
        """End the ranges that are over, and begin those for `step` and the span kind `span`."""
        nvtx = torch.cuda.nvtx
        if self._phase_range is not None:
            nvtx.range_end(self._phase_range)
        if self._step_range is not None and step != self._step:
            nvtx.range_end(self._step_range)
            self._step_range = None
        if self._step_range is None and span in _PHASE_NAMES:
            self._step = step
            self._step_range = nvtx.range_start(f"step {step}")
        self._phase_range = nvtx.range_start(_PHASE_NAMES[span]) if span in _PHASE_NAMES else None
