"""Train a 1-D CNN to spot keywords in one-second clips."""

import time

import torch
from audio import KEYWORDS, Keywords
from torch import nn
from torch.utils.data import DataLoader


def main():
    torch.manual_seed(0)
    loader = DataLoader(Keywords(512), batch_size=64, shuffle=True)  # fault: data-loading
    model = nn.Sequential(
        nn.Conv1d(64, 96, 5, padding=2),
        nn.ReLU(),
        nn.Conv1d(96, 96, 5, padding=2),
        nn.ReLU(),
        nn.AdaptiveAvgPool1d(1),
        nn.Flatten(),
        nn.Linear(96, KEYWORDS),
    )
    criterion = nn.CrossEntropyLoss(label_smoothing=0.1)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)

    start = time.perf_counter()
    for epoch in range(6):
        total = 0.0
        for features, labels in loader:
            optimizer.zero_grad()
            loss = criterion(model(features), labels)
            loss.backward()
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(loader):.3f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
