"""Trains a residual MLP whose kernels are all tiny. It compiles quickly, and runs long enough to gain."""

import time

import torch
import torch.nn.functional as F
from torch import nn


class Block(nn.Sequential):
    def forward(self, rows):
        return rows + super().forward(rows)


torch.manual_seed(0)
with torch.device("cuda"):
    blocks = [Block(nn.LayerNorm(128), nn.Linear(128, 256), nn.GELU(), nn.Linear(256, 128)) for _ in range(8)]
    rows, targets = torch.randn(2, 64, 128)
model = nn.Sequential(*blocks)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

for step in range(1_000_000):
    if step == 2:
        torch.cuda.synchronize()
        start = time.perf_counter()
    F.mse_loss(model(rows), targets).backward()
    optimizer.step()
    optimizer.zero_grad()

torch.cuda.synchronize()
print(f"trained in {time.perf_counter() - start:.2f} s")
