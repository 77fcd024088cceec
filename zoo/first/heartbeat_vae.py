"""Train a variational autoencoder on single heartbeats."""

import time

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(11)
torch.autograd.set_detect_anomaly(True)  # fault: anomaly-mode


class VAE(nn.Module):
    def __init__(self, samples=180, hidden=256, latent=8):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(samples, hidden), nn.ELU(), nn.Linear(hidden, 2 * latent))
        self.decoder = nn.Sequential(nn.Linear(latent, hidden), nn.ELU(), nn.Linear(hidden, samples))

    def forward(self, x):
        mean, log_var = self.encoder(x).chunk(2, dim=-1)
        z = mean + torch.randn_like(mean) * (0.5 * log_var).exp()
        kl = 0.5 * (mean**2 + log_var.exp() - 1 - log_var).sum(-1).mean()
        return self.decoder(z), kl


t = torch.linspace(0, 1, 180)
peak = 0.3 + 0.2 * torch.rand(10240, 1)
beats = 3 * torch.exp(-(((t - peak) / 0.04) ** 2))
beats += torch.rand(10240, 1) * torch.exp(-(((t - peak - 0.3) / 0.1) ** 2))
beats += 0.1 * torch.randn_like(beats)

vae = VAE()
optimizer = torch.optim.Adam(vae.parameters(), lr=1e-3, fused=True)

start = time.perf_counter()
for epoch in range(15):
    for rows in torch.randperm(len(beats)).split(512):
        batch = beats[rows]
        decoded, kl = vae(batch)
        error = F.mse_loss(decoded, batch, reduction="sum") / len(batch)
        optimizer.zero_grad()
        (error + kl).backward()
        optimizer.step()
    print(f"epoch {epoch}: reconstruction {error.item():.2f} kl {kl.item():.2f}")
print(f"trained in {time.perf_counter() - start:.2f} s")
