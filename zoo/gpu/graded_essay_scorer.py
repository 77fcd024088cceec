"""Transformer that scores essays from sentence embeddings, validated as it trains."""

import time

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

WIDTH, LENGTH, BATCH, STEPS = 256, 128, 64, 40


def batch_loss(model, essays, grades):
    with torch.autocast("cuda", dtype=torch.bfloat16), sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        return F.mse_loss(model(essays).mean(dim=(1, 2)), grades)


def validate(model, essays, grades):
    model.eval()
    losses = [
        batch_loss(model, *batch) for batch in zip(essays, grades, strict=False)
    ]  # fault: missing-no-grad
    model.train()
    return torch.stack(losses).mean().item()


def main():
    torch.manual_seed(0)
    with torch.device("cuda"):
        blocks = [
            nn.TransformerEncoderLayer(1024, 16, 4096, 0.0, batch_first=True, norm_first=True)
            for _ in range(4)
        ]
        model = nn.Sequential(nn.Linear(WIDTH, 1024), *blocks, nn.LayerNorm(1024), nn.Linear(1024, 1))
        essays = torch.randn(10, 3 * BATCH, LENGTH, WIDTH)
        grades = torch.rand(10, 3 * BATCH)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

    for step in range(STEPS):
        if step == 2:
            torch.cuda.synchronize()
            start = time.perf_counter()
        loss = batch_loss(model, essays[step % 6], grades[step % 6])
        loss.backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)
        if step % 5 == 4:
            score = validate(model, essays[6:], grades[6:])  # fault: missing-no-grad
            print(f"step {step}: validation loss {score:.4f}")

    torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    print(f"final loss {loss.item():.4f}")
    print(f"trained in {elapsed:.2f} s")


if __name__ == "__main__":
    main()
