"""Train an autoencoder on a stream of turbine readings and flag those it reconstructs badly."""

import time

import torch
from torch import nn

SENSORS = 96


class AlarmLevel:
    """A high quantile of the reconstruction error."""

    def __init__(self, quantile):
        self.quantile = quantile
        self.errors = []

    def update(self, errors):
        self.errors.extend(errors)  # fault: step-drift
        ranked = sorted(self.errors)  # fault: step-drift
        return ranked[int(self.quantile * len(ranked))]


def readings(mixing, n):
    state = torch.randn(n, mixing.shape[0])
    return torch.tanh(state @ mixing) + 0.05 * torch.randn(n, SENSORS)


def main():
    torch.manual_seed(11)
    mixing = 0.4 * torch.randn(8, SENSORS)
    stream = readings(mixing, 160 * 640).split(640)
    model = nn.Sequential(
        nn.Linear(SENSORS, 512),
        nn.GELU(),
        nn.Linear(512, 16),
        nn.Linear(16, 512),
        nn.GELU(),
        nn.Linear(512, SENSORS),
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, fused=True)
    alarm = AlarmLevel(0.99)

    start = time.perf_counter()
    for step, x in enumerate(stream, 1):
        error = (model(x) - x).square().mean(dim=1)
        loss = error.mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        level = alarm.update(error.tolist())  # fault: step-drift
        if step % 40 == 0:
            flagged = int((error > level).sum())
            print(f"step {step}: loss {loss.item():.4f}, level {level:.4f}, {flagged} flagged")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
