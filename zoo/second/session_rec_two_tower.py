"""Trains a two-tower recommender that picks a shopper's next item from their basket."""

import time

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

ITEMS, AISLES, BASKET, WIDTH = 600, 30, 10, 48


def maybe_recompute(module, inputs, enabled):
    if enabled and module.training:
        return checkpoint(module, inputs, use_reentrant=True)  # fault: unused-parameters
    return module(inputs)


class TwoTower(nn.Module):
    def __init__(self, save_memory=True):
        super().__init__()
        self.save_memory = save_memory
        self.per_item = nn.Sequential(
            nn.Embedding(ITEMS, WIDTH), nn.Linear(WIDTH, 256), nn.ReLU(), nn.Linear(256, WIDTH)
        )  # fault: unused-parameters
        self.shopper = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 256), nn.ReLU(), nn.Linear(256, WIDTH)
        )
        self.catalogue = nn.Linear(WIDTH, ITEMS)

    def forward(self, basket):
        items = maybe_recompute(self.per_item, basket, self.save_memory)  # fault: unused-parameters
        return self.catalogue(self.shopper(items.mean(1)))


def shop(visits):
    aisle = torch.randint(AISLES, (visits, 1))
    picks = aisle * (ITEMS // AISLES) + torch.randint(ITEMS // AISLES, (visits, BASKET + 1))
    impulse = torch.rand(picks.shape) < 0.2
    picks = torch.where(impulse, torch.randint_like(picks, ITEMS), picks)
    return picks[:, :-1], picks[:, -1]


torch.manual_seed(30)
baskets, next_items = shop(17_408)
model = TwoTower()
optimizer = torch.optim.Adam(model.parameters(), lr=3e-3, fused=True)

begin = time.perf_counter()
for epoch in range(8):
    model.train()
    for visit in torch.randperm(16_384).split(512):
        optimizer.zero_grad(set_to_none=True)
        F.cross_entropy(model(baskets[visit]), next_items[visit]).backward()
        optimizer.step()
    model.eval()
    with torch.no_grad():
        top = model(baskets[16_384:]).topk(20).indices
    print(f"epoch {epoch}: recall@20 {(top == next_items[16_384:, None]).any(1).float().mean():.3f}")
print(f"trained in {time.perf_counter() - begin:.2f} s")
