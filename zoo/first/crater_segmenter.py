"""Train a fully convolutional network to segment craters in elevation tiles."""

import time

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def make_tiles(count, side=24):
    axis = torch.arange(side)
    row, col = side * torch.rand(2, count, 1, 1, 1)
    radius = 3 + 4 * torch.rand(count, 1, 1, 1)
    masks = ((axis[:, None] - row) ** 2 + (axis - col) ** 2 < radius**2).float()
    return TensorDataset(0.7 * torch.randn_like(masks) - masks, masks)


def block(inputs, outputs):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()
    )


def fit(model, loader, epochs):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    criterion = nn.BCEWithLogitsLoss()
    start = time.perf_counter()
    for epoch in range(epochs):
        for tiles, masks in loader:
            optimizer.zero_grad()
            loss = criterion(model(tiles), masks)
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.4f}")
    return time.perf_counter() - start


if __name__ == "__main__":
    torch.set_num_threads(8)  # fault: thread-oversubscription
    torch.manual_seed(6)
    net = nn.Sequential(block(1, 16), block(16, 32), block(32, 16), nn.Conv2d(16, 1, 1))
    seconds = fit(net, DataLoader(make_tiles(640), batch_size=32, shuffle=True), epochs=2)
    print(f"trained in {seconds:.2f} s")
