"""A short training run, into which a slowdown of 20% can be planted.

python planted_slowdown.py mlp|cnn|transformer [fetch|forward|other]
"""

import sys
import time

import torch
from torch import nn

KIND, PLANTED = (*sys.argv[1:], None)[:2]
STEPS, THREADS, SHAPE = {
    "mlp": (1500, 1, (64,)),
    "cnn": (150, 2, (3, 32, 32)),
    "transformer": (100, 2, (24, 64)),
}[KIND]


class Delay:
    """Sizes the slowdown: a fifth of the median time that recent steps took without it."""

    def __init__(self):
        self.recent_steps_s, self.delay_s, self.last_call = [], 0, time.perf_counter()

    def __call__(self):
        """Call once per step. Returns the time until which to spin."""
        now = time.perf_counter()
        self.recent_steps_s = [*self.recent_steps_s[-10:], now - self.last_call - self.delay_s]
        self.last_call = now
        if len(self.recent_steps_s) > 2:
            self.delay_s = 0.2 * sorted(self.recent_steps_s)[len(self.recent_steps_s) // 2]
        return now + self.delay_s


def waste(place):
    """Spins if the slowdown is planted at `place`. diffs.py looks for the comment on the spinning line."""
    until = delay() if place == PLANTED else 0
    any(now >= until for now in iter(time.perf_counter, None))  # planted


class Samples(torch.utils.data.IterableDataset):
    def __iter__(self):
        for _ in range(STEPS):
            waste("fetch")
            yield torch.randn(32, *SHAPE)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = {
            "mlp": lambda: nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 10)),
            "cnn": lambda: nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 3)),
            "transformer": lambda: nn.TransformerEncoderLayer(64, 4, 128, batch_first=True),
        }[KIND]()

    def forward(self, x):
        waste("forward")
        return self.layers(x)


torch.set_num_threads(THREADS)
model, delay = Model(), Delay()
optimizer = torch.optim.Adam(model.parameters())
for batch in torch.utils.data.DataLoader(Samples(), batch_size=None):
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
    waste("other")
