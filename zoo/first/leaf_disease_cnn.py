"""Train a small CNN to tell leaf diseases apart from a few hundred photos."""

import argparse
import time

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class LeafNet(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 24, 3, padding=1)
        self.conv2 = nn.Conv2d(24, 48, 3, padding=1)
        self.fc = nn.Linear(48 * 4 * 4, classes)

    def forward(self, x):
        x = F.avg_pool2d(F.relu(self.conv1(x)), 2)
        x = F.avg_pool2d(F.relu(self.conv2(x)), 2)
        return self.fc(x.flatten(1))


def make_photos(count, classes):
    patterns = torch.randn(classes, 3, 16, 16)
    labels = torch.randint(classes, (count,))
    return TensorDataset(0.4 * patterns[labels] + torch.randn(count, 3, 16, 16), labels)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=24)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    torch.manual_seed(1)
    torch.set_num_threads(1)

    loader = DataLoader(  # fault: worker-restart
        make_photos(320, 6),
        batch_size=args.batch_size,
        shuffle=True,
        num_workers=args.workers,
    )
    model = LeafNet(6)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    start = time.perf_counter()
    for epoch in range(args.epochs):
        for images, labels in loader:
            loss = F.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        if epoch % 6 == 5:
            print(f"epoch {epoch + 1} loss {loss.item():.4f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
