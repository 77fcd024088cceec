"""Fine-tunes an LSTM activity recogniser in two stages: the head alone, then the whole network."""

import time

import torch
from engine import Engine, Unfreeze
from torch import nn


class Recogniser(nn.Module):
    def __init__(self, activities):
        super().__init__()
        self.backbone = nn.LSTM(9, 80, batch_first=True)
        self.head = nn.Sequential(nn.Linear(80, 64), nn.Tanh(), nn.Linear(64, activities))

    def forward(self, window):
        return self.head(self.backbone(window)[0].mean(1))


def recordings(count, activities):
    labels = torch.randint(activities, (count,))
    gait = torch.sin(torch.rand(activities, 1, 9) * torch.arange(32.0).view(1, 32, 1))
    return 0.4 * gait[labels] + torch.randn(count, 32, 9), labels


if __name__ == "__main__":
    torch.manual_seed(17)
    windows, labels = recordings(3072, activities=7)
    batches = list(zip(windows.split(128), labels.split(128), strict=True))
    model = Recogniser(activities=7)
    model.backbone.requires_grad_(False)
    engine = Engine(model, callbacks=[Unfreeze(model.backbone, at_epoch=4, lr=5e-4)])
    start = time.perf_counter()
    engine.fit(batches, epochs=12)
    print(f"trained in {time.perf_counter() - start:.2f} s")
