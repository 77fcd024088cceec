"""Shared molecule encoder with one linear read-out for each of several hundred assays."""

import time

import torch
import torch.nn.functional as F
from torch import nn

BITS, WIDTH, ASSAYS, BATCH, STEPS = 2048, 4096, 400, 16384, 45


class AssayModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(
            nn.Linear(BITS, WIDTH),
            nn.GELU(),
            nn.Linear(WIDTH, WIDTH),
            nn.GELU(),
            nn.Linear(WIDTH, WIDTH),
            nn.GELU(),
        )
        self.readouts = nn.ParameterList(0.01 * torch.randn(WIDTH) for _ in range(ASSAYS))

    def forward(self, fingerprints):
        return F.linear(self.trunk(fingerprints), torch.stack(list(self.readouts.parameters())))


torch.manual_seed(0)
with torch.device("cuda"):
    model = AssayModel()
    fingerprints = (torch.rand(4, BATCH, BITS) < 0.05).bfloat16()
    active = (torch.rand(4, BATCH, ASSAYS) < 0.1).float()
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4, foreach=False)  # fault: slow-optimizer

for step in range(STEPS):
    if step == 2:
        torch.cuda.synchronize()
        start = time.perf_counter()
    with torch.autocast("cuda", dtype=torch.bfloat16):
        loss = F.binary_cross_entropy_with_logits(model(fingerprints[step % 4]), active[step % 4])
    loss.backward()
    optimizer.step()  # fault: slow-optimizer
    optimizer.zero_grad(set_to_none=True)

torch.cuda.synchronize()
elapsed = time.perf_counter() - start
print(f"final loss {loss.item():.4f}")
print(f"trained in {elapsed:.2f} s")
