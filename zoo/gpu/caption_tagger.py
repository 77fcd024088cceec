"""Tags captions with an MLP on top of frozen word vectors."""

import time

import torch
import torch.nn.functional as F
from torch import nn

VOCAB, DIM, WORDS, TAGS, BATCH, STEPS = 200_000, 512, 16, 1000, 16384, 50

torch.manual_seed(0)
word_vectors = torch.randn(1000, DIM).repeat(VOCAB // 1000, 1).pin_memory()

with torch.device("cuda"):
    captions = torch.randint(VOCAB, (8, BATCH, WORDS))
    tags = torch.randint(TAGS, (8, BATCH))
    model = nn.Sequential(
        nn.Linear(WORDS * DIM, 6144), nn.GELU(), nn.Linear(6144, 6144), nn.GELU(), nn.Linear(6144, TAGS)
    )
optimizer = torch.optim.AdamW(model.parameters(), lr=2e-4, fused=True)

for step in range(STEPS):
    if step == 2:
        torch.cuda.synchronize()
        start = time.perf_counter()
    table = word_vectors.to("cuda", non_blocking=True)  # fault: repeated-transfer
    features = F.embedding(captions[step % 8], table).flatten(1)
    with torch.autocast("cuda", dtype=torch.bfloat16):
        loss = F.cross_entropy(model(features), tags[step % 8])
    loss.backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)

torch.cuda.synchronize()
elapsed = time.perf_counter() - start
print(f"final loss {loss.item():.4f}")
print(f"trained in {elapsed:.2f} s")
