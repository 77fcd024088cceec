"""Action classifier over pre-extracted per-frame video features."""

import time

import torch
import torch.nn.functional as F
from torch import nn

FRAMES, FEATURES, ACTIONS, BATCH, STEPS = 64, 2048, 400, 384, 55

torch.manual_seed(0)
shards = [(torch.rand(BATCH, FRAMES, FEATURES), torch.randint(ACTIONS, (BATCH,))) for _ in range(2)]

with torch.device("cuda"):
    frame_net = nn.Sequential(
        nn.Linear(FEATURES, 4096),
        nn.GELU(),
        nn.Linear(4096, 4096),
        nn.GELU(),
        nn.Linear(4096, 2048),
        nn.GELU(),
    )
    head = nn.Linear(2048, ACTIONS)
optimizer = torch.optim.AdamW([*frame_net.parameters(), *head.parameters()], lr=3e-4, fused=True)

for step in range(STEPS):
    if step == 2:
        torch.cuda.synchronize()
        start = time.perf_counter()
    clips, labels = shards[step % len(shards)]
    clips = clips.to("cuda", non_blocking=True)  # fault: unpinned-memory
    labels = labels.to("cuda", non_blocking=True)
    with torch.autocast("cuda", dtype=torch.bfloat16):
        logits = head(frame_net(clips).mean(dim=1))
        loss = F.cross_entropy(logits, labels)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)

torch.cuda.synchronize()
elapsed = time.perf_counter() - start
print(f"final loss {loss.item():.4f}")
print(f"trained in {elapsed:.2f} s")
