"""Flow-matching model over image latents, run on a stream of its own."""

import time

import torch
import torch.nn.functional as F
from torch import nn

LATENT, WIDTH, BATCH, STEPS = 1024, 4096, 32768, 60


class Velocity(nn.Module):
    def __init__(self):
        super().__init__()
        self.state, self.clock = nn.Linear(LATENT, WIDTH), nn.Linear(64, WIDTH)
        self.body = nn.Sequential(*[nn.Sequential(nn.SiLU(), nn.Linear(WIDTH, WIDTH)) for _ in range(4)])
        self.out = nn.Linear(WIDTH, LATENT)
        self.register_buffer("frequencies", torch.linspace(1, 30, 64))

    def forward(self, x, t):
        return self.out(self.body(self.state(x) + self.clock(torch.sin(t * self.frequencies))))


def train():
    with torch.device("cuda"):
        model = Velocity()
        latents = torch.randn(4, BATCH, LATENT)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    for step in range(STEPS):
        if step == 2:
            torch.cuda.synchronize()
            start = time.perf_counter()
        target = latents[step % 4]
        noise, t = torch.randn_like(target), torch.rand(BATCH, 1, device="cuda")
        with torch.autocast("cuda", dtype=torch.bfloat16):
            loss = F.mse_loss(model(torch.lerp(noise, target, t), t), target - noise)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)
    torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    print(f"final loss {loss.item():.4f}")
    print(f"trained in {elapsed:.2f} s")


if __name__ == "__main__":
    torch.manual_seed(0)
    with torch.cuda.stream(torch.cuda.Stream()):
        train()
