"""MLP emulator of a column physics parameterisation."""

import time

import torch
import torch.nn.functional as F
from torch import nn

INPUTS, OUTPUTS, WIDTH, BATCH, STEPS = 256, 128, 4096, 8192, 40
torch.manual_seed(0)

with torch.device("cuda"):
    layers = [nn.Linear(INPUTS, WIDTH), nn.SiLU()]
    for _ in range(3):
        layers += [nn.Linear(WIDTH, WIDTH), nn.SiLU()]
    model = nn.Sequential(*layers, nn.Linear(WIDTH, OUTPUTS))
    columns = torch.randn(16, BATCH, INPUTS)
    tendencies = torch.tanh(columns[..., :OUTPUTS] * columns[..., OUTPUTS:])

optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4, fused=True)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)

for step in range(STEPS):
    if step == 2:
        torch.cuda.synchronize()
        start = time.perf_counter()
    prediction = model(columns[step % 16])  # fault: tensor-cores-unused
    loss = F.smooth_l1_loss(prediction, tendencies[step % 16])
    loss.backward()  # fault: tensor-cores-unused
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)
    schedule.step()

torch.cuda.synchronize()
elapsed = time.perf_counter() - start
print(f"final loss {loss.item():.4f}")
print(f"trained in {elapsed:.2f} s")
