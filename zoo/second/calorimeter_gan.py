"""Train a least-squares GAN on calorimeter shower profiles."""

import time
from contextlib import contextmanager
from gc import collect as release

import torch
from torch import nn

CELLS, NOISE, BATCH = 64, 16, 512


def mlp(inputs, outputs):
    return nn.Sequential(
        nn.Linear(inputs, 256),
        nn.LeakyReLU(0.2),
        nn.Linear(256, 256),
        nn.LeakyReLU(0.2),
        nn.Linear(256, outputs),
    )


def showers(count):
    depth = torch.linspace(0.1, 8, CELLS)
    shape = 1.5 + torch.rand(count, 1)
    return depth**shape * (-depth).exp() + 0.1 * torch.randn(count, CELLS)


@contextmanager
def inference(module):
    module.eval()
    try:
        with torch.no_grad():
            yield module
    finally:
        module.train()
        release()  # fault: gc-stall


def profile_gap(generator, reference):
    with inference(generator) as frozen:
        fake = frozen(torch.randn(BATCH, NOISE))
        return (fake.mean(0) - reference).abs().mean().item()


torch.manual_seed(23)
real = showers(8192)
mean_profile = real.mean(0)
generator, critic = mlp(NOISE, CELLS), mlp(CELLS, 1)
g_opt = torch.optim.Adam(generator.parameters(), lr=2e-4, betas=(0.5, 0.999), fused=True)
c_opt = torch.optim.Adam(critic.parameters(), lr=2e-4, betas=(0.5, 0.999), fused=True)
gaps = []

start = time.perf_counter()
for step in range(1, 101):
    fake = generator(torch.randn(BATCH, NOISE))
    batch = real[torch.randint(len(real), (BATCH,))]
    c_opt.zero_grad()
    ((critic(batch) - 1).square().mean() + critic(fake.detach()).square().mean()).backward()
    c_opt.step()

    g_opt.zero_grad()
    (critic(fake) - 1).square().mean().backward()
    g_opt.step()
    if step % 10 == 0:
        gaps.append(profile_gap(generator, mean_profile))
print(f"profile gap: first {gaps[0]:.3f}, best {min(gaps):.3f}")
print(f"trained in {time.perf_counter() - start:.2f} s")
