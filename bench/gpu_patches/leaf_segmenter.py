"""Segments leaves with a few wide convolutions."""

import time

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
with torch.device("cuda"):
    layers = [layer for _ in range(4) for layer in (nn.Conv2d(64, 64, 3, padding=1), nn.ReLU(inplace=True))]
    images, masks = torch.randn(128, 8, 128, 128), torch.rand(128, 8, 128, 128)
model = nn.Sequential(nn.Conv2d(8, 64, 1), *layers, nn.Conv2d(64, 8, 1)).cuda()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

for step in range(40):
    if step == 2:
        torch.cuda.synchronize()
        start = time.perf_counter()
    with torch.autocast("cuda", dtype=torch.bfloat16):
        loss = F.mse_loss(model(images), masks)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()

torch.cuda.synchronize()
print(f"trained in {time.perf_counter() - start:.2f} s")
