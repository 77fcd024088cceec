"""The memory that regions of code use, on a GPU or in tensors on the CPU."""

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
from .allocation_tracker import Ledger, Region, live_tensors
from .restore_state import existing_device
from .utils import validate_positive_float, validate_positive_integer


@dataclasses.dataclass
class MemorySnapshot:
    """Sizes are bytes. `cpu_memory` is this process's resident size."""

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
    """The time is in seconds. Allocated and freed are gross."""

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
        return self.memory_after.allocated_memory - self.memory_before.allocated_memory

    def peak_memory_usage(self) -> int:
        return self.memory_peak.allocated_memory

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {
            "memory_diff": self.memory_diff(),
            "peak_memory_usage": self.peak_memory_usage(),
        }


class TensorTracker:
    def count_tensors(self) -> int:
        """The tensors that Python holds, on any device. It walks the whole heap, but collects nothing."""
        return len(live_tensors())


def wait_for(device: torch.device) -> None:
    if device.type != "cpu" and hasattr(backend := getattr(torch, device.type, None), "synchronize"):
        backend.synchronize(*[device] * (device.type != "mps"))  # type: ignore[union-attr]


def _at_level(snapshot: MemorySnapshot, level: int, operation: str) -> MemorySnapshot:
    reserved = max(snapshot.reserved_memory, level)
    return dataclasses.replace(
        snapshot,
        operation=operation,
        allocated_memory=level,
        active_memory=level,
        reserved_memory=reserved,
        max_memory_allocated=max(snapshot.max_memory_allocated, level),
        max_memory_reserved=max(snapshot.max_memory_reserved, reserved),
    )


