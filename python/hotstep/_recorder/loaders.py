"""Numbers the job's DataLoaders, logs their settings, and tells the engine the loader of each fetch."""

from __future__ import annotations

import weakref
from typing import Any

from torch.utils.data import IterableDataset

from .. import _engine
from .._torch import compat
from .user_code import UserCode

SpanInfo = tuple[int, int, int]  # What a hook's `before` returns: the loader's number, its batch size, flags.


class Loaders:
    def __init__(self, user_code: UserCode) -> None:
        self._user_code = user_code
        self._count = 0
        self._spans: dict[int, SpanInfo] = {}  # By the id of a loader or of its iterator, while that lives.
        self.latest_batch_size = 0  # Of the loader that was last fetched from; 0 if unknown.
        self.latest_iterated = 0  # The number of the loader that iter() was last called on.

    def _remember(self, owner: object, span: SpanInfo) -> SpanInfo:
        if id(owner) not in self._spans:
            finalizer = weakref.finalize(owner, self._spans.pop, id(owner), None)
            finalizer.atexit = False
        self._spans[id(owner)] = span
        return span

    def _register(
        self,
        owner: object,
        dataset: object,
        sampler: object,
        workers: int,
        just_created: bool = False,
        flags: int = 0,
    ) -> SpanInfo:
        """Number and log a loader. `owner` is the loader, or its iterator if the loader was never seen."""
        self._count += 1
        batch_size = getattr(sampler, "batch_size", 0)
        if not isinstance(batch_size, int):
            batch_size = 0
        if isinstance(dataset, IterableDataset):
            flags |= _engine.LOADER_STREAM
        if not getattr(owner, "persistent_workers", True):
            flags |= _engine.LOADER_RESTARTS
        if getattr(owner, "pin_memory", False):
            flags |= _engine.LOADER_PINS
        _engine.log_loader(self._count, batch_size, workers, flags, just_created)
        return self._remember(owner, (self._count, batch_size, 0))

    def on_created(self, loader: Any, by_library: bool) -> None:
        flags = _engine.LOADER_BY_LIBRARY if by_library else 0
        self._register(
            loader, loader.dataset, loader.batch_sampler, loader.num_workers, just_created=True, flags=flags
        )
        self._user_code.log_loader_call()

    def before_iter(self, loader: Any) -> SpanInfo:
        # A worker that is forked during a window would record its allocations for the rest of its life.
        if loader.num_workers and compat.LOADER_ITERATOR.get_from(loader) is None:
            _engine.set_window_aside()
        span = self._spans.get(id(loader))
        if span is None:
            span = self._register(loader, loader.dataset, loader.batch_sampler, loader.num_workers)
        number, batch_size, _ = span
        self.latest_iterated = number
        return number, batch_size, _engine.SPAN_OPENING

    def after_iter(self, loader: Any, iterator: object) -> None:
        _engine.resume_window()
        if id(loader) in self._spans and hasattr(iterator, "__weakref__"):
            self._remember(iterator, self._spans[id(loader)])

    def before_next(self, iterator: Any) -> SpanInfo:
        span = self._spans.get(id(iterator))
        if span is None:  # The iterator is older than the recording.
            span = self._register(
                iterator,
                compat.ITERATOR_DATASET.get_from(iterator),
                compat.ITERATOR_SAMPLER.get_from(iterator),
                compat.ITERATOR_WORKERS.get_from(iterator, 0),
            )
        self.latest_batch_size = span[1]
        return span
