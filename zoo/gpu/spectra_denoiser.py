"""Denoising autoencoder for high-resolution mass spectra stored in half precision."""

import time

import torch
import torch.nn.functional as F
from torch import nn

BINS, BATCH, STEPS = 16384, 6144, 60


class SpectrumStore:
    """Keeps the recorded spectra in host memory and serves consecutive windows of them."""

    def __init__(self, rows):
        block = torch.rand(64, BINS).half()
        self.spectra = block.repeat(rows // 64, 1).pin_memory()

    def window(self, step):
        first = step * 64 % (len(self.spectra) - BATCH)
        return self.spectra[first : first + BATCH]


def main():
    torch.manual_seed(0)
    store = SpectrumStore(BATCH + 512)
    # Only the lower three quarters of the mass range are calibrated.
    used = BINS * 3 // 4
    batches = [store.window(i)[:, :used].contiguous() for i in range(3)]  # fault: unpinned-memory
    with torch.device("cuda"):
        model = nn.Sequential(
            nn.Linear(used, 4096),
            nn.SiLU(),
            nn.Linear(4096, 512),
            nn.Linear(512, 4096),
            nn.SiLU(),
            nn.Linear(4096, used),
        )
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4, fused=True)

    for step in range(STEPS):
        if step == 2:
            torch.cuda.synchronize()
            start = time.perf_counter()
        clean = batches[step % len(batches)].cuda(non_blocking=True)  # fault: unpinned-memory
        with torch.autocast("cuda", dtype=torch.bfloat16):
            loss = F.mse_loss(model(F.dropout(clean, 0.2)), clean)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)

    torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    print(f"final loss {loss.item():.4f}")
    print(f"trained in {elapsed:.2f} s")


if __name__ == "__main__":
    main()
