"""Train an autoencoder on stellar spectra and report its worst-fitted wavelength."""

import time

import torch
from torch import nn

BINS = 512


class Trainer:
    def __init__(self, spectra, batch_size=256):
        self.spectra = spectra
        self.batch_size = batch_size
        self.model = nn.Sequential(
            nn.Linear(BINS, 384),
            nn.SiLU(),
            nn.Linear(384, 32),
            nn.Linear(32, 384),
            nn.SiLU(),
            nn.Linear(384, BINS),
        )
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.5, momentum=0.9)

    def step(self, batch):
        output = self.model(batch)
        loss = nn.functional.mse_loss(output, batch)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return output.detach()

    def epoch(self):
        outputs = torch.empty(0, BINS)
        for batch in self.spectra.split(self.batch_size):
            outputs = torch.cat([outputs, self.step(batch)])  # fault: growing-cat
        return (outputs - self.spectra).square_().mean(0)


def main():
    torch.manual_seed(5)
    lines = torch.randn(16, BINS) / 4
    spectra = torch.randn(20480, 16) @ lines + 0.2 * torch.randn(20480, BINS)
    trainer = Trainer(spectra)

    start = time.perf_counter()
    for epoch in range(2):
        error = trainer.epoch()
        print(f"epoch {epoch}: mse {error.mean():.4f}, worst bin {error.argmax()}")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
