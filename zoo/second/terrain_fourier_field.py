"""Fit a neural field with Fourier features to a terrain height map."""

import time

import numpy as np
import torch
from torch import nn


def survey(side):
    axis = np.linspace(-1, 1, side, dtype=np.float32)
    coords = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    height = np.sin(5 * coords[:, :1]) * np.cos(3 * coords[:, 1:]) + 0.3 * np.sin(11 * coords[:, 1:])
    return torch.from_numpy(coords), torch.from_numpy(height)


def encode(coords, octaves=8):
    bands = torch.as_tensor(np.geomspace(1, 32, octaves))  # fault: float64
    phase = (coords[:, :, None] * bands).flatten(1)
    return torch.cat([phase.sin(), phase.cos()], dim=1)


def build_field(example, width=256, depth=3):
    layers, fan_in = [], example.shape[1]
    for _ in range(depth):
        layers += [nn.Linear(fan_in, width), nn.ReLU()]
        fan_in = width
    return nn.Sequential(*layers, nn.Linear(width, 1)).to(example)  # fault: float64


def main():
    torch.manual_seed(12)
    coords, height = survey(128)
    height += 0.05 * torch.randn_like(height)
    features = encode(coords)
    field = build_field(features)
    optimizer = torch.optim.Adam(field.parameters(), lr=1e-3, fused=True)

    start = time.perf_counter()
    for step in range(160):
        rows = torch.randint(len(features), (1024,))
        loss = (field(features[rows]) - height[rows]).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 40 == 39:
            print(f"step {step + 1}: rmse {loss.item() ** 0.5:.4f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
