"""Train a variational autoencoder on binary images of crossing bars."""

import time

import torch
from torch import nn

SIDE, LATENT = 16, 32


class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(SIDE**2, 384), nn.ReLU(), nn.Linear(384, 2 * LATENT))
        self.decoder = nn.Sequential(nn.Linear(LATENT, 384), nn.ReLU(), nn.Linear(384, SIDE**2))

    def forward(self, x):
        mu, logvar = self.encoder(x).chunk(2, dim=1)
        z = mu + torch.randn_like(mu) * (0.5 * logvar).exp()
        return self.decoder(z), mu, logvar


def negative_elbo(logits, x, mu, logvar):
    p = torch.sigmoid(logits)  # fault: nonfinite-gradient
    nll = -(x * torch.log(p) + (1 - x) * torch.log(1 - p))  # fault: nonfinite-gradient
    kl = -0.5 * (1 + logvar - mu.square() - logvar.exp())
    return (nll.sum() + kl.sum()) / len(x)


torch.manual_seed(2)
rows = torch.rand(20480, SIDE, 1) < 0.15
columns = torch.rand(20480, 1, SIDE) < 0.15
data = (rows | columns).flatten(1).float()

vae = VAE()
optimizer = torch.optim.Adam(vae.parameters(), lr=2e-3, fused=True)

t0 = time.perf_counter()
for epoch in range(1, 8):
    losses = []
    for idx in torch.randperm(len(data)).split(512):
        batch = data[idx]
        logits, mu, logvar = vae(batch)
        loss = negative_elbo(logits, batch, mu, logvar)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    print(f"epoch {epoch}: -ELBO {sum(losses) / len(losses):.2f}")
print(f"trained in {time.perf_counter() - t0:.2f} s")
