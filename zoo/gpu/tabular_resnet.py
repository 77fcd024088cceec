"""Deep residual MLP for a tabular credit-risk table."""

import time

import torch
import torch.nn.functional as F
from torch import nn

FEATURES, WIDTH, DEPTH, ROWS = 64, 128, 64, 3840
BATCH = 64  # fault: launch-bound


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, WIDTH)
        )

    def forward(self, x):
        return x + self.body(x)


torch.manual_seed(0)
torch.set_float32_matmul_precision("high")
with torch.device("cuda"):
    model = nn.Sequential(
        nn.Linear(FEATURES, WIDTH), *[Block() for _ in range(DEPTH)], nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2)
    )
    table = torch.randn(ROWS, FEATURES)
    defaulted = (table[:, 0] * table[:, 1] > 0).long()
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4, fused=True)

for step, (rows, labels) in enumerate(zip(table.split(BATCH), defaulted.split(BATCH), strict=False)):
    if step == 2:
        torch.cuda.synchronize()
        start = time.perf_counter()
    loss = F.cross_entropy(model(rows), labels)  # fault: launch-bound
    loss.backward()  # fault: launch-bound
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)

torch.cuda.synchronize()
elapsed = time.perf_counter() - start
print(f"final loss {loss.item():.4f}")
print(f"trained in {elapsed:.2f} s")
