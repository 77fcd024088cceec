"""The encoder that maps listeners and tracks into one space."""

import torch.nn.functional as F
from torch import nn


class Tower(nn.Module):
    def __init__(self, features, hidden=256, dim=48):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(features, hidden),
            nn.ReLU(),
            nn.Linear(hidden, hidden),
            nn.ReLU(),
            nn.Linear(hidden, dim),
        )

    def forward(self, x):
        return F.normalize(self.layers(x), dim=-1)
