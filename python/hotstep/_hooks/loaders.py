"""What the log says about each DataLoader."""

from __future__ import annotations

import weakref
from typing import Any

from .. import _engine
from .source import Source

Span = tuple[int, int, int]


def _batch_size(loader: Any) -> int:
    size = loader.batch_size or getattr(loader.batch_sampler, "batch_size", 0)
    return size if isinstance(size, int) else 0


class Loaders:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._count = 0
        self._spans: dict[int, Span] = {}  # By the id of a loader or of its iterator.
        self.latest_batch = 0

    def _remember(self, subject: object, span: Span) -> Span:
        if id(subject) not in self._spans:
            weakref.finalize(subject, self._spans.pop, id(subject), None).atexit = False
        self._spans[id(subject)] = span
        return span

    def _register(self, loader: Any, made_here: bool) -> Span:
        self._count += 1
        _engine.note_loader(self._count, _batch_size(loader), loader.num_workers, made_here)
        return self._remember(loader, (self._count, _batch_size(loader), 0))

    def made(self, loader: Any) -> None:
        self._register(loader, made_here=True)
        self._source.note_loader_call()

    def opening(self, loader: Any) -> Span:
        if loader.num_workers:
            _engine.close_window(False)  # Better a short window than workers that inherit it.
        number, batch, _ = self._spans.get(id(loader)) or self._register(loader, made_here=False)
        return number, batch, _engine.SPAN_OPENING

    def opened(self, loader: Any, iterator: object) -> None:
        if id(loader) in self._spans and hasattr(iterator, "__weakref__"):
            self._remember(iterator, self._spans[id(loader)])

    def fetching(self, iterator: Any) -> Span:
        span = self._spans.get(id(iterator))
        if span is None:  # It was made before the recording began.
            self._count += 1
            size = getattr(iterator._index_sampler, "batch_size", 0)
            span = self._remember(iterator, (self._count, size if isinstance(size, int) else 0, 0))
            _engine.note_loader(span[0], span[1], iterator._num_workers, False)
        self.latest_batch = span[1]
        return span
