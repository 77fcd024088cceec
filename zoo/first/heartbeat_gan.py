"""Train a generative adversarial network on synthetic heartbeat traces."""

import time

import torch
from torch import nn

NOISE, SAMPLES, BATCH = 16, 64, 384


def mlp(inputs, outputs):
    return nn.Sequential(
        nn.Linear(inputs, 256),
        nn.LeakyReLU(0.2),
        nn.Linear(256, 256),
        nn.LeakyReLU(0.2),
        nn.Linear(256, outputs),
    )


torch.manual_seed(42)
t = torch.linspace(0, 1, SAMPLES)
peak = 0.3 + 0.2 * torch.rand(8192, 1)
beats = torch.exp(-((t - peak) ** 2) / 0.005) + 0.3 * torch.exp(-((t - peak - 0.3) ** 2) / 0.02)
beats += 0.03 * torch.randn_like(beats)

G, D = mlp(NOISE, SAMPLES), mlp(SAMPLES, 1)
opt_g = torch.optim.Adam(G.parameters(), lr=2e-4, betas=(0.5, 0.999), fused=True)
opt_d = torch.optim.Adam(D.parameters(), lr=2e-4, betas=(0.5, 0.999), fused=True)
bce = nn.BCEWithLogitsLoss()
ones, zeros = torch.ones(BATCH, 1), torch.zeros(BATCH, 1)

start = time.perf_counter()
for it in range(1, 241):
    real = beats[torch.randint(len(beats), (BATCH,))]
    fake = G(torch.randn(BATCH, NOISE))

    D.zero_grad()
    loss_real = bce(D(real), 0.9 * ones)
    loss_real.backward()
    loss_fake = bce(D(fake.detach()), zeros)
    loss_fake.backward()
    opt_d.step()

    G.zero_grad()
    loss_g = bce(D(fake), ones)
    loss_g.backward()
    opt_g.step()

    if it % 60 == 0:
        print(f"[{it}] D {(loss_real + loss_fake).item():.3f}  G {loss_g.item():.3f}")
print(f"trained in {time.perf_counter() - start:.2f} s")
