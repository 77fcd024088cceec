"""Train a small transformer to tag particle jets, as one task of a cluster job."""

import os
import time
from dataclasses import dataclass

import torch
from torch import nn


@dataclass(frozen=True)
class Job:
    task: int
    cpus: int

    @classmethod
    def from_environment(cls):
        task = int(os.getenv("SLURM_ARRAY_TASK_ID", "0"))
        cpus = int(os.getenv("SLURM_CPUS_PER_TASK", "24"))  # fault: thread-oversubscription
        return cls(task, cpus)

    def activate(self):
        torch.manual_seed(100 + self.task)
        torch.set_num_threads(self.cpus)  # fault: thread-oversubscription


class Tagger(nn.Module):
    def __init__(self, width=64):
        super().__init__()
        self.lift = nn.Linear(6, width)
        self.block = nn.TransformerEncoderLayer(width, 2, 4 * width, dropout=0.0, batch_first=True)
        self.head = nn.Linear(width, 3)

    def forward(self, particles):
        return self.head(self.block(self.lift(particles)).mean(1))


def main():
    Job.from_environment().activate()
    flavour = torch.randint(3, (2560,))
    jets = torch.randn(2560, 32, 6) + 0.2 * torch.randn(3, 1, 6)[flavour]
    tagger = Tagger()
    criterion = nn.CrossEntropyLoss()
    optimizer = torch.optim.AdamW(tagger.parameters(), lr=1e-3, fused=True)

    start = time.perf_counter()
    for epoch in range(2):
        correct = 0
        for particles, label in zip(jets.split(64), flavour.split(64), strict=True):
            logits = tagger(particles)
            optimizer.zero_grad()
            criterion(logits, label).backward()
            optimizer.step()
            correct += (logits.argmax(1) == label).sum()
        print(f"epoch {epoch}: accuracy {correct / len(jets):.3f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
