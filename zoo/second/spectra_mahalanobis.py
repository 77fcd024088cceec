"""Trains a mineral classifier on spectra, with a Mahalanobis score for spotting unknown minerals."""

import time
from dataclasses import dataclass

import torch
from torch import nn


@dataclass
class Settings:
    bands: int = 96
    minerals: int = 12
    width: int = 192
    batch: int = 1024
    epochs: int = 16
    settle_epochs: int = 6
    lr: float = 1e-3


class NoveltyScore(nn.Module):
    def __init__(self, width, rate=0.05):
        super().__init__()
        self.rate = rate
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("cov", torch.eye(width))

    def observe(self, features):
        centre = features.mean(0)
        spread = features - centre
        self.mean.lerp_(centre.detach(), self.rate)
        self.cov.lerp_(spread.T @ spread / len(spread), self.rate)  # fault: graph-retained

    def forward(self, features):
        offset = features - self.mean
        solved = torch.linalg.solve(self.cov + 1e-3 * torch.eye(len(self.cov)), offset.T).T
        return (offset * solved).sum(1).sqrt()


def run(cfg):
    torch.manual_seed(11)
    labels = torch.randint(cfg.minerals, (16 * cfg.batch,))
    spectra = 0.3 * torch.randn(cfg.minerals, cfg.bands)[labels] + torch.randn(len(labels), cfg.bands)
    trunk = nn.Sequential(nn.Linear(cfg.bands, 384), nn.SiLU(), nn.Linear(384, cfg.width), nn.SiLU())
    head = nn.Linear(cfg.width, cfg.minerals)
    novelty = NoveltyScore(cfg.width)
    opt = torch.optim.Adam([*trunk.parameters(), *head.parameters()], lr=cfg.lr, fused=True)

    tic = time.perf_counter()
    for epoch in range(cfg.epochs):
        for idx in torch.randperm(len(labels)).view(-1, cfg.batch):
            features = trunk(spectra[idx])
            loss = nn.functional.cross_entropy(head(features), labels[idx])
            if epoch >= cfg.settle_epochs:
                novelty.observe(features)  # fault: graph-retained
            loss.backward()
            opt.step()
            opt.zero_grad()
        print(f"epoch {epoch:2d} loss {loss.item():.3f}")
    with torch.no_grad():
        known, unknown = novelty(trunk(spectra[:256])), novelty(trunk(2 * torch.randn(256, cfg.bands)))
    print(f"score: known {known.mean():.1f}, unknown {unknown.mean():.1f}")
    print(f"trained in {time.perf_counter() - tic:.2f} s")


if __name__ == "__main__":
    run(Settings())
