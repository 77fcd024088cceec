"""Train an LSTM to forecast the next readings of vibration sensors."""

import time

import torch
from hooks import KeepBest, Progress, fire
from torch import nn


class Forecaster(nn.Module):
    def __init__(self, horizon):
        super().__init__()
        self.lstm = nn.LSTM(4, 128, batch_first=True)
        self.head = nn.Linear(128, 4 * horizon)

    def forward(self, history):
        return self.head(self.lstm(history)[0][:, -1]).unflatten(1, (-1, 4))


def main():
    torch.manual_seed(19)
    rate, phase = 0.2 + 0.4 * torch.rand(2560, 1, 4), 6.28 * torch.rand(2560, 1, 4)
    series = (rate * torch.arange(28)[:, None] + phase).sin() + 0.1 * torch.randn(2560, 28, 4)
    model = Forecaster(horizon=4)
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
    hooks = [Progress(), KeepBest("forecaster.npz")]
    smoothed = 0.6

    start = time.perf_counter()
    for _ in range(4):
        for window in series.split(128):
            loss = nn.functional.mse_loss(model(window[:, :24]), window[:, 24:])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            smoothed = 0.9 * smoothed + 0.1 * loss.item()
            fire(hooks, "batch", model, smoothed)
        fire(hooks, "epoch", model, smoothed)
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
