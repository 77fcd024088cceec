"""Counts the bytes of tensors on one device as operators allocate them and as they are freed.

A dispatch mode sees every operator's inputs and outputs, and a weak reference to each storage reports when
the storage is freed. Scratch memory inside an operator is not seen.
"""

from __future__ import annotations

import contextlib
import gc
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from .. import _engine
from .._torch import compat
from .inputs import tensors_in

_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
_MAX_RECENT_TENSORS = 64
_MAX_YOUNG_OBJECTS = 5000
# Before torch 2.2, each request for a storage makes a new Python object, and a weak reference to that object
# crashes. There the tensor is watched instead.
_CAN_WATCH_STORAGES = torch.__version__ >= "2.2"
# Without dispatch modes the tracker still works as a context manager, but sees no operators.
_DispatchMode: Any = compat.DISPATCH_MODE.peek(contextlib.nullcontext)


@dataclass(eq=False)
class Region:
    """What happened to tensor memory during one `AllocationTracker.region()` block.

    When a tensor that the tracker did not see allocated is freed, its size is added to `start_bytes` and
    `peak_bytes`, since the tensor must have been alive from the start of the region.
    """

    start_bytes: int
    peak_bytes: int
    allocated_bytes: int = 0
    freed_bytes: int = 0
    tensors_created: int = 0
    tensors_deleted: int = 0


def live_tensors(generation: int | None = None) -> list[torch.Tensor]:
    """The tensors in one generation of the garbage collector, or in all. Runs no collection."""
    return _engine.instances(
        gc.get_objects() if generation is None else gc.get_objects(generation), torch.Tensor
    )


def _recent_tensors() -> list[torch.Tensor]:
    """The newest tensors, from the collector's two young generations, or none if the search would be slow."""
    if gc.get_count()[0] >= _MAX_YOUNG_OBJECTS:
        return []
    return (live_tensors(1) + live_tensors(0))[-_MAX_RECENT_TENSORS:]


class _Allocation(weakref.ref[Any]):
    """A weak reference to a storage, with what the tracker needs to know once the storage is gone."""

    __slots__ = ("is_counted", "key", "size_bytes")
    is_counted: bool  # It was allocated inside a region, so it is part of `live_bytes`.
    key: int  # The address of the C++ storage object.
    size_bytes: int


class AllocationTracker(_DispatchMode):  # type: ignore[misc]
    """Tracks tensor memory on `device` while a `region()` is open.

    `live_bytes` is the size of the tensors that were allocated inside regions and are still alive, and
    `max_live_bytes` is its high-water mark. An older tensor counts only in the regions that see it freed.
    """

    supports_higher_order_operators = True

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.live_bytes = 0
        self.max_live_bytes = 0
        self._device = device
        self._allocations: dict[int, _Allocation] = {}
        self._open_regions: list[Region] = []
        self._has_storage = compat.HAS_STORAGE.get(lambda tensor: False)
        if _DispatchMode is contextlib.nullcontext:
            compat.DISPATCH_MODE.report_missing()
        # At a dispatch mode's first operator torch imports its compiler, which takes seconds. Pay for that
        # here, outside any timed region.
        with self:
            torch.empty(0, device="meta")

    def track(self, tensors: Iterable[torch.Tensor], are_new: bool = False) -> None:
        """Watch the storages of `tensors`. If `are_new`, each unknown storage counts as an allocation."""
        for tensor in tensors:
            if (
                type(tensor) not in _PLAIN_TYPES
                or tensor.device != self._device
                or not self._has_storage(tensor)
            ):
                continue
            storage = tensor.untyped_storage()
            key = compat.STORAGE_ADDRESS.get_from(storage)
            if key is None:
                continue
            size_bytes = storage.nbytes()
            allocation = self._allocations.get(key)
            if allocation is not None:
                if allocation.size_bytes == size_bytes:
                    continue
                self._count_free(allocation)  # The storage was resized, as `out=` does.
            if not size_bytes:
                continue
            allocation = _Allocation(storage if _CAN_WATCH_STORAGES else tensor, self._count_free)
            allocation.key = key
            allocation.size_bytes = size_bytes
            allocation.is_counted = are_new
            self._allocations[key] = allocation
            if are_new:
                self._count_allocation(size_bytes)

    def _count_allocation(self, size_bytes: int) -> None:
        self.live_bytes += size_bytes
        self.max_live_bytes = max(self.max_live_bytes, self.live_bytes)
        for region in self._open_regions:
            region.allocated_bytes += size_bytes
            region.tensors_created += 1
            current_bytes = region.start_bytes + region.allocated_bytes - region.freed_bytes
            region.peak_bytes = max(region.peak_bytes, current_bytes)

    def _count_free(self, allocation: Any) -> None:
        # After a resize, this deletion destroys the weak reference, so that its callback never runs.
        del self._allocations[allocation.key]
        if allocation.is_counted:
            self.live_bytes -= allocation.size_bytes
        for region in self._open_regions:
            region.freed_bytes += allocation.size_bytes
            region.tensors_deleted += 1
            if not allocation.is_counted:
                region.start_bytes += allocation.size_bytes
                region.peak_bytes += allocation.size_bytes

    def __torch_dispatch__(self, operator: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        # torch.tensor() allocates first, and then shows the tensor to dispatch modes as lift_fresh's input.
        inputs_are_new = operator is torch.ops.aten.lift_fresh.default
        self.track(tensors_in((args, kwargs)), inputs_are_new)
        result = operator(*args, **(kwargs or {}))
        self.track(tensors_in(result), are_new=True)
        return result

    @contextlib.contextmanager
    def region(self) -> Iterator[Region]:
        """Count what the block allocates and frees. Regions may nest."""
        self.track(_recent_tensors())  # The block may free what the lines just before it allocated.
        region = Region(start_bytes=self.live_bytes, peak_bytes=self.live_bytes)
        # Only the outermost region enters the dispatch mode.
        with contextlib.nullcontext() if self._open_regions else self:
            self._open_regions.append(region)
            try:
                yield region
            finally:
                self._open_regions.remove(region)
