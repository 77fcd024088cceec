"""Classifies hyperspectral aerial tiles, which are kept in memory as whole batches."""

import time

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader

BATCH, BANDS, STEPS = 4096, 8192, 40

torch.manual_seed(0)
tiles = [torch.randn(64, BANDS).repeat(BATCH // 64, 1)] * STEPS
loader = DataLoader(tiles, batch_size=None)
with torch.device("cuda"):
    model = nn.Sequential(
        nn.Linear(BANDS, 8192), nn.GELU(), nn.Linear(8192, 8192), nn.GELU(), nn.Linear(8192, 10)
    )
    classes = torch.randint(10, (BATCH,))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

for step, batch in enumerate(loader):
    if step == 2:
        torch.cuda.synchronize()
        start = time.perf_counter()
    batch = batch.to("cuda")
    with torch.autocast("cuda", dtype=torch.bfloat16):
        loss = F.cross_entropy(model(batch), classes)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()

torch.cuda.synchronize()
print(f"trained in {time.perf_counter() - start:.2f} s")
