"""Train a small character-level transformer with dropout on made-up words."""

import math
import random

import torch
import torch.nn.functional as F
from torch import nn

torch.set_num_threads(1)
torch.manual_seed(7)
random.seed(7)
STEPS, BATCH, CONTEXT, WIDTH, HEADS = 60, 8, 32, 64, 8
ALPHABET = " abcdefghijklmnopqrstuvwxyz"
words = ["".join(random.choices(ALPHABET[1:], k=random.randint(2, 7))) for _ in range(80)]
train_text = " ".join(random.choices(words, k=16000))
val_text = " ".join(random.choices(words, k=2000))


def encode(text):
    return torch.tensor([ALPHABET.index(c) for c in text])


def get_batch(text):
    data = encode(text)
    starts = [torch.randint(len(text) - CONTEXT, ()).item() for _ in range(BATCH)]
    windows = torch.stack([data[s : s + CONTEXT + 1] for s in starts])
    return windows[:, :-1], windows[:, 1:]


def positions():
    table = torch.zeros(CONTEXT, WIDTH)
    for p in range(CONTEXT):
        for i in range(WIDTH):
            angle = p / 10000 ** (i // 2 * 2 / WIDTH)
            table[p, i] = math.cos(angle) if i % 2 else math.sin(angle)
    return table


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.proj = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, WIDTH))
        self.drop = nn.Dropout(0.1)

    def forward(self, x):
        q, k, v = self.qkv(self.norm1(x)).view(len(x), CONTEXT, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        heads = []
        for h in range(HEADS):
            scores = q[:, h] @ k[:, h].transpose(1, 2) / math.sqrt(WIDTH // HEADS)
            future = torch.ones(CONTEXT, CONTEXT).triu(1).bool()
            heads.append(self.drop(scores.masked_fill(future, -math.inf).softmax(-1)) @ v[:, h])
        x = x + self.drop(self.proj(torch.cat(heads, -1)))
        return x + self.drop(self.mlp(self.norm2(x)))


class LanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(len(ALPHABET), WIDTH)
        self.blocks = nn.Sequential(Block(), Block())
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, len(ALPHABET)))

    def forward(self, tokens, targets):
        hidden = self.blocks(self.embed(tokens) + positions())
        return F.cross_entropy(self.head(hidden).flatten(0, 1), targets.flatten())


model = LanguageModel()
optimizer = torch.optim.AdamW(model.parameters(), lr=4e-3)
for step in range(1, STEPS + 1):
    loss = model(*get_batch(train_text))
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.5)
    optimizer.step()
    if step % 20 == 0:
        model.eval()
        with torch.no_grad():
            val_losses = [model(*get_batch(val_text)).item() for _ in range(6)]
        model.train()
        print(f"step {step} train {loss.item():.4f} val {sum(val_losses) / len(val_losses):.4f}")
