"""Train a flow-matching model on a ring of points and score its samples as it goes."""

import argparse
import math
import time

import torch
from torch import nn


class Flow(nn.Module):
    def __init__(self, width=128):
        super().__init__()
        self.net = nn.Sequential(
            nn.Linear(3, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, 2)
        )

    def forward(self, x, t):
        return self.net(torch.cat([x, t.expand(len(x), 1)], dim=1))

    def sample(self, count, steps, guidance=None):
        x = torch.randn(count, 2)
        with torch.set_grad_enabled(guidance is not None):  # fault: missing-no-grad
            for t in torch.arange(steps) / steps:
                velocity = self(x, t)  # fault: missing-no-grad
                if guidance:
                    probe = x.detach().requires_grad_()
                    (pull,) = torch.autograd.grad(off_ring(probe).sum(), probe)
                    velocity = velocity - guidance * pull
                x = x + velocity / steps
        return x.detach()


def off_ring(points):
    return (points.norm(dim=1) - 2).square()


def ring(count):
    angle = torch.rand(count) * math.tau
    return 2 * torch.stack([angle.cos(), angle.sin()], dim=1) + 0.05 * torch.randn(count, 2)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--guidance", type=float, default=0.0)  # fault: missing-no-grad
    args = parser.parse_args()
    torch.manual_seed(1)
    flow = Flow()
    optimizer = torch.optim.Adam(flow.parameters(), lr=3e-3, fused=True)

    start = time.perf_counter()
    for step in range(1, args.steps + 1):
        data, noise, t = ring(1024), torch.randn(1024, 2), torch.rand(1024, 1)
        loss = (flow(noise.lerp(data, t), t) - (data - noise)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 25 == 0:
            error = off_ring(flow.sample(4096, 64, args.guidance)).mean()
            print(f"step {step}: loss {loss.item():.3f}, sample error {error.item():.3f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
