"""Event detector over seismic traces that are read and normalised on the fly."""

import time

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset

SAMPLES, WINDOW, WIDTH, BATCH, STEPS = 8192, 8, 4096, 48, 45


class Traces(Dataset):
    def __init__(self):
        self.traces = torch.randn(64, SAMPLES)

    def __len__(self):
        return STEPS * BATCH

    def __getitem__(self, index):
        time.sleep(0.0001)  # read from the station's file
        return self.traces[index % 64].clone(), index % 2


def main():
    torch.manual_seed(0)
    loader = DataLoader(Traces(), BATCH, shuffle=True, pin_memory=True)
    with torch.device("cuda"):
        hidden = [nn.Sequential(nn.GELU(), nn.Linear(WIDTH, WIDTH)) for _ in range(5)]
        model = nn.Sequential(nn.Linear(WINDOW, WIDTH), *hidden, nn.GELU(), nn.Linear(WIDTH, 8))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

    for step, (traces, labels) in enumerate(loader):
        if step == 2:
            torch.cuda.synchronize()
            start = time.perf_counter()
        for trace in traces:
            trace.sub_(trace.mean())
            trace.div_(trace.abs().max().clamp_min(1e-6))
        windows = traces.cuda(non_blocking=True).unflatten(1, (-1, WINDOW))
        with torch.autocast("cuda", dtype=torch.bfloat16):
            loss = F.cross_entropy(model(windows).mean(dim=1), labels.cuda(non_blocking=True))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)
    torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    print(f"final loss {loss.item():.4f}")
    print(f"trained in {elapsed:.2f} s")


if __name__ == "__main__":
    main()
