"""Train a densely connected CNN to segment tissue, one whole slide at a time."""

import time

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class DenseSegmenter(nn.Module):
    def __init__(self, growth=16, depth=4):
        super().__init__()
        self.stem = nn.Conv2d(3, growth, 3, padding=1)
        self.layers = nn.ModuleList(nn.Conv2d(growth * (i + 1), growth, 3, padding=1) for i in range(depth))
        self.classify = nn.Conv2d(growth * (depth + 1), 1, 1)

    def forward(self, slide):
        features = F.relu(self.stem(slide))
        for layer in self.layers:
            features = torch.cat([features, F.relu(layer(features))], dim=1)
        return self.classify(features)


def make_slides(count, side):
    tissue = (F.interpolate(torch.randn(count, 1, 8, 8), size=side, mode="bilinear") > 0).float()
    stain = torch.tensor([0.8, -0.3, 0.5]).view(1, 3, 1, 1)
    return TensorDataset(stain * (tissue - 0.5) + torch.randn(count, 3, side, side), tissue)


def main():
    torch.manual_seed(31)
    loader = DataLoader(make_slides(16, 144), batch_size=1, shuffle=True, num_workers=0)
    model = DenseSegmenter()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)

    start = time.perf_counter()
    for epoch in range(3):
        for index, (slide, tissue) in enumerate(loader):
            loss = F.binary_cross_entropy_with_logits(model(slide), tissue)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(f"epoch {epoch} slide {index}: loss {loss.item():.3f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
