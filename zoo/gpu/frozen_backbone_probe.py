"""Trains an MLP probe on the features of a frozen backbone."""

import time

import torch
import torch.nn.functional as F
from torch import nn

INPUTS, FEATURES, CLASSES, BATCH, STEPS = 256, 512, 100, 512, 50


@torch.no_grad()
def extract_features(samples):
    with torch.device("cuda"):
        backbone = nn.Sequential(nn.Linear(INPUTS, 2048), nn.GELU(), nn.Linear(2048, FEATURES)).eval()
    return backbone(samples).cpu()  # fault: gpu-unused


def fit_probe(features, labels):
    probe = nn.Sequential(
        nn.Linear(FEATURES, 1024), nn.ReLU(), nn.Linear(1024, 512), nn.ReLU(), nn.Linear(512, CLASSES)
    )
    probe.to(features.device)  # fault: gpu-unused
    labels = labels.to(features.device)
    optimizer = torch.optim.AdamW(probe.parameters(), lr=1e-3, fused=True)
    for step in range(STEPS):
        if step == 2:
            torch.cuda.synchronize()
            start = time.perf_counter()
        shard = step % len(features)
        loss = F.cross_entropy(probe(features[shard]), labels[shard])  # fault: gpu-unused
        loss.backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)
    torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    print(f"final loss {loss.item():.4f}")
    print(f"trained in {elapsed:.2f} s")


def main():
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("high")
    samples = torch.randn(8, BATCH, INPUTS, device="cuda")
    fit_probe(extract_features(samples), torch.randint(CLASSES, (8, BATCH)))


if __name__ == "__main__":
    main()
