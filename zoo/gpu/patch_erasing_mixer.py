"""Patch MLP classifier trained with random patch erasing."""

import time

import torch
import torch.nn.functional as F
from torch import nn

PATCHES, PATCH_DIM, WIDTH, CLASSES, BATCH, STEPS = 64, 192, 1536, 100, 768, 45


def erase_patches(images, rate=0.25):
    keep = torch.rand(BATCH, PATCHES, 1, device=images.device) > rate
    fill = images.mean(dim=1, keepdim=True)
    erased = torch.empty_like(images)
    for i in range(len(images)):  # fault: python-loop
        erased[i] = torch.where(keep[i], images[i], fill[i])  # fault: python-loop
    return erased


def main():
    torch.manual_seed(0)
    with torch.device("cuda"):
        trunk = nn.Sequential(
            nn.Linear(PATCH_DIM, WIDTH),
            nn.GELU(),
            nn.Linear(WIDTH, 4 * WIDTH),
            nn.GELU(),
            nn.Linear(4 * WIDTH, WIDTH),
        )
        head = nn.Linear(WIDTH, CLASSES)
        images = torch.randn(4, BATCH, PATCHES, PATCH_DIM)
        labels = torch.randint(CLASSES, (4, BATCH))
    optimizer = torch.optim.AdamW([*trunk.parameters(), *head.parameters()], lr=3e-4, fused=True)

    for step in range(STEPS):
        if step == 2:
            torch.cuda.synchronize()
            start = time.perf_counter()
        batch = erase_patches(images[step % 4])
        with torch.autocast("cuda", dtype=torch.bfloat16):
            loss = F.cross_entropy(head(trunk(batch).mean(dim=1)), labels[step % 4])
        loss.backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)

    torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    print(f"final loss {loss.item():.4f}")
    print(f"trained in {elapsed:.2f} s")


if __name__ == "__main__":
    main()
