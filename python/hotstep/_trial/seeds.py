"""Seeds the random number generators of a trial, so that the two runs of a pair are comparable.

`Variation` then perturbs each pair differently, to measure how far the losses differ by chance alone.
"""

from __future__ import annotations

import os
import random
import sys
import zlib
from typing import Any

_MAX_WEIGHT_NOISE = 1e-6  # Relative to the weight.


def _process_seed() -> int:
    """A seed that is the same in every run, but differs between the ranks and processes of a job."""
    multiprocessing = sys.modules.get("multiprocessing")
    name = multiprocessing.current_process().name if multiprocessing else "MainProcess"
    return zlib.crc32(f"{name} {os.environ.get('RANK', '')}".encode())


def seed_python() -> None:
    random.seed(_process_seed())


def seed_numpy(numpy_random: Any) -> None:
    numpy_random.seed(_process_seed())
    # default_rng() gets its entropy from randbits. The parent advances the stream at each fork, and the child
    # reseeds from it, so that no two workers get the same entropy.
    entropy = random.Random(_process_seed())
    numpy_random.bit_generator.randbits = entropy.getrandbits
    os.register_at_fork(before=entropy.random, after_in_child=lambda: entropy.seed(entropy.random()))


def seed_torch(torch: Any) -> None:
    torch.manual_seed(_process_seed())


class Variation:
    """Hooks torch so that a run differs from the others as a harmless patch could make it differ.

    Adding workers changes the random streams, and another kernel changes the rounding. So this reseeds every
    stream, and scales the weights by a rounding error. It waits until a loader is iterated or an optimizer
    steps, so that the dataset and the initial weights stay the same. Each new seed depends only on the
    stream's state and on `number`, so ranks whose streams were equal stay equal.
    """

    def __init__(self, torch: Any, number: int) -> None:
        self._torch = torch
        self._number = number
        self._has_updated = False
        self._original_iter = torch.utils.data.DataLoader.__iter__
        torch.utils.data.DataLoader.__iter__ = lambda loader: self._iterate_loader(loader)
        sys.modules["torch.optim.optimizer"].register_optimizer_step_pre_hook(self._before_update)

    def _reseed(self, generator: Any) -> None:
        drawn = self._torch.randint(1 << 31, (), generator=generator, device=generator.device)
        generator.manual_seed(int(drawn) + self._number)

    def _reseed_global_streams(self) -> None:
        self._reseed(self._torch.default_generator)
        if self._torch.cuda.is_initialized():
            self._torch.cuda.manual_seed_all(self._torch.cuda.initial_seed() + self._number)
        random.seed(random.getrandbits(31) + self._number)
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed(numpy_random.randint(1 << 30) + self._number)

    def _iterate_loader(self, loader: Any) -> Any:
        # Reseeding once is not enough, since Lightning restores the streams after its sanity check.
        if not self._has_updated:
            self._reseed_global_streams()
        if loader.generator is not None:
            self._reseed(loader.generator)
        return self._original_iter(loader)

    def _before_update(self, optimizer: Any, *_: object) -> None:
        if self._has_updated:
            return
        self._has_updated = True
        self._reseed_global_streams()
        noise = random.Random(self._number)
        for group in optimizer.param_groups:
            for weights in group["params"]:
                weights.data.mul_(1 + noise.uniform(-_MAX_WEIGHT_NOISE, _MAX_WEIGHT_NOISE))
