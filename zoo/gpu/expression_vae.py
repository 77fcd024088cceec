"""Variational autoencoder for single-cell expression profiles."""

import gc
import time

import torch
import torch.nn.functional as F
from torch import nn

GENES, HIDDEN, LATENT, BATCH, STEPS = 8192, 4096, 128, 16384, 30


class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(GENES, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, 2 * LATENT))
        self.decoder = nn.Sequential(nn.Linear(LATENT, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, GENES))

    def forward(self, cells):
        mean, logvar = self.encoder(cells).float().chunk(2, dim=1)
        code = mean + torch.randn_like(mean) * (0.5 * logvar).exp()
        divergence = 0.5 * (mean.square() + logvar.exp() - logvar - 1).mean()
        return F.mse_loss(self.decoder(code), cells) + 0.1 * divergence


torch.manual_seed(0)
with torch.device("cuda"):
    model = VAE()
    cells = torch.rand(2, BATCH, GENES)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-4, fused=True)

for step in range(STEPS):
    if step == 2:
        torch.cuda.synchronize()
        start = time.perf_counter()
    with torch.autocast("cuda", dtype=torch.bfloat16):
        loss = model(cells[step % 2])
    loss.backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)
    gc.collect()  # fault: gc-stall

torch.cuda.synchronize()
elapsed = time.perf_counter() - start
print(f"final loss {loss.item():.4f}")
print(f"trained in {elapsed:.2f} s")
