"""Trains an LSTM on long river-gauge records, updating once for every few days of readings."""

import time

import torch
from torch import nn


class FlowModel(nn.Module):
    def __init__(self, hidden=96):
        super().__init__()
        self.lstm = nn.LSTM(4, hidden, batch_first=True)
        self.flow = nn.Linear(hidden, 1)
        self.state = None

    def forward(self, weather):
        out, self.state = self.lstm(weather, self.state)
        return self.flow(out).squeeze(2)

    def cut(self):
        self.state = tuple(part.data for part in self.state)


def catchments(rivers, hours):
    weather = torch.randn(rivers, 4, hours)
    response = torch.exp(-torch.arange(23.0, -1, -1) / 5) * torch.tensor([0.5, 0.2, -0.2, 0.1]).view(1, 4, 1)
    flow = nn.functional.conv1d(nn.functional.pad(weather, (23, 0)), response).squeeze(1)
    return weather.transpose(1, 2).contiguous(), flow + 0.2 * torch.randn_like(flow)


def fit(model, weather, flow, epochs=4, days_per_update=3):
    optimizer = torch.optim.Adam(model.parameters(), lr=4e-3, fused=True)
    days = list(zip(weather.split(24, 1), flow.split(24, 1), strict=True))
    history = []
    start = time.perf_counter()
    for epoch in range(epochs):
        model.state, running = None, 0
        for day, (x, y) in enumerate(days, 1):
            running += nn.functional.smooth_l1_loss(model(x), y)
            if day % days_per_update == 0:
                (running / days_per_update).backward()
                optimizer.step()
                for weight in model.parameters():
                    weight.grad.mul_(0)
                history.append(running.item() / days_per_update)
                running = 0
                model.cut()
        print(f"epoch {epoch}: loss {sum(history[-10:]) / 10:.4f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    torch.manual_seed(41)
    fit(FlowModel(), *catchments(rivers=64, hours=24 * 90))
