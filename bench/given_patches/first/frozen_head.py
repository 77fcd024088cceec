"""Fine-tune a classification head on top of a frozen signal encoder."""

import argparse

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def make_signals(count):
    labels = torch.randint(8, (count,))
    phase = 6.28 * torch.rand(count, 4, 1)
    tones = torch.sin((0.3 + 0.3 * labels)[:, None, None] * torch.arange(64.0) + phase)
    return TensorDataset(tones + 0.8 * torch.randn(count, 4, 64), labels)


def make_backbone():
    layers = []
    for inputs in (4, 48, 48, 48):
        conv = nn.Conv1d(inputs, 48, 5, padding=2)
        nn.init.kaiming_normal_(conv.weight)
        layers += [conv, nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten()).eval()


def evaluate(backbone, head, loader):
    head.eval()
    loss, correct, seen = 0.0, 0, 0
    for x, y in loader:
        logits = head(backbone(x))
        loss += F.cross_entropy(logits, y, reduction="sum").item()
        correct += (logits.argmax(1) == y).sum().item()
        seen += len(y)
    return loss / seen, correct / seen


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=7)
    parser.add_argument("--lr", type=float, default=5e-3)
    args = parser.parse_args()
    torch.set_num_threads(1)
    train_set, val_set = make_signals(1280), make_signals(384)
    backbone = make_backbone()
    head = nn.Sequential(nn.BatchNorm1d(48), nn.Linear(48, 64), nn.ReLU(), nn.Dropout(0.2), nn.Linear(64, 8))
    train_loader = DataLoader(train_set, batch_size=32, shuffle=True)
    val_loader = DataLoader(val_set, batch_size=32)
    optimizer = torch.optim.AdamW(head.parameters(), lr=args.lr)
    for epoch in range(args.epochs):
        head.train()
        losses = []
        for x, y in train_loader:
            loss = F.cross_entropy(head(backbone(x)), y, label_smoothing=0.05)
            backbone.zero_grad()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        val_loss, accuracy = evaluate(backbone, head, val_loader)
        print(f"epoch {epoch} train {sum(losses) / len(losses):.4f} val {val_loss:.4f} acc {accuracy:.3f}")


if __name__ == "__main__":
    main()
