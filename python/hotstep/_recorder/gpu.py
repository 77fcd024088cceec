"""Finds the job's GPUs, reads their state, waits for them where hotstep must, and emits NVTX ranges."""

from __future__ import annotations

import os
from time import monotonic, sleep

import torch

from .. import _engine
from .gpu_reads import GpuReads

_NSIGHT_VARIABLES = (
    "NSYS_PROFILING_SESSION_ID",
    "NV_NSIGHT_INJECTION_PORT_BASE",
    "NV_NSIGHT_INJECTION_TRANSPORT_TYPE",
)
_MAX_SECONDS_FOR_ONE_MARK = 5
_POLL_SECONDS = 0.001
_PHASE_NAMES = {
    _engine.SPAN_FETCH: "data_fetch",
    _engine.SPAN_FORWARD: "forward",
    _engine.SPAN_BACKWARD: "backward",
    _engine.SPAN_OPTIMIZER: "optimizer",
    _engine.SPAN_ZERO_GRAD: "optimizer",
    _engine.SPAN_REPLAY: "graph_replay",
}


def is_under_nsight() -> bool:
    return any(name in os.environ for name in _NSIGHT_VARIABLES)


def _allocator_counters(device: int) -> list[int]:
    """The caching allocator's counters, in the order of the log's gauges. All are -1 if it keeps none."""
    try:
        stats = torch.cuda.memory_stats_as_nested_dict(device)
        allocated, reserved = stats["allocated_bytes"]["all"], stats["reserved_bytes"]["all"]
        return [
            allocated["current"],
            reserved["current"],
            allocated["peak"],
            stats["num_alloc_retries"],
            stats["num_ooms"],
        ]
    except (RuntimeError, KeyError):  # A pluggable allocator.
        return [-1] * 5


def _devices_in_use() -> list[int]:
    """The devices that hold tensors, the fullest first.

    The current device is only a fallback: a script may use another, and a query would create a CUDA context.
    """
    if not torch.cuda.is_initialized():
        return []
    usage = {device: _allocator_counters(device)[0] for device in range(torch.cuda.device_count())}
    if -1 in usage.values():
        return [torch.cuda.current_device()]
    return sorted((device for device in usage if usage[device]), key=lambda device: -usage[device])


def wait_for_queued_work() -> None:
    """Wait until the job's GPUs are done, unless a CUDA graph is being captured.

    With several ranks, only the current streams are waited for. Another stream may hold a receive that cannot
    finish before this rank goes on.
    """
    if not torch.cuda.is_initialized() or torch.cuda.is_current_stream_capturing():
        return
    has_peers = torch.distributed.is_available() and torch.distributed.is_initialized()
    for device in _devices_in_use():
        if has_peers:
            torch.cuda.current_stream(device).synchronize()
        else:
            torch.cuda.synchronize(device)


def wait_for_last_marks() -> None:
    """Sleep until the GPU has passed the CUDA timer's marks, or has passed none for some seconds."""
    pending, deadline = 0, 0.0
    while still_pending := _engine.poll_gpu():
        if still_pending != pending:
            pending, deadline = still_pending, monotonic() + _MAX_SECONDS_FOR_ONE_MARK
        elif monotonic() > deadline:
            return
        sleep(_POLL_SECONDS)


def profiling_may_crash() -> bool:
    """Under CUDA 11, CUPTI crashes or hangs on a graph that was captured before CUPTI started."""
    if not (torch.version.cuda or "").startswith(("10.", "11.")):
        return False
    return any(any(segment.get("segment_pool_id", ())) for segment in torch.cuda.memory_snapshot())


class JobGpu:
    """The GPU that held the most tensor memory when the job was first seen to use any."""

    def __init__(self, reads: GpuReads) -> None:
        self._reads = reads
        self._device: int | None = None

    def read(self) -> tuple[int, ...] | None:
        """The device and its allocator's counters; None until the job uses a GPU."""
        if self._device is None:
            if not (devices := _devices_in_use()):
                return None
            self._device = devices[0]
            properties = torch.cuda.get_device_properties(self._device)
            uuid = f"GPU-{properties.uuid}" if hasattr(properties, "uuid") else ""  # From torch 2.5 on.
            _engine.log_metadata(_engine.META_JOB_GPU, properties.total_memory, uuid.encode())
        *sizes, retries, ooms = _allocator_counters(self._device)
        own_failures = int(self._reads.found_gpu_full)
        return self._device, *sizes, retries - own_failures, ooms - own_failures

    def find_stream(self) -> int:
        return int(torch.cuda.current_stream(self._device).cuda_stream)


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
