"""Trains one molecule encoder on five assays in turn, with residual blocks and stochastic depth."""

import random
import time

import torch
import torch.nn.functional as F
from torch import nn

ASSAYS = ["solubility", "permeability", "clearance", "binding", "toxicity"]


class Block(nn.Module):
    def __init__(self, width, survival):
        super().__init__()
        self.survival = survival
        self.body = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )
        nn.init.zeros_(self.body[-1].weight)

    def forward(self, h):
        if not self.training:
            return h + self.survival * self.body(h)
        return h + self.body(h) if random.random() < self.survival else h


class AssayNet(nn.Module):
    def __init__(self, bits=128, width=128):
        super().__init__()
        self.projection = nn.Linear(bits, width).requires_grad_(False)
        self.trunk = nn.Sequential(*(Block(width, survival) for survival in (1.0, 0.9, 0.8, 0.7)))
        self.heads = nn.ModuleDict({name: nn.Linear(width, 1) for name in ASSAYS})

    def forward(self, fingerprint, assay):
        return self.heads[assay](self.trunk(self.projection(fingerprint))).squeeze(1)


def main():
    torch.manual_seed(43)
    random.seed(43)
    molecules = torch.randn(13_312, 128)
    traits = torch.tanh(molecules @ torch.randn(128, 10) / 11)
    readings = {name: traits @ torch.randn(10) / 2 + 0.3 * torch.randn(len(traits)) for name in ASSAYS}
    net = AssayNet()
    optimizer = torch.optim.AdamW(net.parameters(), lr=1e-3, fused=True)
    warm_up = torch.optim.lr_scheduler.LinearLR(optimizer, 0.02, total_iters=30)

    start = time.perf_counter()
    for epoch in range(8):
        net.train()
        for turn, rows in enumerate(torch.randperm(12_800).split(512)):
            assay = ASSAYS[turn % len(ASSAYS)]
            F.mse_loss(net(molecules[rows], assay), readings[assay][rows]).backward()
            optimizer.step()
            optimizer.zero_grad()
            warm_up.step()
        net.eval()
        with torch.no_grad():
            error = F.mse_loss(net(molecules[12_800:], "binding"), readings["binding"][12_800:])
        print(f"epoch {epoch}: held-out binding mse {error:.3f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
