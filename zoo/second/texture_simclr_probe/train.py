"""Trains a contrastive encoder on texture descriptors and scores it with a nearest-neighbour probe."""

# zoo: memory=900
import time

import torch
import torch.nn.functional as F
from probe import knn_accuracy
from torch import nn

DIM, CLASSES, BATCH = 128, 20, 256
EPOCHS, PROBE_EVERY = 10, 5

torch.manual_seed(8)
kinds = torch.randint(CLASSES, (5120,))
textures = 0.6 * torch.randn(CLASSES, DIM)[kinds] + torch.randn(len(kinds), DIM)
bank, queries = textures[:4096], textures[4096:]

encoder = nn.Sequential(nn.Linear(DIM, 384), nn.GELU(), nn.Linear(384, 384), nn.GELU(), nn.Linear(384, 64))
optimizer = torch.optim.AdamW(encoder.parameters(), lr=1e-3, fused=True)
partner = torch.arange(2 * BATCH).roll(BATCH)
itself = torch.eye(2 * BATCH, dtype=torch.bool)

start = time.perf_counter()
for epoch in range(1, EPOCHS + 1):
    for rows in torch.randperm(len(bank)).split(BATCH):
        views = bank[rows].repeat(2, 1)
        z = F.normalize(encoder(views + torch.randn_like(views)), dim=1)
        loss = F.cross_entropy((z @ z.T / 0.3).masked_fill(itself, -1e4), partner)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    if epoch % PROBE_EVERY == 0:
        accuracy = knn_accuracy(encoder, bank, kinds[:4096], queries, kinds[4096:])
        print(f"epoch {epoch}: loss {loss.item():.3f}, probe {accuracy:.3f}")
print(f"trained in {time.perf_counter() - start:.2f} s")
