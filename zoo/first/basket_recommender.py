"""Train a recommender's ranking tower on top of pretrained item vectors."""

import tempfile
import time
from pathlib import Path

import torch
from torch import nn

ITEMS, DIM = 80_000, 64
STEPS = 70
SAVE_EVERY = 1  # fault: checkpoint-stall


class Ranker(nn.Module):
    def __init__(self, vectors):
        super().__init__()
        self.items = nn.Embedding.from_pretrained(vectors)
        self.tower = nn.Sequential(
            nn.Linear(3 * DIM, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 1)
        )

    def forward(self, basket, candidate):
        taste, item = self.items(basket).mean(1), self.items(candidate)
        return self.tower(torch.cat([taste, item, taste * item], dim=1)).squeeze(1)


def train(run_dir):
    torch.manual_seed(9)
    vectors = torch.randn(ITEMS, DIM)
    baskets = torch.randint(ITEMS, (STEPS, 1024, 4))
    candidates = torch.randint(ITEMS, (STEPS, 1024))
    bought = ((vectors[baskets].mean(2) * vectors[candidates]).sum(-1) > 0).float()
    bought = torch.where(torch.rand_like(bought) < 0.05, 1 - bought, bought)
    model = Ranker(vectors)
    optimizer = torch.optim.Adam(model.tower.parameters(), lr=1e-3)

    start = time.perf_counter()
    for step in range(STEPS):
        logits = model(baskets[step], candidates[step])
        loss = nn.functional.binary_cross_entropy_with_logits(logits, bought[step])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if (step + 1) % SAVE_EVERY == 0:  # fault: checkpoint-stall
            state = {"step": step, "model": model.state_dict(), "optim": optimizer.state_dict()}
            torch.save(state, run_dir / "last.pt")  # fault: checkpoint-stall
        if step % 20 == 0:
            print(f"step {step}: loss {loss.item():.4f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        train(Path(folder))
