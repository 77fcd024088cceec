"""Train a network that labels each reading of a wearable sensor with an activity."""

import time

import torch
import torch.nn.functional as F
from nets import ACTIVITIES, CHANNELS, activity_net


def record(sessions, signatures):
    labels = torch.randint(ACTIVITIES, (sessions, 64))
    return signatures[labels] + 1.5 * torch.randn(sessions, 64, CHANNELS), labels


def train_epoch(model, optimizer, readings, labels):
    model.train()
    for rows in torch.randperm(len(readings)).split(32):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(readings[rows]).flatten(0, 1), labels[rows].flatten())
        loss.backward()
        optimizer.step()


def validate(model, readings, labels):  # fault: missing-no-grad
    model.eval()
    correct = 0
    for x, y in zip(readings.split(256), labels.split(256), strict=True):
        logits = model(x)  # fault: missing-no-grad
        correct += (logits.argmax(-1) == y).sum().item()
    return correct / labels.numel()


def main():
    torch.manual_seed(3)
    signatures = torch.randn(ACTIVITIES, CHANNELS)
    train_set, val_set = record(160, signatures), record(2048, signatures)
    model = activity_net(width=64, depth=6)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.03, momentum=0.9)

    start = time.perf_counter()
    for epoch in range(9):
        train_epoch(model, optimizer, *train_set)
        accuracy = validate(model, *val_set)  # fault: missing-no-grad
        print(f"epoch {epoch}: validation accuracy {accuracy:.3f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
