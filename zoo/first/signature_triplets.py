"""Train a signature embedding with a triplet loss."""

import time

import torch
import torch.nn.functional as F
from torch import nn

WRITERS, FEATURES = 200, 256


class Embedder(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(
            nn.Linear(FEATURES, 512), nn.GELU(), nn.Linear(512, 512), nn.GELU(), nn.Linear(512, 64)
        )

    def forward(self, x):
        return F.normalize(self.net(x), dim=-1)


def triplet_loss(anchor, positive, negative, margin=0.5):
    losses = []
    for i in range(len(anchor)):  # fault: python-loop
        near = (anchor[i] - positive[i]).pow(2).sum()
        far = (anchor[i] - negative[i]).pow(2).sum()
        losses.append(F.relu(near - far + margin))
    return torch.stack(losses).mean()


def sample(signatures, size):
    writer = torch.randint(WRITERS, (size,))
    forger = (writer + torch.randint(1, WRITERS, (size,))) % WRITERS
    who = torch.cat([writer, writer, forger])
    return signatures[who, torch.randint(signatures.shape[1], who.shape)]


def main():
    torch.manual_seed(7)
    signatures = 0.5 * torch.randn(WRITERS, 1, FEATURES) + torch.randn(WRITERS, 30, FEATURES)
    model = Embedder()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

    start = time.perf_counter()
    for step in range(42):
        loss = triplet_loss(*model(sample(signatures, 256)).chunk(3))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 20 == 0:
            print(f"step {step:3d} loss {loss.item():.4f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
