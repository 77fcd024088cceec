"""Fits an occupancy field to points sampled around a shape."""

import os
import tempfile
import time

import torch
import torch.nn.functional as F
from torch import nn

WIDTH, POINTS, STEPS = 768, 196608, 36
SAVE_EVERY = 1


def train(directory):
    with torch.device("cuda"):
        layers = [nn.Linear(8, WIDTH), nn.ReLU()]
        for _ in range(4):
            layers += [nn.Linear(WIDTH, WIDTH), nn.ReLU()]
        model = nn.Sequential(*layers, nn.Linear(WIDTH, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=5e-4, fused=True)

    for step in range(STEPS):
        if step == 2:
            torch.cuda.synchronize()
            start = time.perf_counter()
        points = torch.randn(POINTS, 8, device="cuda")
        inside = (points.square().sum(1, keepdim=True) < 8).float()
        with torch.autocast("cuda", dtype=torch.bfloat16):
            loss = F.binary_cross_entropy_with_logits(model(points), inside)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)
        if (step + 1) % SAVE_EVERY == 0:
            state = {"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save(state, os.path.join(directory, "last.pt"))  # fault: checkpoint-stall

    torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    print(f"final loss {loss.item():.4f}")
    print(f"trained in {elapsed:.2f} s")


if __name__ == "__main__":
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as directory:
        train(directory)
