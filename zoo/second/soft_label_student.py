"""Distil a 600-way teacher into a small student from cached soft labels."""

import time

import torch
import torch.nn.functional as F
from torch import nn

CLASSES, WIDTH, SAMPLES, BATCH = 600, 96, 4096, 256


class DistillationLoss(nn.Module):
    def __init__(self, teacher, inputs, temperature=2.0):
        super().__init__()
        self.temperature = temperature
        with torch.no_grad():
            soft = F.softmax(teacher(inputs) / temperature, dim=1)
        self.cache = dict(enumerate(soft.tolist()))  # fault: tensor-from-list

    def forward(self, logits, ids):
        rows = [self.cache[i] for i in ids.tolist()]
        target = logits.new_tensor(rows)  # fault: tensor-from-list
        log_probs = F.log_softmax(logits / self.temperature, dim=1)
        return F.kl_div(log_probs, target, reduction="batchmean") * self.temperature**2


torch.manual_seed(5)
inputs = torch.randn(SAMPLES, WIDTH)
teacher = nn.Linear(WIDTH, CLASSES).requires_grad_(False)
teacher.weight.mul_(4)
student = nn.Sequential(nn.Linear(WIDTH, 512), nn.ReLU(), nn.Linear(512, CLASSES))
criterion = DistillationLoss(teacher, inputs)
optimizer = torch.optim.SGD(student.parameters(), lr=0.1, momentum=0.9)

began = time.perf_counter()
for epoch in range(8):
    for ids in torch.randperm(SAMPLES).split(BATCH):
        loss = criterion(student(inputs[ids]), ids)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    if epoch % 4 == 3:
        print(f"epoch {epoch + 1:2d}  kl {loss.item():.4f}")
print(f"trained in {time.perf_counter() - began:.2f} s")
