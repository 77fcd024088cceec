"""A small pre-norm transformer encoder."""

import torch
import torch.nn.functional as F
from torch import nn


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))

    def attend(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        scores = q @ k.transpose(-2, -1) / q.shape[-1] ** 0.5  # fault: unfused-attention
        weights = F.softmax(scores, dim=-1)  # fault: unfused-attention
        mixed = weights @ v  # fault: unfused-attention
        return self.proj(mixed.transpose(1, 2).flatten(2))

    def forward(self, x):
        x = x + self.attend(self.norm1(x))
        return x + self.mlp(self.norm2(x))


class Encoder(nn.Module):
    def __init__(self, cfg):
        super().__init__()
        self.embed = nn.Embedding(cfg.residues, cfg.width)
        self.position = nn.Parameter(0.02 * torch.randn(cfg.length, cfg.width))
        self.blocks = nn.Sequential(*(Block(cfg.width, cfg.heads) for _ in range(cfg.layers)))
        self.head = nn.Linear(cfg.width, cfg.classes)

    def forward(self, tokens):
        return self.head(self.blocks(self.embed(tokens) + self.position))
