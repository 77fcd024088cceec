"""Finds a job's random number generators, and reads or moves their state."""

from __future__ import annotations

import functools
import random
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from types import FrameType, ModuleType
from typing import Any, NamedTuple

import torch

from .._torch.model_info import attributes
from .seeds import variation
from .signatures import to_bytes


class Stream(NamedTuple):
    """A generator of Python, NumPy or torch, behind one interface."""

    get_state: Callable[[], Any]
    set_state: Callable[[Any], object]
    seed: Callable[[int], object]
    hash_state: Callable[[Any], int]


def _hash_tensor(state: Any) -> int:
    return zlib.crc32(to_bytes(state))


def _hash_numpy(state: dict[str, Any]) -> int:
    words = state["state"].values()
    return hash(tuple(each if isinstance(each, int) else zlib.crc32(each) for each in words))


def _stream_of(generator: Any) -> Stream | None:
    kind = type(generator)
    numpy_random: Any = sys.modules.get("numpy.random")
    if generator is random or kind is random.Random:
        return Stream(generator.getstate, generator.setstate, generator.seed, lambda state: hash(state[1]))
    if kind is torch.Generator:
        return Stream(generator.get_state, generator.set_state, generator.manual_seed, _hash_tensor)
    if numpy_random is None:
        return None
    if generator is numpy_random or kind is numpy_random.RandomState:
        return Stream(lambda: generator.get_state(False), generator.set_state, generator.seed, _hash_numpy)
    if kind is numpy_random.Generator:
        bits = generator.bit_generator
        set_state = functools.partial(setattr, bits, "state")
        return Stream(lambda: bits.state, set_state, lambda n: set_state(type(bits)(n).state), _hash_numpy)
    return None


def host_streams() -> list[Stream]:
    """The global generators that a dataset may draw from."""
    generators = torch.default_generator, random, sys.modules.get("numpy.random")
    return list(filter(None, map(_stream_of, generators)))


def device_streams() -> list[Stream]:
    cuda = torch.cuda
    return list(filter(None, map(_stream_of, cuda.default_generators))) if cuda.is_initialized() else []


def _values_around(frames: Iterable[FrameType]) -> Iterator[object]:
    """The variables of `frames`, and their attributes."""
    for frame in frames:
        for value in (*frame.f_globals.values(), *frame.f_locals.values()):
            if type(value) is not ModuleType:
                yield from (value, *attributes(value).values())


def own_streams(frames: Iterable[FrameType], loaders_own: Iterable[object]) -> list[Stream]:
    """The generators that the script has made, but for those of its loaders."""
    values = {id(value): value for value in _values_around(frames) if type(value) is not ModuleType}
    for generator in loaders_own:
        values.pop(id(generator), None)
    return list(filter(None, map(_stream_of, values.values())))


def hash_of(streams: Iterable[Stream]) -> int:
    """A hash of the streams' states, which does not depend on their order."""
    return sum(stream.hash_state(stream.get_state()) for stream in streams) % (1 << 63)


def reseed(streams: Iterable[Stream]) -> None:
    """Each new seed depends only on the stream's state, so ranks whose streams were equal stay equal."""
    for stream in streams:
        stream.seed((hash_of([stream]) + variation().number) % (1 << 32))
