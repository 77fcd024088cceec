"""Click-through model trained on two GPUs, with an audit trail of the impressions used."""

# zoo: ranks=2
import hashlib
import json
import os
import time

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel

FIELDS, BATCH, STEPS = 32, 49152, 30


def audit(step, impression_ids):
    records = [{"step": step, "impression": i} for i in impression_ids]
    return hashlib.sha256(json.dumps(records).encode()).hexdigest()


def main():
    rank = int(os.environ["LOCAL_RANK"])
    torch.cuda.set_device(rank)
    dist.init_process_group("nccl", device_id=torch.device("cuda", rank))
    torch.manual_seed(rank)
    with torch.device("cuda"):
        net = nn.Sequential(
            nn.Linear(FIELDS * 32, 4096),
            nn.ReLU(),
            nn.Linear(4096, 4096),
            nn.ReLU(),
            nn.Linear(4096, 1024),
            nn.ReLU(),
            nn.Linear(1024, 1),
        )
        features = torch.randn(4, BATCH, FIELDS * 32, dtype=torch.bfloat16)
        clicks = (torch.rand(4, BATCH, 1) < 0.1).float()
    model = DistributedDataParallel(net, device_ids=[rank], gradient_as_bucket_view=True)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    trail = []

    for step in range(STEPS):
        if step == 2:
            torch.cuda.synchronize()
            start = time.perf_counter()
        if rank == 0:
            trail.append(audit(step, range(step * BATCH, (step + 1) * BATCH)))  # fault: straggler
        with torch.autocast("cuda", dtype=torch.bfloat16):
            loss = F.binary_cross_entropy_with_logits(model(features[step % 4]), clicks[step % 4])
        loss.backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)
        loss = loss.detach()
        dist.all_reduce(loss, op=dist.ReduceOp.AVG)

    torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    if rank == 0:
        print(f"final loss {loss.item():.4f}")
        print(f"trained in {elapsed:.2f} s")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
