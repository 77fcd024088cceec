"""Fits a neural ODE to the end points of trajectories with a midpoint integrator."""

import time

import torch
import torch.nn.functional as F
from torch import nn

STATE, HIDDEN, BATCH, SUBSTEPS, STEPS = 16, 256, 2048, 40, 50


class Trainer:
    def __init__(self):
        with torch.device("cuda"):
            self.field = nn.Sequential(
                nn.Linear(STATE, HIDDEN),
                nn.Tanh(),
                nn.Linear(HIDDEN, HIDDEN),
                nn.Tanh(),
                nn.Linear(HIDDEN, STATE),
            )
        self.optimizer = torch.optim.Adam(self.field.parameters(), lr=1e-3, fused=True)

    def integrate(self, y, dt=1 / SUBSTEPS):
        for _ in range(SUBSTEPS):
            middle = y.add(self.field(y), alpha=dt / 2)  # fault: launch-bound
            y = y.add(self.field(middle), alpha=dt)  # fault: launch-bound
        return y

    def step(self, pair):
        self.optimizer.zero_grad(set_to_none=True)
        loss = F.mse_loss(self.integrate(pair[0]), pair[1])
        loss.backward()  # fault: launch-bound
        self.optimizer.step()
        return loss.detach()

    def fit(self, pairs):
        for step in range(STEPS):
            if step == 2:
                torch.cuda.synchronize()
                start = time.perf_counter()
            loss = self.step(pairs[step % len(pairs)])
        torch.cuda.synchronize()
        elapsed = time.perf_counter() - start
        print(f"final loss {loss.item():.4f}")
        print(f"trained in {elapsed:.2f} s")


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("high")
    initial = torch.randn(8, BATCH, STATE, device="cuda")
    Trainer().fit(torch.stack([initial, 0.8 * initial.roll(1, -1)], dim=1))
