"""Seeds the random number generators of a trial, so that its sides are comparable.

A control run varies the unchanged job as a harmless patch could, to show how far its results move by chance.
"""

from __future__ import annotations

import functools
import os
import random
import sys
import zlib
from typing import Any, NamedTuple

from .. import _engine


class Variation(NamedTuple):
    kind: int  # An hs_variation_kind.
    number: int  # Tells the control runs of a trial apart.
    size: float
    without_dropout: bool

    @property
    def reseeds(self) -> bool:
        return self.kind in (_engine.VARY_STREAMS, _engine.VARY_SEEDS)


@functools.cache
def variation() -> Variation:
    kind, number, size, without_dropout = os.environ.get("HOTSTEP_VARIATION", "0:0:0:0").split(":")
    return Variation(int(kind), int(number), float(size), without_dropout == "1")


def _process_seed() -> int:
    """A seed that is the same in every run, but differs between the ranks and processes of a job."""
    multiprocessing = sys.modules.get("multiprocessing")
    name = multiprocessing.current_process().name if multiprocessing else "MainProcess"
    return zlib.crc32(f"{name} {os.environ.get('RANK', '')}".encode())


def _shift_seeds(module: Any, name: str) -> None:
    """In a control run with other seeds, make the function `name` take another seed than it is given."""
    if variation().kind != _engine.VARY_SEEDS:
        return
    original = getattr(module, name)

    @functools.wraps(original)
    def shifted(*args: Any, **kwargs: Any) -> Any:
        if args and type(args[0]) is int:
            args = (args[0] ^ variation().number << 20, *args[1:])
        return original(*args, **kwargs)

    setattr(module, name, shifted)


def seed_python() -> None:
    _shift_seeds(random, "seed")
    random.seed(_process_seed())


def seed_numpy(numpy_random: Any) -> None:
    _shift_seeds(numpy_random, "seed")
    _shift_seeds(numpy_random, "default_rng")
    numpy_random.seed(_process_seed())
    # default_rng() gets its entropy from randbits. The parent advances the stream at each fork, and the child
    # reseeds from it, so that no two workers get the same entropy.
    entropy = random.Random(_process_seed())
    numpy_random.bit_generator.randbits = entropy.getrandbits
    os.register_at_fork(before=entropy.random, after_in_child=lambda: entropy.seed(entropy.random()))


def seed_torch(torch: Any) -> None:
    _shift_seeds(torch, "manual_seed")
    torch.manual_seed(_process_seed())
