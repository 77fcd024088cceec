"""Train an LSTM that forecasts river flow from rainfall, keeping the best model."""

import gc
import json
import tempfile
import time
from pathlib import Path

import torch
from torch import nn


class Forecaster(nn.Module):
    def __init__(self, gauges, hidden=96):
        super().__init__()
        self.lstm = nn.LSTM(gauges, hidden, batch_first=True)
        self.head = nn.Linear(hidden, 1)

    def forward(self, rain):
        return self.head(self.lstm(rain)[0][:, -1]).squeeze(1)


class Experiment:
    def __init__(self, folder):
        rain = torch.randn(4608, 30, 6)
        flow = rain.mean(2) @ 0.85 ** torch.arange(29, -1, -1) + 0.2 * torch.randn(4608)
        self.rain, self.val_rain = rain.split(4096)
        self.flow, self.val_flow = flow.split(4096)
        self.folder = folder
        self.model = Forecaster(6)
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=1e-3)
        self.history = []

    @torch.no_grad()
    def score(self):
        return nn.functional.mse_loss(self.model(self.val_rain), self.val_flow).item()

    def run(self, epochs):
        best = float("inf")
        for epoch in range(epochs):
            for rows in torch.randperm(len(self.rain)).split(128):
                loss = nn.functional.mse_loss(self.model(self.rain[rows]), self.flow[rows])
                self.optimizer.zero_grad()
                loss.backward()
                self.optimizer.step()
                self.history.append(loss.item())
            error = self.score()
            print(f"epoch {epoch}: train {self.history[-1]:.4f} validation {error:.4f}")
            if error < best:
                best = error
                torch.save(self.model.state_dict(), self.folder / "best.pt")
        (self.folder / "history.json").write_text(json.dumps(self.history))


if __name__ == "__main__":
    torch.manual_seed(12)
    with tempfile.TemporaryDirectory() as folder:
        experiment = Experiment(Path(folder))
        gc.collect()
        start = time.perf_counter()
        experiment.run(epochs=5)
        print(f"trained in {time.perf_counter() - start:.2f} s")
