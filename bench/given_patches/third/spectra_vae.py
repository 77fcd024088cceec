"""A denoising variational autoencoder for simulated emission spectra."""

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

torch.set_num_threads(1)

BINS = 96
EPOCHS = 6


class Spectra(Dataset):
    def __init__(self, count):
        self.centres = torch.rand(count, 12)
        self.heights = torch.rand(count, 12)

    def __len__(self):
        return len(self.centres)

    def render(self, i):
        axis = torch.linspace(0, 1, BINS)
        clean = torch.zeros(BINS)
        for centre, height in zip(self.centres[i], self.heights[i], strict=True):
            clean += height * torch.exp(-(((axis - centre) / 0.05) ** 2))
        return clean / clean.max()

    def __getitem__(self, i):
        clean = self.render(i)
        return clean + 0.1 * torch.randn(BINS), clean


class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(BINS, 96), nn.ReLU(), nn.Linear(96, 24))
        self.decode = nn.Sequential(nn.Linear(12, 96), nn.ReLU(), nn.Linear(96, BINS))

    def forward(self, noisy, clean, draws):
        mean, logvar = self.encode(noisy).chunk(2, dim=1)
        error = 0
        for _ in range(draws):
            z = mean + torch.randn_like(mean) * (0.5 * logvar).exp()
            error = error + (self.decode(z) - clean).square().sum(1) / draws
        kl = 0.5 * (mean.square() + logvar.exp() - 1 - logvar).sum(1)
        return (error + 0.05 * kl).mean()


train_loader = DataLoader(Spectra(1024), batch_size=32, shuffle=True)
valid_loader = DataLoader(Spectra(256), batch_size=32)
model = VAE()
opt = torch.optim.Adam(model.parameters(), lr=2e-3)

for epoch in range(EPOCHS):
    losses = []
    for noisy, clean in train_loader:
        loss = model(noisy, clean, draws=4)
        opt.zero_grad()
        loss.backward()
        opt.step()
        losses.append(loss.item())
    with torch.no_grad():
        valid = [model(a, b, draws=8).item() for a, b in valid_loader]
    train = sum(losses) / len(losses)
    print(f"epoch {epoch} train {train:.4f} valid {sum(valid) / len(valid):.4f}")
