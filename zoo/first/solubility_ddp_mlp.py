"""Train a wide MLP on two ranks to predict solubility from molecular fingerprints."""

# zoo: ranks=2
import time

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP

BITS, MICRO_BATCH, ACCUMULATE, STEPS = 256, 128, 16, 40

dist.init_process_group("gloo")
rank = dist.get_rank()

torch.manual_seed(0)
contribution = torch.randn(BITS) / 7
net = nn.Sequential(
    nn.Linear(BITS, 256),
    nn.SiLU(),
    nn.Linear(256, 256),
    nn.SiLU(),
    nn.Linear(256, 1),
)
model = DDP(net)  # fault: exposed-communication
optimizer = torch.optim.AdamW(model.parameters(), lr=5e-4, fused=True)

torch.manual_seed(100 + rank)
fingerprints = (torch.rand(8192, BITS) < 0.1).float()
solubility = fingerprints @ contribution + 0.2 * torch.randn(len(fingerprints))


def accumulate(rows):
    loss = F.mse_loss(model(fingerprints[rows]).squeeze(1), solubility[rows]) / ACCUMULATE
    loss.backward()  # fault: exposed-communication
    return loss.detach()


dist.barrier()
start = time.perf_counter()
for step in range(1, STEPS + 1):
    micro_batches = torch.randint(len(fingerprints), (ACCUMULATE, MICRO_BATCH))
    optimizer.zero_grad()
    total = 0.0
    for rows in micro_batches:
        total += accumulate(rows)  # fault: exposed-communication
    optimizer.step()
    if rank == 0 and step % 10 == 0:
        print(f"step {step}: loss {total:.4f}")
elapsed = time.perf_counter() - start

dist.barrier()
dist.destroy_process_group()
if rank == 0:
    print(f"trained in {elapsed:.2f} s")
