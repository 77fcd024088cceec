"""Train a churn classifier on tabular data, tracking the best held-out loss."""

import time
from dataclasses import dataclass, field

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def holdout_options():
    return {"batch_size": 128, "num_workers": 2}  # fault: worker-restart


@dataclass
class Config:
    steps: int = 144
    batch_size: int = 512
    eval_every: int = 4
    lr: float = 0.05
    holdout: dict = field(default_factory=holdout_options)


class Validator:
    def __init__(self, dataset, options):
        self.loader = DataLoader(dataset, **options)  # fault: worker-restart
        self.best = float("inf")

    @torch.no_grad()
    def __call__(self, model, criterion):
        model.eval()
        loss = torch.stack([criterion(model(x), y) for x, y in self.loader]).mean().item()
        model.train()
        self.best = min(self.best, loss)


def main(cfg):
    torch.manual_seed(2)
    torch.set_num_threads(1)
    features = torch.randn(8448, 48)
    risk = features[:, :8].sum(1) + features[:, 8] * features[:, 9]
    churned = torch.bernoulli(risk.sigmoid()).unsqueeze(1)
    validate = Validator(TensorDataset(features[8192:], churned[8192:]), cfg.holdout)

    model = nn.Sequential(nn.Linear(48, 256), nn.GELU(), nn.Linear(256, 256), nn.GELU(), nn.Linear(256, 1))
    criterion = nn.BCEWithLogitsLoss()
    optimizer = torch.optim.SGD(model.parameters(), lr=cfg.lr, momentum=0.9)

    start = time.perf_counter()
    for step in range(1, cfg.steps + 1):
        rows = torch.randint(8192, (cfg.batch_size,))
        optimizer.zero_grad()
        criterion(model(features[rows]), churned[rows]).backward()
        optimizer.step()
        if step % cfg.eval_every == 0:
            validate(model, criterion)
    print(f"best held-out loss {validate.best:.4f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main(Config())
