"""What the hooks ask of the job's GPU, without waiting for it; and the ranges that Nsight Systems shows."""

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
_MOST_READS_UNDER_WAY = 256
_PHASES = {
    _engine.SPAN_FETCH: "data_fetch",
    _engine.SPAN_FORWARD: "forward",
    _engine.SPAN_BACKWARD: "backward",
    _engine.SPAN_OPTIMIZER: "optimizer",
    _engine.SPAN_ZERO_GRAD: "optimizer",
}


def is_under_nsight() -> bool:
    return any(name in os.environ for name in _NSIGHT_VARIABLES)


def _counters(device: int) -> tuple[int, ...]:
    """In the order of the log's gauges; -1 for one that is unknown."""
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
    except (RuntimeError, KeyError):  # A pluggable allocator keeps none.
        return (-1,) * 5


class Gpu:
    def __init__(self) -> None:
        self._device: int | None = None

    def read(self) -> tuple[int, ...] | None:
        """The device, its present stream and the allocator's counters. None of this waits for the GPU."""
        if self._device is None and torch.cuda.is_initialized():
            # Not the current device: a script may use another, and must not be given a context on this one.
            held, device = max(
                ((_counters(each)[0], each) for each in range(torch.cuda.device_count())), default=(0, 0)
            )
            self._device = device if held > 0 else torch.cuda.current_device() if held < 0 else None
        if self._device is None:
            return None
        return self._device, torch.cuda.current_stream(self._device).cuda_stream, *_counters(self._device)


def is_capturing(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_cuda and torch.cuda.is_current_stream_capturing())


class Reads:
    """Values on their way from a GPU. Nothing waits for them."""

    def __init__(self) -> None:
        self._under_way: deque[tuple[Any, torch.Tensor, Callable[[Any], None]]] = deque()

    def start(self, values: torch.Tensor, then: Callable[[Any], None]) -> None:
        self.poll()
        if len(self._under_way) < _MOST_READS_UNDER_WAY:
            copy = values.detach().to("cpu", torch.float32, non_blocking=True, copy=True)
            self._under_way.append((torch.cuda.current_stream(values.device).record_event(), copy, then))

    def poll(self) -> None:
        while (
            self._under_way and not torch.cuda.is_current_stream_capturing() and self._under_way[0][0].query()
        ):
            _, copy, then = self._under_way.popleft()
            then(copy.flatten().tolist())


class Nvtx:
    """These ranges have handles, so they cannot get entangled with those that the script pushes and pops."""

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

    def show(self, step: int, span: int) -> None:
        nvtx = torch.cuda.nvtx
        if self._phase_range is not None:
            nvtx.range_end(self._phase_range)
        if self._step_range is not None and step != self._step:
            nvtx.range_end(self._step_range)
            self._step_range = None
        if self._step_range is None and span in _PHASES:
            self._step, self._step_range = step, nvtx.range_start(f"step {step}")
        self._phase_range = nvtx.range_start(_PHASES[span]) if span in _PHASES else None
