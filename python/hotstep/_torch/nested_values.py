"""Finds the tensors in a batch or a model's output, without running any of its code."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any

import torch

_MAX_DEPTH = 5
_MAX_PARTS = 33  # Of a list, a tuple or an object.
_MAX_OBJECTS = 1000
_LEAF_TYPES = (str, int, float, type(None), torch.nn.Module, type, ModuleType, FunctionType)


def _parts(value: Any) -> Iterable[object]:
    """isinstance(), iteration and attributes could all run the value's own methods."""
    kind = type(value)
    if issubclass(kind, dict):
        return list(islice(dict.values(value), _MAX_OBJECTS))
    for sequence in list, tuple:
        if issubclass(kind, sequence):
            return islice(sequence.__iter__(value), _MAX_PARTS)
    # A dataclass, a distribution or a tokenizer's output. This gives its attributes, its slots or its dict.
    return gc.get_referents(value)[:_MAX_PARTS]


def tensors_in(value: object) -> Iterator[torch.Tensor]:
    """Depth first, in the order of each container."""
    pending = [(value, 0)]
    for _ in range(_MAX_OBJECTS):
        if not pending:
            return
        part, depth = pending.pop()
        if issubclass(type(part), torch.Tensor):
            yield part
        elif depth < _MAX_DEPTH and not issubclass(type(part), _LEAF_TYPES):
            pending += reversed([(each, depth + 1) for each in _parts(part)])
