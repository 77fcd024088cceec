"""Noisy pictures of smooth regions, with a class for every pixel."""

import torch
import torch.nn.functional as F
from torch.utils.data import TensorDataset

CLASSES = 8


def make_scenes(n, size=40):
    fields = F.interpolate(torch.randn(n, CLASSES, 4, 4), size=size, mode="bilinear")
    masks = fields.argmax(dim=1)
    palette = torch.randn(CLASSES, 3)
    images = palette[masks].permute(0, 3, 1, 2).contiguous()
    return TensorDataset(images + 0.5 * torch.randn_like(images), masks)
