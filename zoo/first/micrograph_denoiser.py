"""Train a residual convolutional denoiser on synthetic micrographs."""

# zoo: memory=1050
import time

import torch
import torch.nn.functional as F
from torch import nn


class Denoiser(nn.Module):
    def __init__(self, width=32):
        super().__init__()
        self.stem = nn.Conv2d(1, width, 3, padding=1)
        self.mix = nn.Conv2d(width, width, 1)
        self.out = nn.Conv2d(width, 1, 3, padding=1)

    def forward(self, x):
        return x - self.out(F.relu(self.mix(F.relu(self.stem(x)))))


def micrographs(n, size):
    clean = F.interpolate(torch.rand(n, 1, size // 8, size // 8), size=size, mode="bicubic")
    return clean + 0.2 * torch.randn_like(clean), clean


@torch.no_grad()
def psnr(model, noisy, clean):
    model.eval()
    restored = model(noisy)  # fault: memory-pressure
    model.train()
    return -10 * F.mse_loss(restored, clean).log10().item()


def main():
    torch.manual_seed(8)
    noisy, clean = micrographs(1280, 24)
    held_out = micrographs(448, 64)
    model = Denoiser()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)

    start = time.perf_counter()
    for epoch in range(2):
        for idx in torch.randperm(len(noisy)).split(32):
            optimizer.zero_grad()
            F.mse_loss(model(noisy[idx]), clean[idx]).backward()
            optimizer.step()
        score = psnr(model, *held_out)  # fault: memory-pressure
        print(f"epoch {epoch}: validation PSNR {score:.2f} dB")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
