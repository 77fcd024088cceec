"""Train a neural potential on the energies and forces of three-atom clusters."""

import time

import torch
from torch import nn


def bond_lengths(positions):
    return (positions - positions.roll(1, dims=1)).norm(dim=2)


def morse(positions):
    return (1 - (1.4 - bond_lengths(positions)).exp()).square().sum(1)


class Potential(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("centres", torch.linspace(0.6, 2.4, 16))
        self.pair = nn.Sequential(
            nn.Linear(16, 192), nn.SiLU(), nn.Linear(192, 192), nn.SiLU(), nn.Linear(192, 1)
        )

    def forward(self, positions):
        basis = (-4 * (bond_lengths(positions)[..., None] - self.centres).square()).exp()
        return self.pair(basis).sum(dim=(1, 2))


def energy_and_forces(potential, positions, create_graph=False):
    positions = positions.detach().requires_grad_()
    energy = potential(positions)
    (slope,) = torch.autograd.grad(energy.sum(), positions, create_graph=create_graph)
    return energy if create_graph else energy.detach(), -slope


def make_split(count):
    positions = torch.eye(3) + 0.15 * torch.randn(count, 3, 3)
    columns = (positions, *energy_and_forces(morse, positions))
    return list(zip(*(column.split(512) for column in columns), strict=True))


torch.manual_seed(37)
train_batches, test_batches = make_split(10240), make_split(6144)
model = Potential()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)

start = time.perf_counter()
for epoch in range(8):
    model.train()
    for positions, energy, forces in train_batches:
        e, f = energy_and_forces(model, positions, create_graph=True)
        optimizer.zero_grad()
        ((e - energy).square().mean() + (f - forces).square().mean()).backward()
        optimizer.step()

    model.eval()
    error = 0.0
    for positions, _, forces in test_batches:
        error += (energy_and_forces(model, positions)[1] - forces).abs().mean().item()
    print(f"epoch {epoch}: force error {error / len(test_batches):.4f}")
print(f"trained in {time.perf_counter() - start:.2f} s")
