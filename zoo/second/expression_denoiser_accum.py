"""Trains a denoising autoencoder for gene expression on two ranks, with gradient accumulation."""

# zoo: ranks=2
import time
from contextlib import nullcontext

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel


class Trainer:
    def __init__(self, genes=512, hidden=384, micro_batch=48, accumulate=10):
        self.micro_batch, self.accumulate = micro_batch, accumulate
        net = nn.Sequential(
            nn.Linear(genes, hidden),
            nn.ELU(),
            nn.Linear(hidden, 96),
            nn.Linear(96, hidden),
            nn.ELU(),
            nn.Linear(hidden, genes),
        )
        self.model = DistributedDataParallel(net)
        self.optimizer = torch.optim.Adam(net.parameters(), lr=1e-3, fused=True)

    def syncing(self, index):
        return nullcontext() if index == self.accumulate - 1 else self.model.no_sync()

    def step(self, noisy, clean):
        pieces = zip(noisy.split(self.micro_batch), clean.split(self.micro_batch), strict=True)
        total = 0.0
        for index, (x, y) in enumerate(pieces):
            loss = nn.functional.mse_loss(self.model(x), y) / self.accumulate  # fault: exposed-communication
            with self.syncing(index):  # fault: exposed-communication
                loss.backward()  # fault: exposed-communication
            total += loss.detach()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return total


def main():
    dist.init_process_group("gloo")
    leader = dist.get_rank() == 0
    torch.set_num_threads(1)
    torch.manual_seed(0)
    programmes = torch.randn(24, 512) / 5
    trainer = Trainer()
    torch.manual_seed(1 + dist.get_rank())
    clean = torch.randn(8, trainer.micro_batch * trainer.accumulate, 24) @ programmes
    noisy = clean + 0.5 * torch.randn_like(clean)

    t0 = time.perf_counter()
    for epoch in range(5):
        for plate in torch.randperm(len(clean)).tolist():
            loss = trainer.step(noisy[plate], clean[plate])
        if leader:
            print(f"epoch {epoch}: mse {loss:.4f}")
    seconds = time.perf_counter() - t0
    dist.destroy_process_group()
    if leader:
        print(f"trained in {seconds:.2f} s")


if __name__ == "__main__":
    main()
