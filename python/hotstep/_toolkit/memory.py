"""GPUMemoryProfiler and TensorTracker: the memory that blocks of code use.

On a CUDA device the numbers come from torch's allocator. On any other they come from an AllocationTracker.
"""

from __future__ import annotations

import contextlib
import dataclasses
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .. import _engine
from .allocation_tracker import AllocationTracker, Region, live_tensors
from .torch_utils import resolve_device, synchronize
from .utils import validate_positive_float, validate_positive_integer

_MAX_STACK_FRAMES = 5


@dataclasses.dataclass
class MemorySnapshot:
    """Memory use at one moment, in bytes. `cpu_memory` is this process's resident set size."""

    timestamp: float
    allocated_memory: int
    reserved_memory: int
    max_memory_allocated: int
    max_memory_reserved: int
    active_memory: int
    inactive_memory: int
    cpu_memory: int
    device_id: int = 0
    operation: str | None = None
    stack_trace: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


@dataclasses.dataclass
class ProfileResult:
    """The measurements of one block, in seconds and bytes. Allocated and freed bytes are gross, not net."""

    function_name: str
    execution_time: float
    memory_before: MemorySnapshot
    memory_after: MemorySnapshot
    memory_peak: MemorySnapshot
    memory_allocated: int
    memory_freed: int
    tensors_created: int
    tensors_deleted: int
    call_count: int = 1

    def memory_diff(self) -> int:
        """The net change in allocated bytes."""
        return self.memory_after.allocated_memory - self.memory_before.allocated_memory

    def peak_memory_usage(self) -> int:
        """The highest number of allocated bytes during the block."""
        return self.memory_peak.allocated_memory

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {
            "memory_diff": self.memory_diff(),
            "peak_memory_usage": self.peak_memory_usage(),
        }


class TensorTracker:
    """Counts live tensors."""

    def count_tensors(self) -> int:
        """Count the tensors that Python holds, on any device. Walks the whole heap; runs no collection."""
        return len(live_tensors())


def _user_stack() -> str:
    """The innermost frames of the current stack, without the frames of this module and of contextlib."""
    own_files = (__file__, contextlib.__file__)
    frames = [frame for frame in traceback.extract_stack() if frame.filename not in own_files]
    return "".join(traceback.format_list(frames[-_MAX_STACK_FRAMES:]))


def _with_allocated(snapshot: MemorySnapshot, allocated_bytes: int, operation: str) -> MemorySnapshot:
    """A copy of `snapshot` with this many bytes allocated, and its other sizes raised to be consistent."""
    reserved = max(snapshot.reserved_memory, allocated_bytes)
    return dataclasses.replace(
        snapshot,
        operation=operation,
        allocated_memory=allocated_bytes,
        active_memory=allocated_bytes,
        reserved_memory=reserved,
        max_memory_allocated=max(snapshot.max_memory_allocated, allocated_bytes),
        max_memory_reserved=max(snapshot.max_memory_reserved, reserved),
    )


