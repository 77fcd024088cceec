"""What the log says about each DataLoader."""

from __future__ import annotations

import weakref
from typing import Any

from torch.utils.data import IterableDataset

from .. import _engine
from .user_code import Source

Span = tuple[int, int, int]


class Loaders:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._count = 0
        self._spans: dict[int, Span] = {}  # By the id of a loader or of its iterator.
        self.latest_batch = 0
        self.latest_opened = 0

    def _remember(self, subject: object, span: Span) -> Span:
        if id(subject) not in self._spans:
            weakref.finalize(subject, self._spans.pop, id(subject), None).atexit = False
        self._spans[id(subject)] = span
        return span

    def _register(
        self,
        subject: object,
        dataset: object,
        sampler: object,
        workers: int,
        made_here: bool = False,
        flags: int = 0,
    ) -> Span:
        self._count += 1
        batch = getattr(sampler, "batch_size", 0)
        batch = batch if isinstance(batch, int) else 0
        flags |= _engine.LOADER_STREAM * isinstance(dataset, IterableDataset)
        flags |= _engine.LOADER_RESTARTS * (not getattr(subject, "persistent_workers", True))
        flags |= _engine.LOADER_PINS * bool(getattr(subject, "pin_memory", False))
        _engine.note_loader(self._count, batch, workers, flags, made_here)
        return self._remember(subject, (self._count, batch, 0))

    def made(self, loader: Any, by_library: bool) -> None:
        flags = _engine.LOADER_BY_LIBRARY * by_library
        self._register(
            loader, loader.dataset, loader.batch_sampler, loader.num_workers, made_here=True, flags=flags
        )
        self._source.note_loader_call()

    def opening(self, loader: Any) -> Span:
        # A worker forked during a window would log its allocations for the rest of its life.
        if loader.num_workers and loader._iterator is None:
            _engine.set_window_aside()
        number, batch, _ = self._spans.get(id(loader)) or self._register(
            loader, loader.dataset, loader.batch_sampler, loader.num_workers
        )
        self.latest_opened = number
        return number, batch, _engine.SPAN_OPENING

    def opened(self, loader: Any, iterator: object) -> None:
        _engine.resume_window()
        if id(loader) in self._spans and hasattr(iterator, "__weakref__"):
            self._remember(iterator, self._spans[id(loader)])

    def fetching(self, iterator: Any) -> Span:
        span = self._spans.get(id(iterator))
        if span is None:  # It was made before the recording began.
            span = self._register(iterator, iterator._dataset, iterator._index_sampler, iterator._num_workers)
        self.latest_batch = span[1]
        return span
