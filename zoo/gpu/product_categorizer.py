"""Product categoriser that tracks how often each category is predicted correctly."""

import time
from collections import Counter

import torch
import torch.nn.functional as F
from torch import nn

FEATURES, WIDTH, CATEGORIES, BATCH, STEPS = 1024, 4096, 512, 32768, 40
torch.manual_seed(0)

with torch.device("cuda"):
    model = nn.Sequential(
        nn.Linear(FEATURES, WIDTH),
        nn.GELU(),
        nn.Linear(WIDTH, WIDTH),
        nn.GELU(),
        nn.Linear(WIDTH, WIDTH),
        nn.GELU(),
        nn.Linear(WIDTH, CATEGORIES),
    )
    products = torch.randn(4, BATCH, FEATURES)
    categories = torch.randint(CATEGORIES, (4, BATCH))
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4, fused=True)
correct = Counter()

for step in range(STEPS):
    if step == 2:
        torch.cuda.synchronize()
        start = time.perf_counter()
    labels = categories[step % 4]
    with torch.autocast("cuda", dtype=torch.bfloat16):
        logits = model(products[step % 4])
        loss = F.cross_entropy(logits, labels)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)

    hits = torch.zeros(CATEGORIES, device="cuda").index_add_(0, labels, (logits.argmax(1) == labels).float())
    for category in range(CATEGORIES):
        correct[category] += hits[category].item()  # fault: scalar-sync

torch.cuda.synchronize()
elapsed = time.perf_counter() - start
print(f"final loss {loss.item():.4f}")
print(f"trained in {elapsed:.2f} s")
print("best categories", correct.most_common(3))
