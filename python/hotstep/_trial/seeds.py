"""Makes a trial's runs repeat each other; or not, to learn how far they differ by chance alone."""

from __future__ import annotations

import os
import random
import sys
import zlib
from typing import Any

_NUDGE = 1e-6


def _own_seed() -> int:
    """Ranks that nobody seeds differ from each other."""
    multiprocessing = sys.modules.get("multiprocessing")
    name = multiprocessing.current_process().name if multiprocessing else "MainProcess"
    return zlib.crc32(f"{name} {os.environ.get('RANK', '')}".encode())


def seed_python() -> None:
    random.seed(_own_seed())


def seed_numpy(numpy_random: Any) -> None:
    numpy_random.seed(_own_seed())
    # This is where default_rng() gets its entropy. Forked workers must not all get the same.
    entropy = random.Random(_own_seed())
    numpy_random.bit_generator.randbits = entropy.getrandbits
    os.register_at_fork(before=entropy.random, after_in_child=lambda: entropy.seed(entropy.random()))


def seed_torch(torch: Any) -> None:
    torch.manual_seed(_own_seed())


class Variation:
    """Moves every random stream once the data and the model are made, and the weights by a rounding error.

    So it changes what workers or another kernel may change, and no more. Ranks whose streams agreed still do.
    """

    def __init__(self, torch: Any, number: int) -> None:
        self._torch, self._number = torch, number
        self._has_nudged = False
        self._iterate = torch.utils.data.DataLoader.__iter__
        torch.utils.data.DataLoader.__iter__ = lambda loader: self._open(loader)
        sys.modules["torch.optim.optimizer"].register_optimizer_step_pre_hook(self._update)

    def _move(self, generator: Any) -> None:
        drawn = self._torch.randint(1 << 31, (), generator=generator, device=generator.device)
        generator.manual_seed(int(drawn) + self._number)

    def _move_all(self) -> None:
        self._move(self._torch.default_generator)
        if self._torch.cuda.is_initialized():
            self._torch.cuda.manual_seed_all(self._torch.cuda.initial_seed() + self._number)
        random.seed(random.getrandbits(31) + self._number)
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed(numpy_random.randint(1 << 30) + self._number)

    def _open(self, loader: Any) -> Any:
        if not self._has_nudged:  # Each time, since Lightning puts the streams back after its sanity check.
            self._move_all()
        if loader.generator is not None:
            self._move(loader.generator)
        return self._iterate(loader)

    def _update(self, optimizer: Any, *_: object) -> None:
        if self._has_nudged:
            return
        self._has_nudged = True
        self._move_all()
        sizes = random.Random(self._number)
        for group in optimizer.param_groups:
            for weights in group["params"]:
                weights.data.mul_(1 + sizes.uniform(-_NUDGE, _NUDGE))
