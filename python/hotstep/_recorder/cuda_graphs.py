"""Remembers what each CUDA graph captured, so that its replays count as that (binding/recorder/graphs.h)."""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

import torch

from .. import _engine
from .by_identity import ByIdentity
from .gpu_reads import leak


class _Contents(NamedTuple):
    spans: bytes = b""  # Only the engine reads these.
    loss: torch.Tensor | None = None  # The memory that each replay writes its loss to.
    optimizer: weakref.ref[Any] | None = None


class CudaGraphs:
    def __init__(self) -> None:
        self._contents: ByIdentity[_Contents] = ByIdentity()

    def end_capture(self, graph: object) -> None:
        spans, loss, optimizer = _engine.end_capture()
        self._contents[graph] = _Contents(
            spans,
            None if loss is None else loss.data,  # Without its autograd graph.
            None if optimizer is None else weakref.ref(optimizer),
        )

    def forget(self, graph: object) -> None:
        """The graph is being reset, and its memory must be free to go."""
        self._contents.discard(graph)

    def abandon(self) -> None:
        """In a forked child: leak the losses, since some allocators call CUDA to free a tensor."""
        if self._contents:
            leak(self._contents.values())

    def describe(self, graph: object) -> tuple[bytes, torch.Tensor | None, object]:
        spans, loss, optimizer = self._contents.get(graph) or _Contents()
        return spans, loss, optimizer() if optimizer else None
