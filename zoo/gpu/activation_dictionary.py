"""Sparse autoencoder over language-model activations streamed from host memory."""

import time

import torch
import torch.nn.functional as F
from torch import nn

DIM, ATOMS, BATCH, STEPS = 4096, 24576, 16384, 55


class Prefetcher:
    def __init__(self, shards):
        self.shards, self.served = shards, 0
        self.stream = torch.cuda.Stream()
        self.preload()

    def preload(self):
        with torch.cuda.stream(self.stream):
            self.ahead = self.shards[self.served % len(self.shards)].cuda(non_blocking=True)
        self.served += 1

    def next(self):
        torch.cuda.current_stream().wait_stream(self.stream)
        batch = self.ahead
        batch.record_stream(torch.cuda.current_stream())
        self.stream.wait_stream(torch.cuda.current_stream())  # stay only one batch ahead
        self.preload()
        return batch


def main():
    torch.manual_seed(0)
    shards = [torch.randn(256, DIM).bfloat16().repeat(BATCH // 256, 1).pin_memory() for _ in range(3)]
    with torch.device("cuda"):
        model = nn.ModuleDict({"encoder": nn.Linear(DIM, ATOMS), "decoder": nn.Linear(ATOMS, DIM)})
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4, fused=True)
    prefetcher = Prefetcher(shards)

    for step in range(STEPS):
        if step == 2:
            torch.cuda.synchronize()
            start = time.perf_counter()
        activations = prefetcher.next()
        with torch.autocast("cuda", dtype=torch.bfloat16):
            codes = F.relu(model.encoder(activations))
            loss = F.mse_loss(model.decoder(codes), activations) + 0.1 * codes.mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)
    torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    print(f"final loss {loss.item():.4f}")
    print(f"trained in {elapsed:.2f} s")


if __name__ == "__main__":
    main()
