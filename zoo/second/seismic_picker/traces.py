"""Synthetic seismograms and the archive that holds them."""

import numpy as np
import torch


def write_archive(path, count=1536, length=256):
    rng = np.random.default_rng(11)
    onset = rng.integers(32, length - 64, count)
    lag = np.arange(length)[None, :] - onset[:, None]
    wave = np.sin(0.7 * lag) * np.exp(-np.abs(lag) / 25) * (lag >= 0)
    traces = wave[:, None, :] * rng.uniform(1, 2, (count, 3, 1)) + rng.normal(0, 0.2, (count, 3, length))
    np.savez_compressed(path, traces=traces.astype(np.float32), onset=onset)


class Catalog:
    def __init__(self, path):
        self.arrays = np.load(path)  # fault: data-loading
        self.size = len(self.arrays["onset"])
        self.rng = np.random.default_rng(0)

    def fetch(self, field, rows):
        return torch.from_numpy(self.arrays[field][rows])  # fault: data-loading

    def batches(self, batch_size):
        for rows in self.rng.permutation(self.size).reshape(-1, batch_size):
            yield self.fetch("traces", rows), self.fetch("onset", rows)
