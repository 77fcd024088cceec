"""Train a small vision transformer on oriented gratings, four micro-batches to an update."""

import math
import time

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

ANGLES, ACCUMULATION_STEPS = 10, 4


class ViT(nn.Module):
    def __init__(self, dim=96):
        super().__init__()
        self.patchify = nn.Conv2d(1, dim, 6, stride=6)
        self.position = nn.Parameter(0.02 * torch.randn(25, dim))
        self.block = nn.TransformerEncoderLayer(dim, 4, 4 * dim, dropout=0.0, batch_first=True)
        self.head = nn.Linear(dim, ANGLES)

    def forward(self, x):
        patches = self.patchify(x).flatten(2).transpose(1, 2)
        return self.head(self.block(patches + self.position).mean(dim=1))


def gratings(n):
    labels = torch.randint(ANGLES, (n,))
    angle = (labels * math.pi / ANGLES).view(n, 1, 1, 1)
    axis = torch.arange(30.0)
    phase = angle.cos() * axis + angle.sin() * axis[:, None] + 6.28 * torch.rand(n, 1, 1, 1)
    return TensorDataset(phase.sin() + torch.randn(n, 1, 30, 30), labels)


def main():
    torch.manual_seed(31)
    loader = DataLoader(gratings(2112), batch_size=48, shuffle=True)
    model = ViT()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)

    start = time.perf_counter()
    for epoch in range(4):
        epoch_loss = 0.0
        for i, (images, labels) in enumerate(loader, 1):
            loss = F.cross_entropy(model(images), labels)
            (loss / ACCUMULATION_STEPS).backward()
            epoch_loss += loss.item()
            if i % ACCUMULATION_STEPS == 0:
                nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad(set_to_none=False)
        print(f"epoch {epoch}: loss {epoch_loss / len(loader):.4f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
