"""Train a two-tower music recommender with in-batch negatives."""

import time

import torch
import torch.nn.functional as F
from towers import Tower

PLAYS, BATCH, TEMPERATURE = 25600, 512, 0.1

torch.manual_seed(13)
taste = torch.randn(PLAYS, 12)
listeners = torch.tanh(0.3 * taste @ torch.randn(12, 64)) + 0.5 * torch.randn(PLAYS, 64)
tracks = torch.tanh(0.3 * taste @ torch.randn(12, 80)) + 0.5 * torch.randn(PLAYS, 80)

listener_tower = Tower(64)
track_tower = Tower(80)
params = list(listener_tower.parameters())  # fault: unused-parameters
optimizer = torch.optim.Adam(params, lr=1e-3, fused=True)  # fault: unused-parameters
matches = torch.arange(BATCH)

start = time.perf_counter()
for epoch in range(7):
    for plays in torch.randperm(PLAYS).view(-1, BATCH):
        scores = listener_tower(listeners[plays]) @ track_tower(tracks[plays]).T
        loss = F.cross_entropy(scores / TEMPERATURE, matches)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    recall = (scores.argmax(dim=1) == matches).float().mean().item()
    print(f"epoch {epoch}: loss {loss.item():.3f}, recall@1 {recall:.3f}")
print(f"trained in {time.perf_counter() - start:.2f} s")
