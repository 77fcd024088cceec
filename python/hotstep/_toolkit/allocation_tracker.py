"""Follows the memory of tensors on one device, as operators make them and as they are freed."""

from __future__ import annotations

import contextlib
import gc
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .. import _engine
from .inputs import tensors_in

_PLAIN = (torch.Tensor, torch.nn.Parameter)
_NEWEST_TENSORS = 64
_FEW_OBJECTS = 5000
# Before that, a storage's Python object is made anew for each who asks, and a weak reference to it crashes.
_STORAGES_LAST = torch.__version__ >= "2.2"


@dataclass(eq=False)
class Region:
    """Bytes, and counts of tensors. `before` and `peak` are levels of the ledger."""

    before: int
    peak: int
    allocated: int = 0
    freed: int = 0
    created: int = 0
    deleted: int = 0


def live_tensors(generation: int | None = None) -> list[torch.Tensor]:
    """Those that Python holds, without a collection."""
    return _engine.instances(
        gc.get_objects() if generation is None else gc.get_objects(generation), torch.Tensor
    )


class _Block(weakref.ref[Any]):
    __slots__ = ("is_counted", "key", "size")
    is_counted: bool
    key: int
    size: int


class Ledger(TorchDispatchMode):  # type: ignore[misc]
    """Its level is the bytes of the tensors that were made in its regions and still live. An older tensor
    counts only in the regions that see it freed."""

    supports_higher_order_operators = True

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.level = self.highest = 0
        self._device = device
        self._blocks: dict[int, _Block] = {}
        self._regions: list[Region] = []
        with self:  # torch imports its compiler, for seconds, at a mode's first operator.
            torch.empty(0, device="meta")

    def know(self, tensors: Iterable[torch.Tensor], are_new: bool = False) -> None:
        for tensor in tensors:
            if (
                type(tensor) not in _PLAIN
                or tensor.device != self._device
                or not torch._C._has_storage(tensor)
            ):
                continue
            storage = tensor.untyped_storage()
            block, size = self._blocks.get(storage._cdata), storage.nbytes()
            if block is not None and block.size == size:
                continue
            if block is not None:  # It was resized, as `out=` does.
                self._drop(block)
            if size:
                block = self._blocks[storage._cdata] = _Block(
                    storage if _STORAGES_LAST else tensor, self._drop
                )
                block.key, block.size, block.is_counted = storage._cdata, size, are_new
                if are_new:
                    self._add(size)

    def _add(self, size: int) -> None:
        self.level += size
        self.highest = max(self.highest, self.level)
        for region in self._regions:
            region.allocated += size
            region.created += 1
            region.peak = max(region.peak, region.before + region.allocated - region.freed)

    def _drop(self, block: Any) -> None:
        del self._blocks[block.key]  # A block that is dropped early is freed, and so never calls back.
        self.level -= block.size * block.is_counted
        for region in self._regions:
            region.freed += block.size
            region.deleted += 1
            if not block.is_counted:
                region.before += block.size
                region.peak += block.size

    def __torch_dispatch__(self, operator: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        # torch.tensor() makes its tensor first, and only then shows it to a mode.
        self.know(tensors_in((args, kwargs)), operator is torch.ops.aten.lift_fresh.default)
        result = operator(*args, **kwargs or {})
        self.know(tensors_in(result), True)
        return result

    @contextlib.contextmanager
    def region(self) -> Iterator[Region]:
        # The collector's young lists are short, and hold what the lines before have made.
        if gc.get_count()[0] < _FEW_OBJECTS:
            self.know((live_tensors(1) + live_tensors(0))[-_NEWEST_TENSORS:])
        region = Region(self.level, self.level)
        with contextlib.nullcontext() if self._regions else self:
            self._regions.append(region)
            try:
                yield region
            finally:
                self._regions.remove(region)
