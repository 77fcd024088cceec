"""Trains a residual MLP as a surrogate for an airfoil solver, with a stepped learning rate."""

import time

import torch
from torch import nn

CONFIG = {
    "steps": 280,
    "batch": 512,
    "width": 160,
    "blocks": 4,
    "lr": 2e-3,
    "drop_at": (0.6, 0.8),
    "drop_factor": 5,  # fault: exploding-gradient
}


class Surrogate(nn.Module):
    def __init__(self, width, blocks):
        super().__init__()
        self.lift = nn.Linear(12, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width)) for _ in range(blocks)
        )
        self.read = nn.Linear(width, 3)

    def forward(self, shape):
        h = self.lift(shape)
        for block in self.blocks:
            h = h + block(h)
        return self.read(h)


def optimisation(model, cfg):
    optimizer = torch.optim.AdamW(model.parameters(), lr=cfg["lr"], fused=True)  # fault: exploding-gradient
    milestones = [int(share * cfg["steps"]) for share in cfg["drop_at"]]
    schedule = torch.optim.lr_scheduler.MultiStepLR(
        optimizer, milestones, cfg["drop_factor"]
    )  # fault: exploding-gradient
    return optimizer, schedule


torch.manual_seed(5)
shapes = torch.randn(20_000, 12)
forces = torch.sin(shapes @ torch.randn(12, 24) / 3) @ torch.randn(24, 3) / 3 + 0.1 * torch.randn(20_000, 3)
model = Surrogate(CONFIG["width"], CONFIG["blocks"])
optimizer, schedule = optimisation(model, CONFIG)

clock = time.perf_counter()
for step, rows in enumerate(torch.randint(len(shapes), (CONFIG["steps"], CONFIG["batch"]))):
    error = (model(shapes[rows]) - forces[rows]).square().mean()
    error.backward()
    optimizer.step()
    schedule.step()
    model.zero_grad()
    if step % 40 == 39:
        print(f"{step + 1:4d}  mse {error.item():.4g}")
print(f"trained in {time.perf_counter() - clock:.2f} s")
