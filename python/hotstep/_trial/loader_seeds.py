"""Gives a DataLoader the same random numbers on both sides of a trial, however many workers it has.

Each pass and each batch is seeded by its position in the job, and leaves the script's own streams as they
were. So a patch that only changes where batches are made gives the very same batches, and any difference
that remains is real: a worker that holds a stale copy of the dataset, or a cache that has frozen an
augmentation.
"""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader, get_worker_info

from .._recorder.by_identity import ByIdentity
from .._torch import compat
from . import streams
from .clock import clock
from .seeds import variation


class SeededBatch(list[Any]):
    """A batch's indices, which carry its seed to whichever process fetches it."""

    seed: int
    draws_path: str | None = None  # Where the job's first batch records the random numbers that it drew.


class _Pass:
    def __init__(self, seed: int, generator: torch.Generator | None) -> None:
        self.seed = seed
        self.generator = generator
        self.batches = 0


def _mix(*numbers: int) -> int:
    return hash(numbers) % (1 << 32)


@contextlib.contextmanager
def _seeded(seed: int, on_draws: Callable[[int], object] | None = None) -> Iterator[None]:
    """Seeds the global streams for a block. If the block draws from them, `on_draws` gets their hash."""
    with clock:
        host = streams.host_streams()
        states = [stream.get_state() for stream in host] if get_worker_info() is None else []
        for stream in host:
            stream.seed(seed)
        untouched = streams.hash_of(host) if on_draws else 0
    try:
        yield
    finally:
        with clock:
            if on_draws and (drawn := streams.hash_of(host)) != untouched:
                on_draws(drawn)
            for stream, state in zip(host, states, strict=False):
                stream.set_state(state)


def _is_main_thread() -> bool:
    """Another thread would rewind the streams while the main thread draws from them."""
    return threading.current_thread() is threading.main_thread()


def _length(dataset: Any) -> int:
    try:
        return len(dataset)
    except (TypeError, NotImplementedError):
        return 0


def _fetch(original: Callable[..., Any], fetcher: object, batch: Any) -> Any:
    if type(batch) is not SeededBatch or not _is_main_thread():
        return original(fetcher, batch)
    path = batch.draws_path
    with _seeded(batch.seed, (lambda drawn: Path(path).write_text(str(drawn))) if path else None):
        return original(fetcher, list(batch))


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(lambda *args: wrapper(original, *args)))


class LoaderSeeds:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._passes: Counter[int] = Counter()  # By the dataset's length, which most patches keep.
        self._of_iterator: ByIdentity[_Pass] = ByIdentity()
        self._opening: _Pass | None = None  # An iterator with workers asks for indices before it is returned.
        self._has_fetched = False
        self._latest_length = self._training_length = -1
        self.on_pass: Callable[[Any], None] = lambda loader: None
        self.sampler_draws = 0
        self.epochs = 0  # That have begun, over the dataset that was opened last before training began.
        self._counted_passes = 0
        names = compat.NEXT_INDEX, compat.FETCH_BY_INDEX, compat.FETCH_FROM_STREAM
        if all(name.get() for name in names):
            _wrap(DataLoader, "__iter__", self._iterate)
            wrappers: tuple[Callable[..., Any], ...] = self._next_index, _fetch, _fetch
            for name, wrapper in zip(names, wrappers, strict=True):
                _wrap(name.owner(), name.attribute, wrapper)

    def begin_training(self) -> None:
        self._training_length = self._latest_length
        self.epochs = self._counted_passes = 0

    def end_step(self) -> None:
        """Passes that begin between the same two steps count once, since validation's may be as long."""
        passes = self._passes[self._training_length]
        self.epochs += passes > self._counted_passes
        self._counted_passes = passes

    def _draws_path(self) -> str:
        return f"{self._folder}/draws-{os.getpid()}"

    def dataset_draws(self) -> int:
        """The hash of the random numbers that the first batch drew, or 0."""
        try:
            return int(Path(self._draws_path()).read_text())
        except (FileNotFoundError, ValueError):
            return 0

    def _iterate(self, original: Callable[..., Any], loader: Any) -> Any:
        if not _is_main_thread() or get_worker_info() is not None:
            return original(loader)
        with clock:
            self.on_pass(loader)
            self._latest_length = length = _length(loader.dataset)
            self._passes[length] += 1
            own_seed = torch.initial_seed(), variation().number if variation().reseeds else 0
            self._opening = this_pass = _Pass(_mix(*own_seed, length, self._passes[length]), loader.generator)
        try:
            with _seeded(this_pass.seed):
                iterator = original(loader)
        finally:
            self._opening = None
        if type(iterator).__weakrefoffset__:
            self._of_iterator[iterator] = this_pass
        return iterator

    def _next_index(self, original: Callable[..., Any], iterator: object) -> Any:
        this_pass = self._opening or self._of_iterator.get(iterator)
        if this_pass is None or not _is_main_thread():
            return original(iterator)
        this_pass.batches += 1
        is_first, self._has_fetched = not self._has_fetched, True
        if this_pass.batches > 1:
            indices = original(iterator)
        else:  # A sampler shuffles when it is first asked.
            if this_pass.generator is not None:
                this_pass.generator.manual_seed(this_pass.seed)
            on_draws = functools.partial(setattr, self, "sampler_draws") if is_first else None
            with _seeded(this_pass.seed, on_draws):
                indices = original(iterator)
        if type(indices) is not list:
            return indices
        batch = SeededBatch(indices)
        batch.seed = _mix(this_pass.seed, this_pass.batches)
        if is_first:
            batch.draws_path = self._draws_path()
        return batch
