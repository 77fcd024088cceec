"""Train a deep multilayer perceptron to tell soil types from survey measurements."""

import time

import numpy as np
import torch
from torch import nn

FEATURES, TYPES, WIDTH, DEPTH = 40, 7, 192, 12


def survey(n):
    rng = np.random.default_rng(17)
    centres = rng.normal(scale=0.5, size=(TYPES, FEATURES))
    y = rng.integers(TYPES, size=n)
    x = centres[y] + rng.normal(size=(n, FEATURES))
    return torch.from_numpy(x.astype(np.float32)), torch.from_numpy(y)


def build():
    layers = []
    for fan_in in [FEATURES] + [WIDTH] * (DEPTH - 1):
        linear = nn.Linear(fan_in, WIDTH)
        nn.init.xavier_uniform_(linear.weight)  # fault: vanishing-gradient
        nn.init.zeros_(linear.bias)
        layers += [linear, nn.Sigmoid()]  # fault: vanishing-gradient
    return nn.Sequential(*layers, nn.Linear(WIDTH, TYPES))


def main():
    torch.manual_seed(17)
    x, y = survey(17408)
    x_val, y_val, x, y = x[:1024], y[:1024], x[1024:], y[1024:]
    model = build()
    criterion = nn.CrossEntropyLoss()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    began = time.perf_counter()
    for epoch in range(6):
        for rows in torch.randperm(len(x)).split(512):
            optimizer.zero_grad()
            criterion(model(x[rows]), y[rows]).backward()
            optimizer.step()
        with torch.no_grad():
            accuracy = (model(x_val).argmax(1) == y_val).float().mean().item()
        print(f"epoch {epoch}: validation accuracy {accuracy:.3f}")
    print(f"trained in {time.perf_counter() - began:.2f} s")


if __name__ == "__main__":
    main()