class GPUMemoryProfiler:
    """Measures the memory and time of blocks of code. `device` defaults to the current GPU, else the CPU."""

    def __init__(
        self,
        device: str | int | torch.device | None = None,
        track_tensors: bool = True,
        track_cpu_memory: bool = True,
        collect_stack_traces: bool = False,
        max_snapshots: int = 10_000,
    ) -> None:
        validate_positive_integer(max_snapshots, "max_snapshots")
        if device is None:
            device = "cuda" if torch.cuda.is_available() else "cpu"
        self.device = resolve_device(f"cuda:{device}" if isinstance(device, int) else device)
        self.track_tensors = track_tensors
        self.track_cpu_memory = track_cpu_memory
        self.collect_stack_traces = collect_stack_traces
        self.max_snapshots = max_snapshots
        self.results: list[ProfileResult] = []
        self.snapshots: list[MemorySnapshot] = []
        self._is_cuda = self.device.type == "cuda"
        self._tracker = AllocationTracker(self.device)
        self._tracker.track(live_tensors())
        self._monitor: tuple[threading.Thread, threading.Event] | None = None  # The event stops the thread.
        self._baseline_bytes = self._snapshot("baseline")[0].allocated_memory

    def _snapshot(self, operation: str) -> tuple[MemorySnapshot, dict[str, int]]:
        """Return a snapshot, and the CUDA allocator's running totals or {}. Does not wait for the GPU."""
        totals: dict[str, int] = {}
        if self._is_cuda:
            stats = torch.cuda.memory_stats_as_nested_dict(self.device)
            totals = stats["allocated_bytes"]["all"]
            reserved = stats["reserved_bytes"]["all"]
            sizes = {
                "allocated_memory": totals["current"],
                "reserved_memory": reserved["current"],
                "max_memory_allocated": totals["peak"],
                "max_memory_reserved": reserved["peak"],
                "active_memory": stats["active_bytes"]["all"]["current"],
                "inactive_memory": stats["inactive_split_bytes"]["all"]["current"],
            }
        else:
            live_bytes, max_live_bytes = self._tracker.live_bytes, self._tracker.max_live_bytes
            sizes = {
                "allocated_memory": live_bytes,
                "reserved_memory": live_bytes,
                "max_memory_allocated": max_live_bytes,
                "max_memory_reserved": max_live_bytes,
                "active_memory": live_bytes,
                "inactive_memory": 0,
            }
        stack = _user_stack() if self.collect_stack_traces and operation != "monitor" else None
        resident_bytes = _engine.resident_bytes() if self.track_cpu_memory else 0
        snapshot = MemorySnapshot(
            timestamp=time.time(),
            **sizes,
            cpu_memory=resident_bytes,
            device_id=self.device.index or 0,
            operation=operation,
            stack_trace=stack,
        )
        return snapshot, totals

    @contextlib.contextmanager
    def profile_context(self, name: str = "context") -> Iterator[ProfileResult]:
        """Measure a block. The result is filled in when it ends, even by an exception. Blocks may nest."""
        synchronize(self.device)
        before, totals_before = self._snapshot(f"before_{name}")
        result = ProfileResult(name, 0.0, before, before, before, 0, 0, 0, 0)
        needs_tracker = self.track_tensors or not self._is_cuda
        with self._tracker.region() if needs_tracker else contextlib.nullcontext(Region(0, 0)) as region:
            start = time.perf_counter()
            try:
                yield result
            finally:
                synchronize(self.device)
                result.execution_time = time.perf_counter() - start
                self._finish_result(result, region, totals_before)

    def _finish_result(self, result: ProfileResult, region: Region, totals_before: dict[str, int]) -> None:
        """Fill in the memory fields of `result` at the end of its block, and add it to `results`."""
        name = result.function_name
        after, totals = self._snapshot(f"after_{name}")
        before = result.memory_before
        result.memory_after = after
        if self._is_cuda:
            result.memory_allocated = totals["allocated"] - totals_before["allocated"]
            result.memory_freed = totals["freed"] - totals_before["freed"]
            tracked_peak_bytes = before.allocated_memory + region.peak_bytes - region.start_bytes
            peak_bytes = max(tracked_peak_bytes, after.allocated_memory)
            # The user may rely on the allocator's peak counter, so it is never reset. It therefore shows
            # this block's peak only if the block raised it.
            if after.max_memory_allocated > before.max_memory_allocated:
                peak_bytes = max(peak_bytes, after.max_memory_allocated)
        else:
            result.memory_allocated = region.allocated_bytes
            result.memory_freed = region.freed_bytes
            result.memory_before = _with_allocated(before, region.start_bytes, f"before_{name}")
            peak_bytes = region.peak_bytes
        result.memory_peak = _with_allocated(after, peak_bytes, f"peak_{name}")
        if self.track_tensors:
            result.tensors_created = region.tensors_created
            result.tensors_deleted = region.tensors_deleted
        self.results.append(result)

    def profile_function(self, func: Callable[..., Any], /, *args: Any, **kwargs: Any) -> ProfileResult:
        """Measure one call. The function's return value is kept alive until the measurement ends."""
        with self.profile_context(getattr(func, "__name__", None) or repr(func)) as result:
            _returned = func(*args, **kwargs)
        return result

    def start_monitoring(self, interval: float = 0.1) -> None:
        """Add to `snapshots` from a thread every `interval` seconds, keeping the last `max_snapshots`."""
        validate_positive_float(interval, "interval")
        if self._monitor is None:
            stop = threading.Event()
            thread = threading.Thread(target=self._monitor_loop, args=(interval, stop), daemon=True)
            self._monitor = (thread, stop)
            thread.start()

    def _monitor_loop(self, interval: float, stop: threading.Event) -> None:
        while True:
            self.snapshots.append(self._snapshot("monitor")[0])
            del self.snapshots[: -self.max_snapshots]
            if stop.wait(interval):
                return

    def stop_monitoring(self) -> None:
        """Stop the monitoring thread, if there is one, and wait for it to end."""
        if self._monitor is not None:
            thread, stop = self._monitor
            self._monitor = None
            stop.set()
            thread.join()

    @property
    def function_stats(self) -> dict[str, list[ProfileResult]]:
        """The results, grouped by the name of their block or function."""
        by_name: dict[str, list[ProfileResult]] = {}
        for result in self.results:
            by_name.setdefault(result.function_name, []).append(result)
        return by_name

    def get_summary(self) -> dict[str, Any]:
        """Return totals over all results, and a summary for each name."""
        functions = {name: _summarize(results) for name, results in self.function_stats.items()}
        allocated = sum(each.memory_allocated for each in self.results)
        freed = sum(each.memory_freed for each in self.results)
        current_bytes = self._snapshot("current")[0].allocated_memory
        return {
            "device": str(self.device),
            "total_functions_profiled": len(functions),
            "total_function_calls": len(self.results),
            "total_execution_time": sum(each.execution_time for each in self.results),
            "total_memory_allocated": allocated,
            "total_memory_freed": freed,
            "net_memory_change": allocated - freed,
            "peak_memory_usage": max((each["peak_memory"] for each in functions.values()), default=0),
            "current_memory_usage": current_bytes,
            "baseline_memory_usage": self._baseline_bytes,
            "memory_change_from_baseline": current_bytes - self._baseline_bytes,
            "function_summaries": functions,
            "monitoring_active": self._monitor is not None,
            "snapshots_collected": len(self.snapshots),
        }

    def clear_results(self) -> None:
        """Discard the results and the snapshots, and take a new baseline."""
        self.results.clear()
        self.snapshots.clear()
        self._baseline_bytes = self._snapshot("baseline")[0].allocated_memory

    def __enter__(self) -> GPUMemoryProfiler:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop_monitoring()


def _summarize(results: list[ProfileResult]) -> dict[str, Any]:
    seconds = sum(each.execution_time for each in results)
    allocated = sum(each.memory_allocated for each in results)
    return {
        "call_count": len(results),
        "total_time": seconds,
        "avg_time": seconds / len(results),
        "total_memory_allocated": allocated,
        "avg_memory_allocated": allocated / len(results),
        "peak_memory": max(each.peak_memory_usage() for each in results),
    }
