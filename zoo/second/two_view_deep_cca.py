"""Train two encoders with deep canonical correlation analysis on paired views."""

import argparse
import gc
import os
import time

import numpy as np
import torch
from torch import nn


def paired_views(count, width):
    rng = np.random.default_rng(43)
    shared = rng.normal(size=(count, 8))
    views = [
        np.tanh(shared @ rng.normal(size=(8, width))) + 2 * rng.normal(size=(count, width)) for _ in "ab"
    ]
    return [torch.from_numpy(view).float() for view in views]


def correlation(a, b):
    size = a.shape[1]
    joint = torch.cov(torch.cat([a, b], dim=1).T).double() + 1e-3 * torch.eye(2 * size, dtype=torch.float64)
    cross = joint[:size, size:]
    left = torch.linalg.solve(joint[:size, :size], cross)
    right = torch.linalg.solve(joint[size:, size:], cross.T)
    return torch.trace(left @ right).float() / size


def encoder(width):
    return nn.Sequential(
        nn.Linear(width, 384), nn.ReLU(), nn.Linear(384, 384), nn.ReLU(), nn.Linear(384, 8, bias=False)
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--threads", type=int, default=64)
    parser.add_argument("--debug", action="store_true")
    args = parser.parse_args()
    torch.manual_seed(43)
    torch.set_num_threads(min(args.threads, len(os.sched_getaffinity(0))))
    torch.autograd.set_detect_anomaly(args.debug)

    first, second = paired_views(16384, 96)
    gc.collect()
    encoders = nn.ModuleList([encoder(96), encoder(96)])
    optimizer = torch.optim.Adam(encoders.parameters(), lr=5e-4, fused=True)

    start = time.perf_counter()
    for epoch in range(args.epochs):
        for a, b in zip(first.split(1024), second.split(1024), strict=True):
            score = correlation(encoders[0](a), encoders[1](b))
            optimizer.zero_grad()
            (-score).backward()
            optimizer.step()
        print(f"epoch {epoch}: mean squared correlation {score.item():.3f}")
    torch.save(encoders.state_dict(), "deep_cca.pt")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
