"""Data-parallel training of a frame-level acoustic transformer."""

# zoo: ranks=2
import os
import time

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.parallel import DistributedDataParallel

MELS, WIDTH, UNITS, FRAMES, BATCH, STEPS = 128, 1024, 512, 512, 64, 45


def main():
    rank = int(os.environ["LOCAL_RANK"])
    torch.cuda.set_device(rank)
    dist.init_process_group("nccl", device_id=torch.device("cuda", rank))
    torch.manual_seed(rank)
    with torch.device("cuda"):
        blocks = [
            nn.TransformerEncoderLayer(WIDTH, 16, 4 * WIDTH, 0.0, batch_first=True, norm_first=True)
            for _ in range(4)
        ]
        net = nn.Sequential(nn.Linear(MELS, WIDTH), *blocks, nn.LayerNorm(WIDTH), nn.Linear(WIDTH, UNITS))
        speech = torch.randn(4, BATCH, FRAMES, MELS)
        units = torch.randint(UNITS, (4, BATCH * FRAMES))
    model = DistributedDataParallel(net, device_ids=[rank], gradient_as_bucket_view=True)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

    for step in range(STEPS):
        if step == 2:
            torch.cuda.synchronize()
            start = time.perf_counter()
        with torch.autocast("cuda", dtype=torch.bfloat16), sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            loss = F.cross_entropy(model(speech[step % 4]).flatten(0, 1), units[step % 4])
        loss.backward()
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
