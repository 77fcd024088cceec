"""Train an Elman network to forecast tide gauges a few readings ahead."""

import math
import time
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn
from torch.optim.lr_scheduler import OneCycleLR


@dataclass
class Config:
    hidden: int = 128
    window: int = 64
    lead: int = 6
    batch_size: int = 96
    steps: int = 180
    max_lr: float = 0.05  # fault: exploding-gradient


class Forecaster(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.rnn = nn.RNN(1, hidden, nonlinearity="relu", batch_first=True)
        self.readout = nn.Linear(hidden, 1)

    def forward(self, x):
        return self.readout(self.rnn(x)[0])


def gauges(n, length):
    t = torch.arange(length)
    period = 20 + 10 * torch.rand(n, 1)
    level = torch.sin(2 * math.pi * (t / period + torch.rand(n, 1)))
    return (level + 0.1 * torch.randn(n, length)).unsqueeze(-1)


def train(cfg):
    torch.manual_seed(4)
    series = gauges(4096, cfg.window + cfg.lead)
    model = Forecaster(cfg.hidden)
    optimizer = torch.optim.Adam(model.parameters())
    schedule = OneCycleLR(optimizer, cfg.max_lr, total_steps=cfg.steps, div_factor=200)

    start = time.perf_counter()
    for step in range(1, cfg.steps + 1):
        batch = series[torch.randint(len(series), (cfg.batch_size,))]
        loss = F.smooth_l1_loss(model(batch[:, : cfg.window]), batch[:, cfg.lead :])
        optimizer.zero_grad()
        loss.backward()  # fault: exploding-gradient
        optimizer.step()  # fault: exploding-gradient
        schedule.step()
        if step % 30 == 0:
            print(f"step {step}: loss {loss.item():.4f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    train(Config())
