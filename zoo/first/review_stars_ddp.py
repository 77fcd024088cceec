"""Train a text CNN on two ranks to predict the star rating of product reviews."""

# zoo: ranks=2
import random
import time

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel

VOCAB, STARS, BATCH = 300, 5, 48


class TextCNN(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCAB, 48)
        self.conv = nn.Conv1d(48, 128, 5, padding=2)
        self.rate = nn.Linear(128, STARS)

    def forward(self, ids):
        return self.rate(F.relu(self.conv(self.embed(ids).transpose(1, 2))).mean(dim=2))


def bucketed_reviews():
    """Batches of reviews of one length each, so that none needs padding."""
    word_use = (0.5 * torch.randn(STARS, VOCAB)).softmax(dim=1)
    batches = []
    for length, count in [(32, 10), (64, 6), (256, 6), (320, 10)]:
        for stars in torch.randint(STARS, (count, BATCH)):
            batches.append((torch.multinomial(word_use[stars], length, replacement=True), stars))
    return batches


def main():
    dist.init_process_group("gloo")
    rank, world = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(6)
    batches = bucketed_reviews()
    per_rank = len(batches) // world
    shard = batches[rank * per_rank : (rank + 1) * per_rank]  # fault: straggler
    model = DistributedDataParallel(TextCNN())
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3, fused=True)

    start = time.perf_counter()
    for epoch in range(3):
        for i in random.Random(epoch).sample(range(per_rank), per_rank):
            ids, stars = shard[i]
            loss = F.cross_entropy(model(ids), stars)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        if rank == 0:
            print(f"epoch {epoch}: loss {loss.item():.4f}")
    elapsed = time.perf_counter() - start
    dist.barrier()
    dist.destroy_process_group()
    if rank == 0:
        print(f"trained in {elapsed:.2f} s")


if __name__ == "__main__":
    main()
