"""Train a GAN that draws small woven textures."""

import gc
import time

import torch
from torch import nn

torch.manual_seed(4)
NOISE, SIDE, BATCH = 32, 24, 256


def mlp(inputs, outputs):
    return nn.Sequential(
        nn.Linear(inputs, 256),
        nn.LeakyReLU(0.2),
        nn.Linear(256, 256),
        nn.LeakyReLU(0.2),
        nn.Linear(256, outputs),
    )


threads = torch.sin(torch.arange(SIDE) * (0.5 + torch.rand(2, 20 * BATCH, 1)))
textures = (threads[0, :, :, None] * threads[1, :, None, :]).flatten(1)

generator = nn.Sequential(mlp(NOISE, SIDE * SIDE), nn.Tanh())
critic = mlp(SIDE * SIDE, 1)
opt_g = torch.optim.Adam(generator.parameters(), lr=1e-4, betas=(0.5, 0.999), fused=True)
opt_d = torch.optim.Adam(critic.parameters(), lr=1e-4, betas=(0.5, 0.999), fused=True)
bce = nn.BCEWithLogitsLoss()
ones, zeros = torch.ones(BATCH, 1), torch.zeros(BATCH, 1)

start = time.perf_counter()
for epoch in range(3):
    for i, real in enumerate(textures.split(BATCH)):
        fake = generator(torch.randn(BATCH, NOISE))

        opt_d.zero_grad()
        loss_d = bce(critic(real), 0.9 * ones) + bce(critic(fake.detach()), zeros)
        loss_d.backward()
        opt_d.step()

        opt_g.zero_grad()
        loss_g = bce(critic(fake), ones)
        loss_g.backward()
        opt_g.step()

        if i % 5 == 0:
            gc.collect()  # fault: gc-stall
    print(f"epoch {epoch}: D {loss_d.item():.3f} G {loss_g.item():.3f}")
print(f"trained in {time.perf_counter() - start:.2f} s")
