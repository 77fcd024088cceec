"""A CNN on two threads, with 3 s of start-up. proofs.py turns one of its PLACE comments into a busy wait."""

import statistics
import time

BEGAN_S = time.perf_counter()

import torch  # noqa: E402
from torch import nn  # noqa: E402


class Delay:
    """Knows the median time that recent steps took without the wait."""

    def __init__(self):
        self.recent_steps_s, self.step_start_s = [0], time.perf_counter()

    def end_step(self):
        now_s = time.perf_counter()
        self.recent_steps_s = [*self.recent_steps_s[-20:], now_s - self.step_start_s]
        self.step_start_s = now_s

    def spin(self, share):
        start_s = time.perf_counter()
        until_s = start_s + share * statistics.median_low(self.recent_steps_s)
        while time.perf_counter() < until_s:
            pass
        self.step_start_s += time.perf_counter() - start_s


def batches():
    for _ in range(5000):
        # PLACE generator
        yield torch.randn(32, 3, 32, 32)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 3))

    def forward(self, x):
        # PLACE function
        return self.layers(x)


torch.set_num_threads(2)
model, delay = Model(), Delay()
optimizer = torch.optim.Adam(model.parameters())
time.sleep(max(0, BEGAN_S + 3 - time.perf_counter()))
for batch in batches():
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
    # PLACE loop
    delay.end_step()
