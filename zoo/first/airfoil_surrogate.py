"""Train a surrogate model of the pressure around an airfoil."""

import time

import numpy as np
import torch
from torch import nn


def simulate(count, seed=0):
    rng = np.random.default_rng(seed)
    shapes = rng.uniform(-1, 1, (count, 24))
    modes = np.tanh(shapes @ rng.normal(0, 0.4, (24, 40)))
    pressure = modes @ rng.normal(0, 0.2, (40, 64))
    return np.hstack([shapes, pressure])


def build(inputs, outputs, width=448):
    return nn.Sequential(
        nn.Linear(inputs, width),
        nn.ReLU(),
        nn.Linear(width, width),
        nn.ReLU(),
        nn.Linear(width, width),
        nn.ReLU(),
        nn.Linear(width, outputs),
    )


def main():
    torch.manual_seed(0)
    table = torch.from_numpy(simulate(8192))  # fault: float64
    shapes, pressure = table[:, :24], table[:, 24:]
    model = build(24, 64).to(table.dtype)  # fault: float64
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)

    start = time.perf_counter()
    for epoch in range(5):
        for rows in torch.randperm(len(table)).split(1024):
            loss = nn.functional.mse_loss(model(shapes[rows]), pressure[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch:2d}  mse {loss.item():.5f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
