"""Trains a Wasserstein GAN with a gradient penalty on a ring of Gaussians."""

import math
import time

import torch
from torch import nn

BATCH, LATENT, ROUNDS, CRITIC_STEPS = 512, 8, 98, 3


def mlp(inputs, outputs):
    return nn.Sequential(
        nn.Linear(inputs, 160),
        nn.LeakyReLU(0.2),
        nn.Linear(160, 160),
        nn.LeakyReLU(0.2),
        nn.Linear(160, outputs),
    )


def ring(count):
    angle = torch.randint(8, (count,)) * (math.pi / 4)
    return 2 * torch.stack([angle.cos(), angle.sin()], 1) + 0.1 * torch.randn(count, 2)


def penalty(critic, real, fake):
    between = torch.lerp(real, fake, torch.rand(len(real), 1)).requires_grad_()
    (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    return (slope.norm(dim=1) - 1).square().mean()


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.detach()


torch.manual_seed(42)
generator, critic = mlp(LATENT, 2), mlp(2, 1)
g_opt = torch.optim.Adam(generator.parameters(), lr=4e-4, betas=(0.5, 0.9), fused=True)
c_opt = torch.optim.Adam(critic.parameters(), lr=4e-4, betas=(0.5, 0.9), fused=True)

start = time.perf_counter()
for turn in range(ROUNDS):
    for _ in range(CRITIC_STEPS):
        real = ring(BATCH)
        with torch.no_grad():
            fake = generator(torch.randn(BATCH, LATENT))
        on_real, on_fake = critic(torch.cat([real, fake])).chunk(2)
        drift = 1e-2 * on_real.square().mean()
        c_loss = descend(c_opt, on_fake.mean() - on_real.mean() + penalty(critic, real, fake) + drift)
    g_loss = descend(g_opt, -critic(generator(torch.randn(BATCH, LATENT))).mean())
    if turn % 14 == 13:
        print(f"round {turn + 1}: critic {c_loss:.3f}, generator {g_loss:.3f}")
print(f"trained in {time.perf_counter() - start:.2f} s")
