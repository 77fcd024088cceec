"""Synthetic spoken keywords and their log spectrograms."""

import numpy as np
import torch
from torch.utils.data import Dataset

RATE = 16000
KEYWORDS = 8


def log_spectrogram(wave, n_fft=1024, hop=160):
    frames = np.lib.stride_tricks.sliding_window_view(wave, n_fft)[::hop]
    power = np.abs(np.fft.rfft(frames * np.hanning(n_fft))) ** 2
    bands = power[:, :512].reshape(len(frames), 64, 8).mean(-1)
    return torch.from_numpy(np.log1p(bands).T.astype(np.float32) / 5)


class Keywords(Dataset):
    def __init__(self, size, seed=0):
        rng = np.random.default_rng(seed)
        self.labels = rng.integers(KEYWORDS, size=size)
        t = np.arange(RATE) / RATE
        self.clips = []
        for label in self.labels:
            pitch = 400 + 700 * label + rng.normal(0, 60)
            wave = np.sin(2 * np.pi * pitch * t) + rng.normal(0, 0.5, RATE)
            self.clips.append(wave.astype(np.float32))

    def __len__(self):
        return len(self.clips)

    def __getitem__(self, index):
        features = log_spectrogram(self.clips[index])  # fault: data-loading
        return features, self.labels[index]
