"""Train a RealNVP normalising flow on the two-moons density."""

import math
import time

import torch
from torch import nn


class Coupling(nn.Module):
    def __init__(self, width=32):
        super().__init__()
        self.net = nn.Sequential(
            nn.Linear(1, width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Linear(width, 2),
        )

    def forward(self, a, b):
        scale, shift = (0.2 * self.net(a)).chunk(2, dim=1)
        return b * scale.exp() + shift, a, scale


def moons(count):
    angle = math.pi * torch.rand(count)
    side = 2.0 * torch.randint(2, (count,)) - 1
    points = torch.stack([angle.cos() - 0.5, angle.sin() - 0.25], dim=1) * side[:, None]
    return points + 0.2 * torch.randn(count, 2)


torch.manual_seed(0)
flow = nn.ModuleList(Coupling() for _ in range(16))
optimizer = torch.optim.AdamW(flow.parameters(), lr=3e-4, amsgrad=True)  # fault: slow-optimizer

start = time.perf_counter()
for step in range(150):
    a, b = moons(256).chunk(2, dim=1)
    log_det = 0
    for layer in flow:
        a, b, scale = layer(a, b)
        log_det = log_det + scale
    loss = (0.5 * (a**2 + b**2) - log_det).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 50 == 0:
        print(f"step {step}: nll {loss.item() + math.log(2 * math.pi):.3f}")
print(f"trained in {time.perf_counter() - start:.2f} s")
