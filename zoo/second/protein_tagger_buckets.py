"""Trains a convolutional residue tagger on length-bucketed proteins, on two ranks."""

# zoo: ranks=2
import random
import time

import torch
import torch.distributed as dist
from torch import nn

RESIDUES, STATES, BATCH = 20, 3, 24


def length_buckets(count):
    """Returns batches of proteins of one length each, so that none needs padding."""
    lengths = sorted(random.randint(32, 64) if i % 2 else random.randint(320, 400) for i in range(count))
    propensity = torch.randn(RESIDUES, STATES)
    buckets = []
    for length in lengths:
        chain = torch.randint(RESIDUES, (BATCH, length))
        score = propensity[chain] + propensity[chain.roll(1, 1)] + propensity[chain.roll(-1, 1)]
        buckets.append((chain, score.argmax(2)))
    return buckets


def shard(items, rank, world):
    each = len(items) // world
    return items[rank * each : (rank + 1) * each]  # fault: straggler


class Tagger(nn.Module):
    def __init__(self, width=48):
        super().__init__()
        self.embed = nn.Embedding(RESIDUES, width)
        self.convs = nn.Sequential(
            nn.Conv1d(width, width, 7, padding=3),
            nn.ReLU(),
            nn.Conv1d(width, width, 7, padding=3),
            nn.ReLU(),
            nn.Conv1d(width, STATES, 1),
        )

    def forward(self, chain):
        return self.convs(self.embed(chain).transpose(1, 2))


def main():
    dist.init_process_group("gloo")
    rank, world = dist.get_rank(), dist.get_world_size()
    torch.set_num_threads(1)
    torch.manual_seed(6)
    random.seed(6)
    mine = shard(length_buckets(40), rank, world)  # fault: straggler
    model = nn.parallel.DistributedDataParallel(Tagger())
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3, fused=True)

    start = time.perf_counter()
    for epoch in range(3):
        random.shuffle(mine)
        for chain, states in mine:
            loss = nn.functional.cross_entropy(model(chain), states)  # fault: straggler
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        if rank == 0:
            print(f"epoch {epoch}: loss {loss.item():.3f}")
    elapsed = time.perf_counter() - start
    dist.destroy_process_group()
    if rank == 0:
        print(f"trained in {elapsed:.2f} s")


if __name__ == "__main__":
    main()
