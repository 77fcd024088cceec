"""Tells rising tones from falling ones with a small LSTM, and makes three classic mistakes on the way.

    hotstep run examples/lstm_slow.py

lstm_fast.py is the same script, mended.
"""

import argparse
import math

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

FRAMES, BANDS, FRAME_LENGTH = 16, 12, 96


def spectrogram(wave):
    """The strength of each band in each frame, one multiplication at a time."""
    frames = [wave[start : start + FRAME_LENGTH] for start in range(0, len(wave), FRAME_LENGTH)]
    return [[band_strength(frame, band + 1) for band in range(BANDS)] for frame in frames]


def band_strength(frame, band):
    turn = 2 * math.pi * band / FRAME_LENGTH
    total = sum(value * complex(math.cos(turn * i), math.sin(turn * i)) for i, value in enumerate(frame))
    return abs(total) / FRAME_LENGTH


class Chirps(Dataset):
    def __init__(self, count):
        self.labels = torch.randint(2, (count,))
        time = torch.linspace(0, 1, FRAMES * FRAME_LENGTH)
        pitch = 6 + (self.labels[:, None] * 2 - 1) * (time - 0.5) * (2 + 4 * torch.rand(count, 1))
        phase = 2 * math.pi * pitch.cumsum(1) / FRAME_LENGTH
        self.waves = phase.sin() + 0.5 * torch.randn_like(phase)

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return torch.tensor(spectrogram(self.waves[index].tolist())), self.labels[index]


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(BANDS, 64, num_layers=2, batch_first=True)
        self.head = nn.Linear(64, 2)

    def forward(self, frames):
        states, _ = self.lstm(frames)
        return self.head(states[:, -1])


def train_epoch(model, loader, optimizer):
    model.train()
    total = 0.0
    for frames, labels in loader:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(frames), labels)
        loss.backward()
        optimizer.step()
        total += loss.item()
    return total / len(loader)


def validate(model, loader):
    model.eval()
    correct = 0
    for frames, labels in loader:
        scores = model(frames)
        correct += (scores.argmax(1) == labels).sum().item()
    return correct / len(loader.dataset)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=3)
    epochs = parser.parse_args().epochs

    torch.manual_seed(0)
    train_loader = DataLoader(Chirps(256), batch_size=1, shuffle=True)
    valid_loader = DataLoader(Chirps(96), batch_size=1)
    model = Classifier()
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for epoch in range(1, epochs + 1):
        loss = train_epoch(model, train_loader, optimizer)
        print(f"epoch {epoch}: loss {loss:.4f}, accuracy {validate(model, valid_loader):.0%}")


if __name__ == "__main__":
    main()
