"""Train a gated mixture of experts to predict the size of insurance claims."""

import time

import torch
from torch import nn

FIELDS, EXPERTS, WIDTH = 40, 4, 192


class MixtureLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.router = nn.Linear(WIDTH, EXPERTS)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH)) for _ in range(EXPERTS)
        )

    def forward(self, x):
        gates = torch.softmax(self.router(x), dim=-1)
        opinions = []
        for expert in self.experts:
            opinions.append(expert(x))
        return x + torch.bmm(gates[:, None, :], torch.stack(opinions, dim=1)).squeeze(1)


class Experiment:
    def __init__(self):
        self.policies = torch.randn(16384, FIELDS)
        regime = self.policies[:, :EXPERTS].argmax(1, keepdim=True)
        self.claims = (self.policies @ torch.randn(FIELDS, EXPERTS) / 6).gather(1, regime)
        self.model = nn.Sequential(
            nn.Linear(FIELDS, WIDTH), MixtureLayer(), MixtureLayer(), nn.Linear(WIDTH, 1)
        )
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-3, fused=True)
        self.curve = torch.empty(0)

    def epoch(self):
        losses = []
        for rows in torch.randperm(len(self.claims)).split(1024):
            loss = nn.functional.huber_loss(self.model(self.policies[rows]), self.claims[rows])
            if not torch.isfinite(loss):
                raise FloatingPointError("the loss is not finite")
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            losses.append(loss.item())
        self.curve = torch.cat([self.curve, torch.tensor(losses)])
        torch.save(self.curve, "claims_curve.pt")


if __name__ == "__main__":
    torch.manual_seed(41)
    experiment = Experiment()
    start = time.perf_counter()
    for number in range(4):
        experiment.epoch()
        print(f"epoch {number}: loss {experiment.curve[-16:].mean():.4f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")
