"""Neural surrogate for the price of a basket option."""

import time

import torch
import torch.nn.functional as F
from torch import nn

ASSETS, WIDTH, BATCH, STEPS = 64, 2048, 16384, 45


def simulate(count):
    spots = 0.5 + torch.rand(count, ASSETS, dtype=torch.float64, device="cuda")  # fault: float64
    prices = F.softplus(spots.mean(dim=1, keepdim=True) - 1.0, beta=20)
    return spots, prices


def main():
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("high")
    spots, prices = simulate(8 * BATCH)
    with torch.device("cuda"):
        layers = [nn.Linear(ASSETS, WIDTH), nn.SiLU()]
        for _ in range(3):
            layers += [nn.Linear(WIDTH, WIDTH), nn.SiLU()]
    model = nn.Sequential(*layers, nn.Linear(WIDTH, 1, device="cuda")).to(spots.dtype)  # fault: float64
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4, fused=True)

    for step in range(STEPS):
        if step == 2:
            torch.cuda.synchronize()
            start = time.perf_counter()
        rows = slice(step % 8 * BATCH, (step % 8 + 1) * BATCH)
        loss = F.mse_loss(model(spots[rows]), prices[rows])  # fault: float64
        loss.backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)

    torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    print(f"final loss {loss.item():.4f}")
    print(f"trained in {elapsed:.2f} s")


if __name__ == "__main__":
    main()
