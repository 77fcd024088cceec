"""Patch transformer trained in float16 with loss scaling and gradient clipping."""

import time

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

PATCHES, PATCH_DIM, WIDTH, CLASSES, BATCH, STEPS = 256, 768, 1024, 1000, 128, 45
torch.manual_seed(0)

with torch.device("cuda"):
    blocks = [
        nn.TransformerEncoderLayer(WIDTH, 16, 4 * WIDTH, 0.0, "gelu", batch_first=True, norm_first=True)
        for _ in range(4)
    ]
    trunk = nn.Sequential(nn.Linear(PATCH_DIM, WIDTH), *blocks, nn.LayerNorm(WIDTH))
    head = nn.Linear(WIDTH, CLASSES)
    images = torch.randn(4, BATCH, PATCHES, PATCH_DIM, dtype=torch.float16)
    labels = torch.randint(CLASSES, (4, BATCH))
parameters = [*trunk.parameters(), *head.parameters()]
optimizer = torch.optim.AdamW(parameters, lr=1e-4, fused=True)
scaler = torch.amp.GradScaler("cuda")

for step in range(STEPS):
    if step == 2:
        torch.cuda.synchronize()
        start = time.perf_counter()
    with torch.autocast("cuda", dtype=torch.float16), sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        loss = F.cross_entropy(head(trunk(images[step % 4]).mean(dim=1)), labels[step % 4])
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    nn.utils.clip_grad_norm_(parameters, 1.0)
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad(set_to_none=True)

torch.cuda.synchronize()
elapsed = time.perf_counter() - start
print(f"final loss {loss.item():.4f}")
print(f"trained in {elapsed:.2f} s")
