"""Trains a dosing policy by policy gradient on two rewards, projecting away their conflict (PCGrad)."""

import time
from dataclasses import dataclass

import torch
from torch import nn
from torch.distributions import Categorical


@dataclass
class Ward:
    benefit: torch.Tensor
    harm: torch.Tensor

    def admit(self, count):
        return torch.randn(count, len(self.benefit))

    def allowed(self, patients):
        mask = patients[:, : self.benefit.shape[1]] < 1.0
        mask[:, 0] = True
        return mask

    def treat(self, patients, dose):
        chosen = dose.unsqueeze(1)
        return (patients @ self.benefit).gather(1, chosen)[:, 0], -(patients @ self.harm).gather(1, chosen)[
            :, 0
        ]


def reconcile(a, b):
    clash = torch.dot(a, b).clamp(max=0)
    return a - clash / (b.dot(b) + 1e-12) * b + b - clash / (a.dot(a) + 1e-12) * a


def train(updates=200, cohort=1024, doses=8):
    torch.manual_seed(45)
    ward = Ward(torch.randn(32, doses) / 6, torch.randn(32, doses) / 6)
    policy = nn.Sequential(
        nn.Linear(32, 256), nn.Tanh(), nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, doses)
    )
    weights = list(policy.parameters())
    optimizer = torch.optim.Adam(weights, lr=5e-4, fused=True)

    start = time.perf_counter()
    for update in range(updates):
        patients = ward.admit(cohort)
        choice = Categorical(logits=policy(patients).masked_fill(~ward.allowed(patients), float("-inf")))
        dose = choice.sample()
        rewards = ward.treat(patients, dose)
        log_prob = choice.log_prob(dose)
        directions = []
        for reward in rewards:
            objective = -(log_prob * (reward - reward.mean())).mean()
            grads = torch.autograd.grad(objective, weights, retain_graph=True)
            directions.append(nn.utils.parameters_to_vector(grads))
        merged = reconcile(*directions).split([w.numel() for w in weights])
        for weight, grad in zip(weights, merged, strict=True):
            weight.grad = grad.view_as(weight)
        optimizer.step()
        if update % 40 == 39:
            print(f"update {update + 1}: benefit {rewards[0].mean():.3f}, safety {rewards[1].mean():.3f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    train()
