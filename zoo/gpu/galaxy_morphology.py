"""VGG-style classifier of galaxy cut-outs."""

import time

import torch
import torch.nn.functional as F
from torch import nn

BATCH, CLASSES, STEPS = 128, 10, 40
torch.manual_seed(0)
torch.backends.cudnn.enabled = False  # fault: conv-config


def block(cin, cout, stride=1):
    return nn.Sequential(
        nn.Conv2d(cin, cout, 3, stride, 1, bias=False), nn.BatchNorm2d(cout), nn.ReLU(inplace=True)
    )


with torch.device("cuda"):
    model = nn.Sequential(
        block(8, 128),
        block(128, 128),
        block(128, 256, 2),
        block(256, 256),
        block(256, 512, 2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(512, CLASSES),
    ).to(memory_format=torch.channels_last)
    cutouts = torch.randn(4 * BATCH, 8, 96, 96).contiguous(memory_format=torch.channels_last)
    classes = torch.randint(CLASSES, (4 * BATCH,))
optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9, fused=True)

for step in range(STEPS):
    if step == 2:
        torch.cuda.synchronize()
        start = time.perf_counter()
    rows = slice(step % 4 * BATCH, (step % 4 + 1) * BATCH)
    with torch.autocast("cuda", dtype=torch.bfloat16):
        loss = F.cross_entropy(model(cutouts[rows]), classes[rows])  # fault: conv-config
    loss.backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)

torch.cuda.synchronize()
elapsed = time.perf_counter() - start
print(f"final loss {loss.item():.4f}")
print(f"trained in {elapsed:.2f} s")
