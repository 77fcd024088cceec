"""Physics-informed network for the heat equation u_t = KAPPA * u_xx on a rod."""

import math

import torch
from torch import nn

torch.set_num_threads(1)
torch.manual_seed(3)

KAPPA = 0.1
STEPS = 80
POINTS = 256

net = nn.Sequential(nn.Linear(2, 48), nn.Tanh(), nn.Linear(48, 48), nn.Tanh(), nn.Linear(48, 1))
opt = torch.optim.Adam(net.parameters(), lr=5e-3)


def exact(x, t):
    """Fourier series of the solution for a triangular initial profile."""
    total = torch.zeros_like(x)
    for n in range(1, 120, 2):
        weight = 8 / (n * math.pi) ** 2 * (-1) ** (n // 2)
        decay = torch.exp(-KAPPA * (n * math.pi) ** 2 * t)
        total = total + weight * torch.sin(n * math.pi * x) * decay
    return total


def residual(points):
    points = points.clone().requires_grad_(True)
    first = torch.autograd.grad(net(points).sum(), points, create_graph=True)[0]
    second = torch.autograd.grad(first[:, 0].sum(), points, create_graph=True)[0]
    return first[:, 1] - KAPPA * second[:, 0]


def grid_error():
    axis = torch.linspace(0, 1, 21)
    errors = []
    for t in axis:
        ts = t.expand(len(axis))
        guess = net(torch.stack([axis, ts], 1)).squeeze(1)
        errors.append((guess - exact(axis, ts)).square().mean().item())
    return math.sqrt(sum(errors) / len(errors))


history = []
for step in range(STEPS):
    inside = torch.rand(POINTS, 2)
    x0 = torch.rand(64)
    start = torch.stack([x0, torch.zeros(64)], 1)
    ends = torch.stack([torch.randint(2, (64,)).float(), torch.rand(64)], 1)
    physics = residual(inside).square().mean()
    initial = (net(start).squeeze(1) - exact(x0, torch.zeros(64))).square().mean()
    boundary = net(ends).square().mean()
    loss = physics + 5 * initial + boundary
    opt.zero_grad()
    loss.backward()
    opt.step()
    history.append(grid_error())
    if step % 10 == 9:
        print(f"step {step + 1} loss {loss.item():.5f} error {history[-1]:.5f}")

print(f"final error {history[-1]:.5f} best {min(history):.5f}")
print(f"area under the error curve {sum(history):.4f}")
