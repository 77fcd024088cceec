"""Causal language model for source code, trained with accumulated gradients."""

import time

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

VOCAB, WIDTH, LENGTH, MICRO_BATCH, ACCUMULATE, STEPS = 8192, 2048, 512, 8, 4, 40


class LanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCAB, WIDTH)
        self.position = nn.Parameter(0.02 * torch.randn(LENGTH, WIDTH))
        layer = nn.TransformerEncoderLayer(WIDTH, 16, 4 * WIDTH, 0.0, batch_first=True, norm_first=True)
        self.blocks = nn.TransformerEncoder(layer, 2, nn.LayerNorm(WIDTH), enable_nested_tensor=False)
        self.head = nn.Linear(WIDTH, VOCAB, bias=False)
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(LENGTH))

    def forward(self, tokens):
        states = self.blocks(self.embed(tokens[:, :-1]) + self.position, mask=self.mask, is_causal=True)
        return F.cross_entropy(self.head(states).flatten(0, 1), tokens[:, 1:].flatten())


torch.manual_seed(0)
with torch.device("cuda"):
    model = LanguageModel()
    corpus = torch.randint(VOCAB, (STEPS, ACCUMULATE, MICRO_BATCH, LENGTH + 1))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

for step in range(STEPS):
    if step == 2:
        torch.cuda.synchronize()
        start = time.perf_counter()
    for tokens in corpus[step]:
        with torch.autocast("cuda", dtype=torch.bfloat16), sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            loss = model(tokens)
        (loss / ACCUMULATE).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)

torch.cuda.synchronize()
elapsed = time.perf_counter() - start
print(f"final loss {loss.item():.4f}")
print(f"trained in {elapsed:.2f} s")
