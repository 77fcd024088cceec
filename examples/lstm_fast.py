"""Tells rising tones from falling ones with a small LSTM, as lstm_slow.py does, but mended.

Spectrograms are computed once and with torch, batches hold 32 samples, and validation builds no graphs.
"""

import argparse
import math

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

FRAMES, BANDS, FRAME_LENGTH = 16, 12, 96


def spectrogram(waves):
    """The strength of each band in each frame."""
    frames = waves.unflatten(-1, (FRAMES, FRAME_LENGTH))
    return torch.fft.rfft(frames)[..., 1 : BANDS + 1].abs() / FRAME_LENGTH


class Chirps(Dataset):
    def __init__(self, count):
        self.labels = torch.randint(2, (count,))
        time = torch.linspace(0, 1, FRAMES * FRAME_LENGTH)
        pitch = 6 + (self.labels[:, None] * 2 - 1) * (time - 0.5) * (2 + 4 * torch.rand(count, 1))
        phase = 2 * math.pi * pitch.cumsum(1) / FRAME_LENGTH
        self.frames = spectrogram(phase.sin() + 0.5 * torch.randn_like(phase))

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return self.frames[index], self.labels[index]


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


@torch.no_grad()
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
    train_loader = DataLoader(Chirps(256), batch_size=32, shuffle=True)
    valid_loader = DataLoader(Chirps(96), batch_size=32)
    model = Classifier()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    for epoch in range(1, epochs + 1):
        loss = train_epoch(model, train_loader, optimizer)
        print(f"epoch {epoch}: loss {loss:.4f}, accuracy {validate(model, valid_loader):.0%}")


if __name__ == "__main__":
    main()
