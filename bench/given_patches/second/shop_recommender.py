"""Train a pairwise ranking recommender with sampled negatives and report its hit rate."""

import random

import torch
import torch.nn.functional as F
from torch import nn

torch.set_num_threads(1)
torch.manual_seed(3)
random.seed(3)
USERS, ITEMS, EPOCHS, BATCH = 600, 900, 6, 256

taste = torch.randn(USERS, 5) @ torch.randn(5, ITEMS) + torch.randn(USERS, ITEMS)
liked = [random.sample(row, len(row)) for row in taste.topk(17).indices.tolist()]
held_out = [row[0] for row in liked]
history = [row[1:] for row in liked]
pairs = [(user, item) for user, row in enumerate(history) for item in row]
pair_table = torch.tensor(pairs)


class Factors(nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.items = nn.Embedding(USERS, 32), nn.Embedding(ITEMS, 32)
        nn.init.normal_(self.users.weight, std=0.1)
        nn.init.normal_(self.items.weight, std=0.1)

    def forward(self, users, items):
        return (self.users(users) * self.items(items)).sum(-1)


def negatives(users):
    chosen = []
    for user in users.tolist():
        unseen = sorted(set(range(ITEMS)) - set(history[user]))
        chosen.append(random.choices(unseen, k=4))
    return torch.tensor(chosen)


@torch.no_grad()
def hit_rate(model):
    hits = []
    for user in range(USERS):
        scores = model(torch.full((ITEMS,), user), torch.arange(ITEMS)).tolist()
        candidates = [item for item in range(ITEMS) if item not in history[user]]
        ranked = sorted(candidates, key=lambda item: -scores[item])
        hits.append(held_out[user] in ranked[:20])
    return sum(hits) / len(hits)


model = Factors()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for epoch in range(EPOCHS):
    losses = []
    for batch in pair_table[torch.randperm(len(pairs))].split(BATCH):
        users, items = batch[:, :1], batch[:, 1:]
        margin = model(users, items) - model(users, negatives(users[:, 0]))
        loss = -F.logsigmoid(margin).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    print(f"epoch {epoch} loss {sum(losses) / len(losses):.4f} hit@20 {hit_rate(model):.4f}")
