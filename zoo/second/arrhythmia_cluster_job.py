"""Trains a dilated 1-D CNN to tell heart rhythms apart, as one task of a cluster array job."""

# zoo: cores=0.6  # fault: throttled
import math
import os
import time

import torch
from torch import nn

TASK_ID = int(os.environ.get("SLURM_ARRAY_TASK_ID", "0"))
CPUS = int(os.environ.get("SLURM_CPUS_PER_TASK", "1"))
RATES = [0.02, 0.01, 0.005]
RHYTHMS, LENGTH, BATCH, EPOCHS = 5, 192, 64, 6


def record(count):
    rhythm = torch.randint(RHYTHMS, (count,))
    clock = torch.linspace(0, 2 * math.pi, LENGTH)
    phase = torch.rand(count, 1) * 2 * math.pi
    beats = torch.sin((4 + 3 * rhythm[:, None]) * clock + phase).clamp(min=0) ** 5
    return (beats + 0.4 * torch.randn(count, LENGTH)).unsqueeze(1), rhythm


def stage(inputs, outputs, dilation):
    conv = nn.Conv1d(inputs, outputs, 5, stride=2, padding=2 * dilation, dilation=dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm1d(outputs), nn.ReLU())


torch.set_num_threads(CPUS)
torch.manual_seed(TASK_ID)
signals, rhythms = record(1536)
held_signals, held_rhythms = record(256)
net = nn.Sequential(
    stage(1, 32, 1),
    stage(32, 48, 2),
    stage(48, 64, 2),
    nn.AdaptiveAvgPool1d(1),
    nn.Flatten(),
    nn.Linear(64, RHYTHMS),
)
sgd = torch.optim.SGD(net.parameters(), lr=RATES[TASK_ID % len(RATES)], momentum=0.9)
criterion = nn.CrossEntropyLoss(label_smoothing=0.1)

began = time.perf_counter()
for epoch in range(EPOCHS):
    net.train()
    for rows in torch.randperm(len(signals)).split(BATCH):
        sgd.zero_grad()
        criterion(net(signals[rows]), rhythms[rows]).backward()
        sgd.step()
    net.eval()
    with torch.inference_mode():
        accuracy = (net(held_signals).argmax(1) == held_rhythms).float().mean()
    print(f"task {TASK_ID} epoch {epoch}: accuracy {accuracy:.3f}")
print(f"trained in {time.perf_counter() - began:.2f} s")
