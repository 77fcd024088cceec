"""Numbers the job's DataLoaders, logs their settings, and tells the engine the loader of each fetch."""

from __future__ import annotations

from typing import Any, NamedTuple

from torch.utils.data import IterableDataset

from .. import _engine
from .._torch import compat
from .._torch.model_info import attributes
from .by_identity import ByIdentity
from .user_code import UserCode

SpanInfo = tuple[int, int, int]  # What a hook's `before` returns: the loader's number, its batch size, flags.


class _Settings(NamedTuple):
    dataset: object
    sampler: object  # The batch sampler.
    workers: int


def _settings_of(loader: object) -> _Settings:
    own = attributes(loader)
    return _Settings(own.get("dataset"), own.get("batch_sampler"), int(own.get("num_workers", 0)))


class Loaders:
    def __init__(self, user_code: UserCode) -> None:
        self._user_code = user_code
        self.count = 0
        self._spans: ByIdentity[SpanInfo] = ByIdentity()  # For each loader and each of its iterators.
        self.latest_batch_size = 0  # Of the loader that was last fetched from; 0 if unknown.
        self.latest_iterated = 0  # The number of the loader that iter() was last called on.

    def _register(
        self, owner: object, settings: _Settings, just_created: bool = False, flags: int = 0
    ) -> SpanInfo:
        """Number and log a loader. `owner` is the loader, or its iterator if the loader was never seen."""
        self.count += 1
        batch_size = attributes(settings.sampler).get("batch_size")
        if type(batch_size) is not int:
            batch_size = 0
        if IterableDataset in type(settings.dataset).__mro__:
            flags |= _engine.LOADER_STREAM
        if not attributes(owner).get("persistent_workers", True):
            flags |= _engine.LOADER_RESTARTS
        if attributes(owner).get("pin_memory"):
            flags |= _engine.LOADER_PINS
        span = self.count, batch_size, 0
        _engine.log_loader(self.count, batch_size, settings.workers, flags, just_created)
        self._spans[owner] = span
        return span

    def on_created(self, loader: object, by_library: bool) -> None:
        self._register(loader, _settings_of(loader), True, _engine.LOADER_BY_LIBRARY if by_library else 0)
        self._user_code.log_loader_call()

    def before_iter(self, loader: object) -> SpanInfo:
        settings = _settings_of(loader)
        # Its workers are about to be forked. after_iter() reopens the window, once for all of them.
        if settings.workers and compat.LOADER_ITERATOR.get_own(loader) is None:
            _engine.set_window_aside()
        number, batch_size, _ = self._spans.get(loader) or self._register(loader, settings)
        self.latest_iterated = number
        return number, batch_size, _engine.SPAN_OPENING

    def after_iter(self, loader: object, iterator: object) -> None:
        _engine.resume_window()
        span = self._spans.get(loader)
        if span and type(iterator).__weakrefoffset__:
            self._spans[iterator] = span

    def before_next(self, iterator: Any) -> SpanInfo:
        span = self._spans.get(iterator)
        if span is None:  # The iterator is older than the recording.
            dataset, sampler = (
                compat.ITERATOR_DATASET.get_own(iterator),
                compat.ITERATOR_SAMPLER.get_own(iterator),
            )
            span = self._register(
                iterator, _Settings(dataset, sampler, compat.ITERATOR_WORKERS.get_own(iterator, 0))
            )
        self.latest_batch_size = span[1]
        return span
