"""Train a compiled VAE on flow cytometry readings, annealing the KL weight."""

import time

import torch
from torch import nn

MARKERS, LATENT, EPOCHS = 64, 8, 6


class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(MARKERS, 384), nn.SiLU(), nn.Linear(384, 2 * LATENT))
        self.decoder = nn.Sequential(nn.Linear(LATENT, 384), nn.SiLU(), nn.Linear(384, MARKERS))
        self.epochs_done = 0  # fault: recompiles

    def forward(self, cells):
        mean, log_var = self.encoder(cells).chunk(2, dim=1)
        code = mean + torch.randn_like(mean) * (0.5 * log_var).exp()
        error = (self.decoder(code) - cells).square().sum(1).mean()
        kl = 0.5 * (mean.square() + log_var.exp() - 1 - log_var).sum(1).mean()
        return error + kl * (self.epochs_done + 1) / EPOCHS  # fault: recompiles

    def on_epoch_end(self):
        self.epochs_done += 1  # fault: recompiles


class Runner:
    def __init__(self, model):
        self.model = model
        self.model.compile(backend="aot_eager")
        self.optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)

    def step(self, cells):
        self.optimizer.zero_grad()
        loss = self.model(cells)
        loss.backward()
        self.optimizer.step()
        return loss.item()

    def fit(self, cells):
        for epoch in range(EPOCHS):
            losses = [self.step(batch) for batch in cells.split(1024)]
            self.model.on_epoch_end()
            print(f"epoch {epoch}: loss {sum(losses) / len(losses):.2f}")


if __name__ == "__main__":
    torch.manual_seed(17)
    readings = (torch.randn(8192, 6) @ torch.randn(6, MARKERS)).tanh() + 0.1 * torch.randn(8192, MARKERS)
    runner = Runner(VAE())
    start = time.perf_counter()
    runner.fit(readings)
    print(f"trained in {time.perf_counter() - start:.2f} s")
