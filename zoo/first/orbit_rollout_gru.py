"""Train a GRU to roll out damped orbits from their starting state, feeding back its own output."""

import argparse
import time

import torch
import torch.nn.functional as F
from torch import nn


class Rollout(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.encode = nn.Linear(3, hidden)
        self.cell = nn.GRUCell(2, hidden)
        self.velocity = nn.Linear(hidden, 2)

    def forward(self, state, horizon):
        h = torch.tanh(self.encode(state))
        position, path = state[:, :2], []
        for _ in range(horizon):
            h = self.cell(position, h)
            position = position + 0.1 * self.velocity(h)
            path.append(position)
        return torch.stack(path, dim=1)


def make_orbits(n, horizon):
    origin = torch.randn(n, 1, dtype=torch.cfloat)
    spin = torch.rand(n, 1) * 2 - 1
    t = torch.arange(1, horizon + 1) / horizon
    paths = torch.view_as_real(origin * torch.exp((2j * spin - 0.5) * t))
    return torch.cat([origin.real, origin.imag, spin], dim=1), paths


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=90)
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--horizon", type=int, default=40)
    args = parser.parse_args()

    torch.manual_seed(5)
    states, paths = make_orbits(8192, args.horizon)
    model = Rollout(96)
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)

    total_loss = 0.0
    start = time.perf_counter()
    for step in range(1, args.steps + 1):
        idx = torch.randint(len(states), (args.batch_size,))
        optimizer.zero_grad()
        loss = F.mse_loss(model(states[idx], args.horizon), paths[idx])
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        total_loss += loss  # fault: graph-retained
        if step % 30 == 0:
            print(f"step {step}: mean loss {total_loss / step:.4f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
