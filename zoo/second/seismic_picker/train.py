"""Train a 1-D CNN to pick the arrival time in three-component seismograms."""

import tempfile
import time
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

from traces import Catalog, write_archive


def main(folder):
    torch.manual_seed(0)
    write_archive(folder / "events.npz")
    catalog = Catalog(folder / "events.npz")
    picker = nn.Sequential(
        nn.Conv1d(3, 32, 7, padding=3),
        nn.ReLU(),
        nn.Conv1d(32, 32, 7, padding=6, dilation=2),
        nn.ReLU(),
        nn.Conv1d(32, 1, 7, padding=3, bias=False),
        nn.Flatten(),
    )
    optimizer = torch.optim.Adam(picker.parameters(), lr=1e-3)

    start = time.perf_counter()
    for epoch in range(3):
        for traces, onset in catalog.batches(64):
            loss = F.cross_entropy(picker(traces), onset, label_smoothing=0.1)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.3f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as tmp:
        main(Path(tmp))
