"""Train a CNN with a non-local block to clean up rain radar images."""

import time

import torch
import torch.nn.functional as F
from torch import nn


class NonLocal(nn.Module):
    def __init__(self, channels, groups=4):
        super().__init__()
        self.groups = groups
        self.project = nn.Conv2d(channels, 3 * channels, 1, bias=False)
        self.normalise = nn.Softmax(dim=-2)
        self.merge = nn.Conv2d(channels, channels, 1)

    def affinity(self, theta, phi):
        energy = torch.einsum("bgci,bgcj->bgji", theta, phi)  # fault: unfused-attention
        return self.normalise(energy / theta.size(2) ** 0.5)  # fault: unfused-attention

    def forward(self, x):
        theta, phi, g = self.project(x).flatten(2).unflatten(1, (3, self.groups, -1)).unbind(1)
        context = torch.einsum("bgcj,bgji->bgci", g, self.affinity(theta, phi))  # fault: unfused-attention
        return x + self.merge(context.reshape(x.shape))


def radar_frames(count, side=16):
    cells = torch.randn(count, 1, 5, 5)
    rain = F.interpolate(cells, size=side, mode="bicubic").relu()
    return rain + 0.4 * torch.randn_like(rain), rain


torch.manual_seed(14)
echo, rain = radar_frames(256)
net = nn.Sequential(
    nn.Conv2d(1, 32, 5, padding=2),
    nn.GELU(),
    NonLocal(32),
    nn.Conv2d(32, 1, 3, padding=1),
)
optimizer = torch.optim.AdamW(net.parameters(), lr=2e-3)

tic = time.perf_counter()
for epoch in range(4):
    for batch in torch.randperm(len(echo)).view(-1, 16):
        loss = F.smooth_l1_loss(net(echo[batch]), rain[batch])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch + 1}: loss {loss.item():.4f}")
print(f"trained in {time.perf_counter() - tic:.2f} s")
