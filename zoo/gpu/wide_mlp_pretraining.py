"""Data-parallel masked-feature pretraining of a wide MLP with a large effective batch."""

# zoo: ranks=2
import os
import time

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel

FEATURES, WIDTH, MICRO_BATCH, ACCUMULATE, STEPS = 2048, 6144, 2048, 4, 35


def main():
    rank = int(os.environ["LOCAL_RANK"])
    torch.cuda.set_device(rank)
    dist.init_process_group("nccl", device_id=torch.device("cuda", rank))
    torch.manual_seed(rank)
    with torch.device("cuda"):
        net = nn.Sequential(
            nn.Linear(FEATURES, WIDTH),
            nn.GELU(),
            nn.Linear(WIDTH, WIDTH),
            nn.GELU(),
            nn.Linear(WIDTH, FEATURES),
        )
        data = torch.randn(ACCUMULATE, MICRO_BATCH, FEATURES)
    model = DistributedDataParallel(net, device_ids=[rank], gradient_as_bucket_view=True)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

    for step in range(STEPS):
        if step == 2:
            torch.cuda.synchronize()
            start = time.perf_counter()
        for micro in range(ACCUMULATE):
            with torch.autocast("cuda", dtype=torch.bfloat16):
                loss = F.mse_loss(model(F.dropout(data[micro], 0.3)), data[micro])
            (loss / ACCUMULATE).backward()  # fault: exposed-communication
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)

    torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    if rank == 0:
        print(f"final loss {loss.item():.4f}")
        print(f"trained in {elapsed:.2f} s")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
