"""Trains a jet tagger against a teacher that averages its own recent weight snapshots."""

import copy
import time

import torch
import torch.nn.functional as F
from torch import nn

STEPS, BATCH, SNAPSHOT_EVERY, KEEP = 260, 512, 6, 12


def flatten(module):
    return nn.utils.parameters_to_vector(module.parameters()).detach()


torch.manual_seed(40)
jets = torch.randn(24_000, 64)
flavours = (torch.tanh(jets @ torch.randn(64, 32) / 8) @ torch.randn(32, 5)).argmax(1)
student = nn.Sequential(nn.Linear(64, 384), nn.ReLU(), nn.Linear(384, 384), nn.ReLU(), nn.Linear(384, 5))
teacher = copy.deepcopy(student).requires_grad_(False)
optimizer = torch.optim.AdamW(student.parameters(), lr=1e-3, fused=True)
snapshots, recent_features = [], {}

start = time.perf_counter()
for step in range(STEPS):
    rows = torch.randint(len(jets), (BATCH,))
    x = jets[rows]
    features = student[:-1](x)
    logits = student[-1](features)
    consistency = F.mse_loss(logits.softmax(1), teacher(x).softmax(1))
    loss = F.cross_entropy(logits, flavours[rows]) + min(1.0, step / 100) * consistency
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

    recent_features[step % 80] = features.detach()
    if step % SNAPSHOT_EVERY == 0:
        snapshots.append(flatten(student))
        del snapshots[:-KEEP]
        nn.utils.vector_to_parameters(torch.stack(snapshots).mean(0), teacher.parameters())
    if step % 65 == 64:
        print(f"step {step + 1}: loss {loss.item():.3f}")

active = sum(block.amax(0) for block in recent_features.values()) > 0
print(f"{int(active.sum())} of {len(active)} units fired in the last {len(recent_features)} batches")
print(f"trained in {time.perf_counter() - start:.2f} s")
