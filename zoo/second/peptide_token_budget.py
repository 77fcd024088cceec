"""Train a convolutional classifier that finds a binding motif in short peptides."""

import time
from types import SimpleNamespace

import torch
import torch.nn.functional as F
from torch import nn

data_cfg = SimpleNamespace(peptides=2720, length=24, alphabet=20)
model_cfg = SimpleNamespace(width=64, max_positions=1024)
train_cfg = SimpleNamespace(epochs=3, lr=0.02, tokens_per_step=4096)


class MotifNet(nn.Module):
    def __init__(self, alphabet, width, max_positions):
        super().__init__()
        self.max_positions = max_positions
        self.embed = nn.Embedding(alphabet, width)
        self.scan = nn.Conv1d(width, 2 * width, 5, padding=2)
        self.head = nn.Linear(2 * width, 2)

    def forward(self, residues):
        hidden = self.embed(residues[:, : self.max_positions]).transpose(1, 2)
        return self.head(F.relu(self.scan(hidden)).amax(dim=2))


def make_peptides(cfg):
    residues = torch.randint(cfg.alphabet, (cfg.peptides, cfg.length))
    binds = torch.rand(cfg.peptides) < 0.5
    sites = torch.randint(cfg.length - 3, (cfg.peptides, 1)) + torch.arange(3)
    planted = residues.scatter(1, sites, torch.tensor([3, 14, 7]).expand(cfg.peptides, 3))
    return torch.where(binds[:, None], planted, residues), binds.long()


def plan_epoch(count, longest):
    rows = max(1, train_cfg.tokens_per_step // longest)  # fault: tiny-batch
    return torch.randperm(count).split(rows)


torch.manual_seed(4)
residues, binds = make_peptides(data_cfg)
net = MotifNet(data_cfg.alphabet, model_cfg.width, model_cfg.max_positions)
optimizer = torch.optim.SGD(net.parameters(), lr=train_cfg.lr)

t0 = time.perf_counter()
for epoch in range(train_cfg.epochs):
    plan = plan_epoch(len(residues), model_cfg.max_positions)  # fault: tiny-batch
    total = 0.0
    for rows in plan:  # fault: tiny-batch
        optimizer.zero_grad()
        loss = F.cross_entropy(net(residues[rows]), binds[rows], label_smoothing=0.1)
        loss.backward()
        optimizer.step()
        total += loss.detach()
    print(f"epoch {epoch} loss {total / len(plan):.4f}")
print(f"trained in {time.perf_counter() - t0:.2f} s")
