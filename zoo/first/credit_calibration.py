"""Train a credit-default classifier and track how well it is calibrated."""

import time

import numpy as np
import torch
from torch import nn

rng = np.random.default_rng(21)
torch.manual_seed(21)

records = rng.normal(size=(22528, 80))
risk = records @ rng.normal(0, 0.2, 80) + 0.5 * records[:, 0] * records[:, 1] - 1
defaults = rng.random(len(risk)) < 1 / (1 + np.exp(-risk))
x_train, x_val = torch.from_numpy(records).float().split(20480)
y_train, y_val = torch.from_numpy(defaults).float().split(20480)

model = nn.Sequential(
    nn.Linear(80, 512), nn.ReLU(), nn.Linear(512, 384), nn.ReLU(), nn.Linear(384, 1), nn.Flatten(0)
)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)


def calibration(logits, outcomes, bins=10):
    p, y = logits.double().sigmoid(), outcomes.double()
    bucket = (p * bins).long().clamp(max=bins - 1)
    gaps = torch.zeros(bins, dtype=torch.float64).index_add_(0, bucket, p - y)
    return (p - y).square().mean().item(), gaps.abs().sum().item() / len(p)


start = time.perf_counter()
for epoch in range(12):
    model.train()
    total = torch.zeros((), dtype=torch.float64)
    for rows in torch.randperm(len(x_train)).split(512):
        loss = nn.functional.binary_cross_entropy_with_logits(model(x_train[rows]), y_train[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.detach().double() * len(rows)
    model.eval()
    with torch.inference_mode():
        brier, ece = calibration(model(x_val), y_val)
    print(f"epoch {epoch}: loss {total / len(x_train):.4f} brier {brier:.4f} ece {ece:.4f}")
print(f"trained in {time.perf_counter() - start:.2f} s")
