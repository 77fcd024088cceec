"""Train a denoising autoencoder on spectra and report its tail error on held-out ones."""

import time
from collections import defaultdict

import torch
import torch.nn.functional as F
from torch import nn

BINS = 512


class Outputs:
    """Gathers named per-batch results over one evaluation."""

    def __init__(self):
        self.columns = defaultdict(lambda: torch.empty(0, BINS))

    def update(self, **values):
        for name, value in values.items():
            self.columns[name] = torch.row_stack((self.columns[name], value))  # fault: growing-cat

    def __getitem__(self, name):
        return self.columns[name]


def make_spectra(count):
    centres = torch.linspace(0.05, 0.95, 24)[:, None]
    peaks = (-(((torch.linspace(0, 1, BINS) - centres) / 0.02) ** 2)).clamp(min=-20).exp()
    clean = torch.rand(count, 24) @ peaks
    return clean + 0.3 * torch.randn_like(clean), clean


@torch.inference_mode()
def evaluate(model, noisy, clean):
    outputs = Outputs()
    for x, y in zip(noisy.split(128), clean.split(128), strict=True):
        outputs.update(residual=model(x) - y)
    return outputs["residual"].norm(dim=1).quantile(0.99).item()


def main():
    torch.manual_seed(3)
    noisy, clean = make_spectra(12288)
    held_out = make_spectra(16384)
    model = nn.Sequential(nn.Linear(BINS, 192), nn.GELU(), nn.Linear(192, BINS))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, fused=True)

    start = time.perf_counter()
    for epoch in range(5):
        for x, y in zip(noisy.split(256), clean.split(256), strict=True):
            optimizer.zero_grad()
            F.mse_loss(model(x), y).backward()
            optimizer.step()
        print(f"epoch {epoch}: 99th percentile error {evaluate(model, *held_out):.3f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
