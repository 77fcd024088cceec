"""What a side of a trial finds out about its job: its length, its loaders, and what may change its data."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from types import FrameType, FunctionType
from typing import Any

from torch.utils.data import Dataset

from .._torch.model_info import attributes
from . import dataset_writes, job_length

_MAX_DEPTH = 4


def _classes(dataset: object, depth: int = 0) -> Iterator[type]:
    """The classes of a dataset, and of those that it wraps."""
    yield from type(dataset).__mro__
    for value in attributes(dataset).values() if depth < _MAX_DEPTH else ():
        for part in value[:1] if type(value) is list else (value,):
            if issubclass(type(part), Dataset):
                yield from _classes(part, depth + 1)


def _hash_code(dataset: object) -> int:
    """Changes if the dataset gets another class, or a method gets other code or a decorator."""
    members = [
        (name, member.__code__.co_code if type(member) is FunctionType else type(member).__name__)
        for kind in _classes(dataset)
        for name, member in vars(kind).items()
    ]
    return zlib.crc32(repr(members).encode())


class JobFacts:
    def __init__(self) -> None:
        self.planned_steps = 0
        self.workers = 0
        self.keeps_workers = False
        self.dataset_code = 0
        self.dataset_write: tuple[str, int] | None = None
        self.loader_generators: list[object] = []
        self._seen_kinds: set[tuple[type, int]] = set()
        self._new_datasets: list[object] = []

    def see_loader(self, loader: Any) -> None:
        self.workers = max(self.workers, loader.num_workers)
        self.keeps_workers |= loader.persistent_workers
        if loader.generator is not None and loader.generator not in self.loader_generators:
            self.loader_generators.append(loader.generator)
        kind = type(loader.dataset), loader.batch_size
        if kind not in self._seen_kinds:
            self._seen_kinds.add(kind)
            self._new_datasets.append(loader.dataset)

    def measure_loops(self, frame: FrameType) -> None:
        self.planned_steps = min(job_length.planned_steps(frame) or 0, 1 << 62)

    def inspect_new_datasets(self, frame: FrameType) -> None:
        while self._new_datasets:
            dataset = self._new_datasets.pop()
            self.dataset_code += _hash_code(dataset)
            self.dataset_write = self.dataset_write or dataset_writes.find(dataset, frame)