class GPUMemoryProfiler:
    """Without a device, it takes the current GPU if there is one, and else the CPU."""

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
        self.device = existing_device(f"cuda:{device}" if isinstance(device, int) else device)
        self.track_tensors, self.track_cpu_memory = track_tensors, track_cpu_memory
        self.collect_stack_traces, self.max_snapshots = collect_stack_traces, max_snapshots
        self.results: list[ProfileResult] = []
        self.snapshots: list[MemorySnapshot] = []
        self._is_cuda = self.device.type == "cuda"
        self._ledger = Ledger(self.device)
        self._ledger.know(live_tensors())
        self._monitor: tuple[threading.Thread, threading.Event] | None = None
        self._baseline = self._snapshot("baseline")[0].allocated_memory

    def _snapshot(self, operation: str) -> tuple[MemorySnapshot, dict[str, int]]:
        """With the allocator's running totals, if it keeps any. It does not wait for the GPU."""
        totals: dict[str, int] = {}
        level, highest = self._ledger.level, self._ledger.highest
        sizes = level, level, highest, highest, level, 0
        if self._is_cuda:
            stats = torch.cuda.memory_stats_as_nested_dict(self.device)
            totals, reserved, active, inactive = (
                stats[f"{kind}_bytes"]["all"]
                for kind in ("allocated", "reserved", "active", "inactive_split")
            )
            sizes = (
                totals["current"],
                reserved["current"],
                totals["peak"],
                reserved["peak"],
                active["current"],
                inactive["current"],
            )
        stack = None
        if self.collect_stack_traces and operation != "monitor":
            stack = "".join(
                traceback.format_list(
                    [
                        frame
                        for frame in traceback.extract_stack()
                        if frame.filename not in (__file__, contextlib.__file__)
                    ][-5:]
                )
            )
        resident = _engine.resident_bytes() if self.track_cpu_memory else 0
        return MemorySnapshot(time.time(), *sizes, resident, self.device.index or 0, operation, stack), totals

    @contextlib.contextmanager
    def profile_context(self, name: str = "context") -> Iterator[ProfileResult]:
        """The result is complete when the block ends, even by an exception. Blocks may nest."""
        wait_for(self.device)
        before, totals_before = self._snapshot(f"before_{name}")
        result = ProfileResult(name, 0.0, before, before, before, 0, 0, 0, 0)
        follows = self.track_tensors or not self._is_cuda
        with self._ledger.region() if follows else contextlib.nullcontext(Region(0, 0)) as region:
            start = time.perf_counter()
            try:
                yield result
            finally:
                wait_for(self.device)
                result.execution_time = time.perf_counter() - start
                self._conclude(result, region, totals_before)

    def _conclude(self, result: ProfileResult, region: Region, totals_before: dict[str, int]) -> None:
        after, totals = self._snapshot(f"after_{result.function_name}")
        before = result.memory_before
        result.memory_after = after
        if self._is_cuda:
            result.memory_allocated, result.memory_freed = (
                totals[key] - totals_before[key] for key in ("allocated", "freed")
            )
            # The allocator's own peak is the user's, so it is not reset; it tells only if it has risen.
            has_risen = after.max_memory_allocated > before.max_memory_allocated
            peak = max(
                before.allocated_memory + region.peak - region.before,
                after.allocated_memory,
                after.max_memory_allocated * has_risen,
            )
        else:
            result.memory_allocated, result.memory_freed, peak = region.allocated, region.freed, region.peak
            result.memory_before = _at_level(before, region.before, f"before_{result.function_name}")
        result.memory_peak = _at_level(after, peak, f"peak_{result.function_name}")
        if self.track_tensors:
            result.tensors_created, result.tensors_deleted = region.created, region.deleted
        self.results.append(result)

    def profile_function(self, func: Callable[..., Any], /, *args: Any, **kwargs: Any) -> ProfileResult:
        """What the function returns still counts as allocated."""
        with self.profile_context(getattr(func, "__name__", None) or repr(func)) as result:
            _returned = func(*args, **kwargs)
        return result

    def start_monitoring(self, interval: float = 0.1) -> None:
        """Add to `snapshots` from a thread, and keep the latest `max_snapshots`."""
        validate_positive_float(interval, "interval")
        if self._monitor is None:
            stop = threading.Event()
            self._monitor = (
                threading.Thread(target=self._keep_looking, args=(interval, stop), daemon=True),
                stop,
            )
            self._monitor[0].start()

    def _keep_looking(self, interval: float, stop: threading.Event) -> None:
        while True:
            self.snapshots.append(self._snapshot("monitor")[0])
            del self.snapshots[: -self.max_snapshots]
            if stop.wait(interval):
                return

    def stop_monitoring(self) -> None:
        if self._monitor is not None:
            (thread, stop), self._monitor = self._monitor, None
            stop.set()
            thread.join()

    @property
    def function_stats(self) -> dict[str, list[ProfileResult]]:
        by_name: dict[str, list[ProfileResult]] = {}
        for result in self.results:
            by_name.setdefault(result.function_name, []).append(result)
        return by_name

    def get_summary(self) -> dict[str, Any]:
        functions = {name: _summarize(results) for name, results in self.function_stats.items()}
        allocated, freed = (
            sum(getattr(each, key) for each in self.results) for key in ("memory_allocated", "memory_freed")
        )
        now = self._snapshot("current")[0].allocated_memory
        return {
            "device": str(self.device),
            "total_functions_profiled": len(functions),
            "total_function_calls": len(self.results),
            "total_execution_time": sum(each.execution_time for each in self.results),
            "total_memory_allocated": allocated,
            "total_memory_freed": freed,
            "net_memory_change": allocated - freed,
            "peak_memory_usage": max((each["peak_memory"] for each in functions.values()), default=0),
            "current_memory_usage": now,
            "baseline_memory_usage": self._baseline,
            "memory_change_from_baseline": now - self._baseline,
            "function_summaries": functions,
            "monitoring_active": self._monitor is not None,
            "snapshots_collected": len(self.snapshots),
        }

    def clear_results(self) -> None:
        self.results.clear()
        self.snapshots.clear()
        self._baseline = self._snapshot("baseline")[0].allocated_memory

    def __enter__(self) -> GPUMemoryProfiler:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop_monitoring()


def _summarize(results: list[ProfileResult]) -> dict[str, Any]:
    seconds, allocated = (
        sum(each.execution_time for each in results),
        sum(each.memory_allocated for each in results),
    )
    return {
        "call_count": len(results),
        "total_time": seconds,
        "avg_time": seconds / len(results),
        "total_memory_allocated": allocated,
        "avg_memory_allocated": allocated / len(results),
        "peak_memory": max(each.peak_memory_usage() for each in results),
    }
