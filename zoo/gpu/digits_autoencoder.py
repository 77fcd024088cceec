"""Fully connected autoencoder for flattened digit images."""

import time

import torch
import torch.nn.functional as F
from torch import nn

PIXELS, CODE, BATCH, STEPS = 784, 32, 256, 45
torch.manual_seed(0)
torch.set_float32_matmul_precision("high")


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(PIXELS, 1024), nn.ReLU(), nn.Linear(1024, CODE))
        self.decode = nn.Sequential(nn.Linear(CODE, 1024), nn.ReLU(), nn.Linear(1024, PIXELS))

    def forward(self, x):
        return self.decode(self.encode(x))


model = Autoencoder()  # fault: gpu-unused
digits = torch.rand(8, BATCH, PIXELS)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)

for step in range(STEPS):
    if step == 2:
        torch.cuda.synchronize()
        start = time.perf_counter()
    batch = digits[step % 8]
    loss = F.binary_cross_entropy_with_logits(model(batch), batch)  # fault: gpu-unused
    loss.backward()  # fault: gpu-unused
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)

torch.cuda.synchronize()
elapsed = time.perf_counter() - start
print(f"final loss {loss.item():.4f}")
print(f"trained in {elapsed:.2f} s")
