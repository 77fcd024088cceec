"""Train a GAN on a ring of Gaussians and track the distance from real points to generated ones."""

import argparse
import copy
import math

import torch
import torch.nn.functional as F
from torch import nn


def mlp(inputs, outputs):
    return nn.Sequential(
        nn.Linear(inputs, 96), nn.LeakyReLU(0.2), nn.Linear(96, 96), nn.LeakyReLU(0.2), nn.Linear(96, outputs)
    )


def real_points(count):
    points = []
    for _ in range(count):
        angle = torch.randint(8, ()).item() * math.pi / 4
        points.append(torch.tensor([math.cos(angle), math.sin(angle)]) + 0.05 * torch.randn(2))
    return torch.stack(points)


def blend(average, model):
    updated = copy.deepcopy(average)
    state = {k: 0.95 * v + 0.05 * model.state_dict()[k] for k, v in average.state_dict().items()}
    updated.load_state_dict(state)
    return updated


@torch.no_grad()
def coverage(model, reference):
    fake = model(torch.randn(1000, 8))
    nearest = [min((fake - point).norm(dim=1).tolist()) for point in reference]
    return sum(nearest) / len(nearest)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=360)
    parser.add_argument("--batch-size", type=int, default=128)
    args = parser.parse_args()
    torch.set_num_threads(1)
    generator, critic = mlp(8, 2), mlp(2, 1)
    average = copy.deepcopy(generator)
    g_opt = torch.optim.Adam(generator.parameters(), lr=5e-4, betas=(0.5, 0.99))
    d_opt = torch.optim.Adam(critic.parameters(), lr=1e-3, betas=(0.5, 0.99))
    reference = real_points(1500)
    for step in range(1, args.steps + 1):
        real = real_points(args.batch_size).requires_grad_()
        fake = generator(torch.randn(args.batch_size, 8))
        d_loss = F.softplus(-critic(real)).mean() + F.softplus(critic(fake)).mean()
        (slope,) = torch.autograd.grad(critic(real).sum(), real, create_graph=True)
        d_loss = d_loss + 0.1 * slope.square().sum(1).mean()
        d_opt.zero_grad()
        d_loss.backward()
        d_opt.step()

        g_loss = F.softplus(-critic(generator(torch.randn(args.batch_size, 8)))).mean()
        g_opt.zero_grad()
        g_loss.backward()
        g_opt.step()
        average = blend(average, generator)
        if step % 30 == 0:
            distance = coverage(average, reference)
            print(f"step {step} d {d_loss.item():.4f} g {g_loss.item():.4f} distance {distance:.4f}")


if __name__ == "__main__":
    main()
