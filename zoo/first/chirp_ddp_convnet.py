"""Train a 1-D convolutional network on two ranks to classify bird chirps by pitch."""

# zoo: ranks=2
import time

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

SPECIES = 6


def recordings(n, length=1024):
    species = torch.randint(SPECIES, (n,))
    t = torch.arange(length)
    pitch = (0.15 + 0.08 * species[:, None]) * (1 + 0.1 * t / length)
    audio = torch.sin(pitch * t + 6.28 * torch.rand(n, 1)) + 1.5 * torch.randn(n, length)
    return TensorDataset(audio.unsqueeze(1), species)


class Job:
    def __init__(self):
        torch.manual_seed(19)
        data = recordings(1792)
        self.sampler = DistributedSampler(data, seed=19)
        self.loader = DataLoader(data, batch_size=64, sampler=self.sampler)
        net = nn.Sequential(
            nn.Conv1d(1, 32, 15, stride=2),
            nn.ReLU(),
            nn.Conv1d(32, 48, 9),
            nn.ReLU(),
            nn.AdaptiveAvgPool1d(1),
            nn.Flatten(),
            nn.Linear(48, SPECIES),
        )
        self.model = DistributedDataParallel(net)
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=2e-3)

    def epoch(self, number):
        self.sampler.set_epoch(number)
        total = torch.zeros(())
        for audio, species in self.loader:
            self.optimizer.zero_grad()
            loss = F.cross_entropy(self.model(audio), species)
            loss.backward()
            self.optimizer.step()
            total += loss.detach()
        dist.all_reduce(total)
        return total.item() / (len(self.loader) * dist.get_world_size())


if __name__ == "__main__":
    dist.init_process_group("gloo")
    leader = dist.get_rank() == 0
    job = Job()
    start = time.perf_counter()
    for number in range(3):
        mean_loss = job.epoch(number)
        if leader:
            print(f"epoch {number}: loss {mean_loss:.4f}")
    seconds = time.perf_counter() - start
    dist.barrier()
    dist.destroy_process_group()
    if leader:
        print(f"trained in {seconds:.2f} s")
