"""Speaker identification from log-mel crops of random duration."""

import random
import time

import torch
import torch.nn.functional as F
from torch import nn

SPEAKERS, BATCH, MELS, STEPS = 1200, 64, 64, 45


def build_model():
    layers, cin = [], 8
    for cout in (64, 128, 256, 512):
        for stride in (1, 2):
            layers += [nn.Conv2d(cin, cout, 3, stride, 1, bias=False), nn.BatchNorm2d(cout), nn.ReLU(True)]
            cin = cout
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(cin, SPEAKERS))


def main():
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True  # fault: conv-config
    rng = random.Random(0)
    with torch.device("cuda"):
        model = build_model().to(memory_format=torch.channels_last)
        mels = torch.randn(BATCH, 8, MELS, 800)
        speakers = torch.randint(SPEAKERS, (BATCH,))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, fused=True)

    for step in range(STEPS):
        if step == 2:
            torch.cuda.synchronize()
            start = time.perf_counter()
        frames = rng.randint(300, 600)
        offset = rng.randint(0, 800 - frames)
        crop = mels[..., offset : offset + frames].contiguous(memory_format=torch.channels_last)
        with torch.autocast("cuda", dtype=torch.bfloat16):
            loss = F.cross_entropy(model(crop), speakers)  # fault: conv-config
        loss.backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)

    torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    print(f"final loss {loss.item():.4f}")
    print(f"trained in {elapsed:.2f} s")


if __name__ == "__main__":
    main()
