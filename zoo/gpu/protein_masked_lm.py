"""Masked language model over long protein sequences."""

import time

import torch
import torch.nn.functional as F
from torch import nn

VOCAB, WIDTH, HEADS, LENGTH, BATCH, STEPS = 32, 768, 12, 2048, 8, 40


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        scores = q @ k.transpose(-2, -1) * q.shape[-1] ** -0.5  # fault: unfused-attention
        weights = scores.softmax(dim=-1)  # fault: unfused-attention
        mixed = weights @ v  # fault: unfused-attention
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


torch.manual_seed(0)
with torch.device("cuda"):
    embed = nn.Embedding(VOCAB, WIDTH)
    position = nn.Parameter(0.02 * torch.randn(LENGTH, WIDTH))
    model = nn.Sequential(*[Block() for _ in range(3)], nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCAB))
    proteins = torch.randint(1, VOCAB, (8, BATCH, LENGTH))
optimizer = torch.optim.AdamW([embed.weight, position, *model.parameters()], lr=3e-4, fused=True)

for step in range(STEPS):
    if step == 2:
        torch.cuda.synchronize()
        start = time.perf_counter()
    residues = proteins[step % 8]
    hidden = torch.rand(BATCH, LENGTH, device="cuda") < 0.15
    with torch.autocast("cuda", dtype=torch.bfloat16):
        logits = model(embed(residues.masked_fill(hidden, 0)) + position)
        loss = F.cross_entropy(logits.flatten(0, 1), residues.masked_fill(~hidden, -100).flatten())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)

torch.cuda.synchronize()
elapsed = time.perf_counter() - start
print(f"final loss {loss.item():.4f}")
print(f"trained in {elapsed:.2f} s")
