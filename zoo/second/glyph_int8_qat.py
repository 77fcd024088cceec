"""Trains a small glyph CNN with 8-bit activations (quantisation-aware training)."""

import argparse
import time

import torch
from torch import nn
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset


class QuantReLU(nn.Module):
    def __init__(self):
        super().__init__()
        self.ceiling = 4.0
        self.pending = []

    def forward(self, x):
        x = x.relu()
        if self.training:  # fault: memory-growth
            self.pending += [x.detach()]  # fault: memory-growth
        return torch.fake_quantize_per_tensor_affine(x, self.ceiling / 255, 0, 0, 255)

    def calibrate(self):
        while self.pending:
            self.ceiling += 0.1 * (float(self.pending.pop().amax()) - self.ceiling)


def glyphs(count, classes=10):
    shapes = (torch.rand(classes, 1, 16, 16) > 0.7).float()
    labels = torch.randint(classes, (count,))
    return TensorDataset(shapes[labels] + 1.5 * torch.randn(count, 1, 16, 16), labels)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=96)
    parser.add_argument(
        "--freeze-ranges-at", type=int, default=4, help="epoch from which the ranges stay fixed"
    )
    args = parser.parse_args()

    torch.manual_seed(2)
    data = glyphs(2400)
    loader = DataLoader(
        data, batch_size=None, sampler=BatchSampler(RandomSampler(data), args.batch_size, True)
    )
    quantisers = [QuantReLU(), QuantReLU()]
    model = nn.Sequential(
        nn.Conv2d(1, 12, 3, padding=1),
        quantisers[0],
        nn.Conv2d(12, 32, 3, stride=2, padding=1),
        quantisers[1],
        nn.Flatten(),
        nn.Linear(32 * 8 * 8, 10),
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    t0 = time.perf_counter()
    for epoch in range(args.epochs):
        total = 0.0
        for images, labels in loader:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()
            total += loss.item()
            if epoch < args.freeze_ranges_at:  # fault: memory-growth
                for quantiser in quantisers:
                    quantiser.calibrate()
        print(f"epoch {epoch}: loss {total / len(loader):.3f}, last range {quantisers[-1].ceiling:.2f}")
    print(f"trained in {time.perf_counter() - t0:.2f} s")


if __name__ == "__main__":
    main()
