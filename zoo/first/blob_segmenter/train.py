"""Train a fully convolutional network to segment coloured regions."""

import time

import torch
import torch.nn.functional as F
from scenes import CLASSES, make_scenes
from torch import nn
from torch.utils.data import DataLoader


class Trainer:
    def __init__(self, model, loader):
        self.model = model
        self.loader = loader
        self.optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
        self.outputs = []

    def training_step(self, images, masks):
        logits = self.model(images)
        loss = F.cross_entropy(logits, masks)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.outputs.append((logits.detach(), masks))  # fault: memory-growth

    def recent_accuracy(self, batches=4):
        hits = [(p.argmax(1) == m).float().mean() for p, m in self.outputs[-batches:]]
        return torch.stack(hits).mean().item()

    def fit(self, epochs):
        for epoch in range(epochs):
            for images, masks in self.loader:
                self.training_step(images, masks)
            print(f"epoch {epoch}: pixel accuracy {self.recent_accuracy():.3f}")


if __name__ == "__main__":
    torch.manual_seed(21)
    net = nn.Sequential(
        nn.Conv2d(3, 24, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(24, 24, 3, padding=2, dilation=2),
        nn.ReLU(),
        nn.Conv2d(24, CLASSES, 1),
    )
    trainer = Trainer(net, DataLoader(make_scenes(512), batch_size=32, shuffle=True))
    start = time.perf_counter()
    trainer.fit(epochs=5)
    print(f"trained in {time.perf_counter() - start:.2f} s")
