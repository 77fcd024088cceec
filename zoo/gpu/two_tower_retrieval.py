"""Two-tower retrieval model that also reports the uniformity of its embeddings."""

import time

import torch
import torch.nn.functional as F
from torch import nn

FEATURES, WIDTH, DIM, BATCH, STEPS = 1024, 8192, 256, 16384, 50


def tower():
    return nn.Sequential(
        nn.Linear(FEATURES, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, DIM)
    )


torch.manual_seed(0)
with torch.device("cuda"):
    user_tower, item_tower = tower(), tower()
    users = torch.randn(4, BATCH, FEATURES)
    items = users + torch.randn_like(users)
    targets = torch.arange(BATCH)
optimizer = torch.optim.AdamW([*user_tower.parameters(), *item_tower.parameters()], lr=1e-4, fused=True)
uniformity_losses = []

for step in range(STEPS):
    if step == 2:
        torch.cuda.synchronize()
        start = time.perf_counter()
    with torch.autocast("cuda", dtype=torch.bfloat16):
        queries = F.normalize(user_tower(users[step % 4]), dim=1)
        keys = F.normalize(item_tower(items[step % 4]), dim=1)
        loss = F.cross_entropy(20 * queries @ keys.T, targets)
        uniformity = torch.exp(4 * keys[:2048] @ keys.T - 4).mean().log()  # fault: graph-retained
    loss.backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)
    uniformity_losses.append(uniformity)  # fault: graph-retained

torch.cuda.synchronize()
elapsed = time.perf_counter() - start
print(f"final loss {loss.item():.4f}")
print(f"trained in {elapsed:.2f} s")
print(f"mean uniformity loss {torch.stack(uniformity_losses).mean().item():.4f}")
