"""Trains a gated MLP to predict customer churn from account features."""

import time

import torch
import torch.nn.functional as F
from reporting import Reporter
from torch import nn


class GatedNet(nn.Module):
    def __init__(self, features, width=128):
        super().__init__()
        self.first = nn.Linear(features, 2 * width)
        self.second = nn.Linear(width, 2 * width)
        self.out = nn.Linear(width, 1)

    def forward(self, x):
        return self.out(F.glu(self.second(F.glu(self.first(x))))).squeeze(1)


def main(steps=240, batch=768):
    torch.manual_seed(4)
    accounts = torch.randn(30_000, 40)
    risk = accounts @ torch.randn(40) / 4 + accounts[:, 0] * accounts[:, 1]
    churned = torch.bernoulli(risk.sigmoid())
    model = GatedNet(40)
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3, fused=True)
    reporter = Reporter("churn.log")

    start = time.perf_counter()
    for step in range(steps):
        rows = torch.randint(len(accounts), (batch,))
        loss = F.binary_cross_entropy_with_logits(model(accounts[rows]), churned[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        reporter.scalars(step, loss=loss.item(), lr=optimizer.param_groups[0]["lr"], seen=(step + 1) * batch)
    elapsed = time.perf_counter() - start
    print(f"final loss {loss.item():.3f}")
    print(f"trained in {elapsed:.2f} s")


if __name__ == "__main__":
    main()
