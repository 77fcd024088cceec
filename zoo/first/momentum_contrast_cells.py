"""Train an encoder of single-cell profiles by momentum contrast."""

import copy
import time
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn


@dataclass(frozen=True)
class Settings:
    genes: int = 256
    dim: int = 64
    batch: int = 512
    negatives: int = 1024
    momentum: float = 0.99
    temperature: float = 0.2
    steps: int = 140


def train(s):
    cells = torch.randn(8192, 24) @ torch.randn(24, s.genes) / 5
    views = cells + 0.7 * torch.randn(6, *cells.shape)
    online = nn.Sequential(
        nn.Linear(s.genes, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, s.dim)
    )
    follower = copy.deepcopy(online).requires_grad_(False)
    optimizer = torch.optim.SGD(online.parameters(), lr=0.02, momentum=0.9)
    queue = F.normalize(follower(views[0, : s.negatives]), dim=1)
    positives = torch.arange(s.batch)

    start = time.perf_counter()
    for step in range(s.steps):
        rows = torch.randint(len(cells), (s.batch,))
        first, second = torch.randperm(len(views))[:2].tolist()
        with torch.no_grad():
            for slow, fast in zip(follower.parameters(), online.parameters(), strict=True):
                slow.lerp_(fast, 1 - s.momentum)
            keys = F.normalize(follower(views[second].index_select(0, rows)), dim=1)
            queue = torch.cat([keys, queue[: -s.batch]])
        queries = F.normalize(online(views[first].index_select(0, rows)), dim=1)
        loss = F.cross_entropy((queries / s.temperature) @ queue.T, positives)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 30 == 0:
            print(f"step {step}: contrastive loss {loss.item():.3f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    torch.manual_seed(13)
    train(Settings())
