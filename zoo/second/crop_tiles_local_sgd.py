"""Trains a crop-type CNN on two ranks with local SGD, averaging the weights every few steps."""

# zoo: ranks=2
import json
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

CROPS, TILES, BATCH, AVERAGE_EVERY = 6, 1280, 64, 10


@torch.no_grad()
def average(model):
    flat = parameters_to_vector(model.parameters())
    dist.all_reduce(flat)
    vector_to_parameters(flat / dist.get_world_size(), model.parameters())


dist.init_process_group("gloo")
rank = dist.get_rank()
torch.set_num_threads(1)
torch.manual_seed(44)
signatures = 0.12 * torch.randn(CROPS, 4, 1, 1)
model = nn.Sequential(
    nn.Conv2d(4, 24, 3, padding=1),
    nn.ReLU(),
    nn.Conv2d(24, 32, 3, padding=1),
    nn.ReLU(),
    nn.AdaptiveAvgPool2d(1),
    nn.Flatten(),
    nn.Linear(32, CROPS),
)
optimizer = torch.optim.Adam(model.parameters(), lr=4e-3)
torch.manual_seed(100 + rank)
crops = torch.randint(CROPS, (TILES,))
tiles = signatures[crops] + torch.randn(TILES, 4, 16, 16)
curve = []

dist.barrier()
start = time.perf_counter()
for epoch in range(6):
    epoch_loss = torch.zeros(())
    for step, rows in enumerate(torch.randperm(TILES).split(BATCH), 1):
        loss = nn.functional.cross_entropy(model(tiles[rows]), crops[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        epoch_loss += loss.detach()
        if step % AVERAGE_EVERY == 0:
            average(model)
    dist.reduce(epoch_loss, dst=0)
    if rank == 0:
        curve.append(epoch_loss.item() / step / dist.get_world_size())
        Path("curve.json").write_text(json.dumps(curve))
        torch.save(model.state_dict(), "crops.pt")
        print(f"epoch {epoch}: loss {curve[-1]:.3f}")
    dist.barrier()
elapsed = time.perf_counter() - start
dist.destroy_process_group()
if rank == 0:
    print(f"trained in {elapsed:.2f} s")
