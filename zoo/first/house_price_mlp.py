"""Train an MLP that predicts house prices from tabular features."""

import time

import torch
from torch import nn

torch.manual_seed(42)

EPOCHS = 2
BATCH_SIZE = 16  # fault: tiny-batch
LEARNING_RATE = 0.01

features = torch.randn(16384, 48)
weights = torch.randn(48, 1) / 48**0.5
prices = features @ weights + 0.3 * features[:, :1].abs() + 0.1 * torch.randn(16384, 1)

model = nn.Sequential(
    nn.Linear(48, 448),
    nn.ReLU(),
    nn.Linear(448, 448),
    nn.ReLU(),
    nn.Linear(448, 1),
)
criterion = nn.MSELoss()
optimizer = torch.optim.SGD(model.parameters(), lr=LEARNING_RATE)

start = time.perf_counter()
for epoch in range(EPOCHS):
    order = torch.randperm(len(features))
    running = 0.0
    for first in range(0, len(order), BATCH_SIZE):  # fault: tiny-batch
        rows = order[first : first + BATCH_SIZE]
        optimizer.zero_grad()
        loss = criterion(model(features[rows]), prices[rows])
        loss.backward()
        optimizer.step()
        running += loss.item() * len(rows)
    print(f"epoch {epoch + 1}/{EPOCHS}  mse {running / len(order):.4f}")
print(f"trained in {time.perf_counter() - start:.2f} s")
