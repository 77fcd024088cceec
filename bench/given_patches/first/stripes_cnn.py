"""Train a small image classifier on noisy stripes, with augmentation and validation."""

import argparse

import torch
import torch.nn.functional as F
from torch import nn


def make_images(count):
    labels = torch.randint(6, (count,))
    grid = torch.arange(16.0)
    waves = torch.sin((0.5 + 0.4 * (labels // 2))[:, None] * grid + 6.28 * torch.rand(count, 1))
    upright = (labels % 2 == 0)[:, None, None, None]
    stripes = torch.where(upright, waves[:, None, None, :], waves[:, None, :, None])
    return 120 + 24 * stripes + 40 * torch.randn(count, 3, 16, 16), labels


def normalise(images, reference):
    mean, std = reference.mean((0, 2, 3), keepdim=True), reference.std((0, 2, 3), keepdim=True)
    return (images - mean) / std


def augment(images):
    out = []
    for image in images:
        top, left = torch.randint(5, (2,)).tolist()
        image = F.pad(image, (2, 2, 2, 2))[:, top : top + 16, left : left + 16]
        if torch.rand(1).item() < 0.5:
            image = image.flip(-1)
        out.append(image * (0.8 + 0.4 * torch.rand(1)))
    return torch.stack(out)


def validate(model, images, labels):
    model.eval()
    loss, correct = 0.0, 0
    for image, label in zip(images.split(1), labels.split(1), strict=True):
        logits = model(image)
        loss += F.cross_entropy(logits, label, reduction="sum").item()
        correct += (logits.argmax(1) == label).sum().item()
    return loss / len(labels), correct / len(labels)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(args.seed)
    train_x, train_y = make_images(1536)
    val_x, val_y = make_images(800)
    model = nn.Sequential(
        nn.Conv2d(3, 12, 3, stride=2, padding=1),
        nn.BatchNorm2d(12),
        nn.ReLU(),
        nn.Conv2d(12, 24, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(24 * 16, 6),
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9, weight_decay=5e-4)
    for epoch in range(args.epochs):
        model.train()
        losses = []
        for rows in torch.randperm(len(train_x)).split(args.batch_size):
            batch = augment(normalise(train_x[rows], train_x))
            loss = F.cross_entropy(model(batch), train_y[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        val_loss, accuracy = validate(model, normalise(val_x, train_x), val_y)
        print(f"epoch {epoch} train {sum(losses) / len(losses):.4f} val {val_loss:.4f} acc {accuracy:.3f}")


if __name__ == "__main__":
    main()
