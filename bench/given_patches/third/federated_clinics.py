"""Federated averaging over clinics, with each patient's gradient clipped."""

import copy

import torch
from torch import nn
from torch.nn import functional as F

torch.set_num_threads(1)
torch.manual_seed(11)

CLINICS = 6
ROUNDS = 10
CLIP = 1.5
truth = torch.randn(20, 4)


def patients(count, shift):
    x = torch.randn(count, 20) + shift
    return x, (x @ truth + torch.randn(count, 4)).argmax(1)


clinics = [patients(96, 0.4 * torch.randn(20)) for _ in range(CLINICS)]
test_x, test_y = patients(1500, 0.0)
server = nn.Sequential(nn.Linear(20, 32), nn.ReLU(), nn.Linear(32, 4))


def clipped_gradient(model, x, y):
    params = list(model.parameters())
    total = [torch.zeros_like(p) for p in params]
    for i in range(len(x)):
        loss = F.cross_entropy(model(x[i : i + 1]), y[i : i + 1])
        grads = torch.autograd.grad(loss, params)
        norm = torch.sqrt(sum(g.square().sum() for g in grads)).item()
        for acc, g in zip(total, grads, strict=True):
            acc += g * min(1.0, CLIP / (norm + 1e-6))
    return [acc / len(x) for acc in total]


def local_training(x, y):
    model = copy.deepcopy(server)
    opt = torch.optim.SGD(model.parameters(), lr=0.5)
    for batch in torch.randperm(len(x)).split(24):
        grads = clipped_gradient(model, x[batch], y[batch])
        for p, g in zip(model.parameters(), grads, strict=True):
            p.grad = g
        opt.step()
    return model.state_dict()


def accuracy():
    right = 0
    for x, y in zip(test_x, test_y, strict=True):
        right += int(server(x).argmax() == y)
    return right / len(test_y)


for number in range(ROUNDS):
    states = [local_training(x, y) for x, y in clinics]
    merged = {k: torch.stack([s[k] for s in states]).mean(0) for k in states[0]}
    server.load_state_dict(merged)
    print(f"round {number} accuracy {accuracy():.4f}")

with torch.no_grad():
    print(f"test loss {F.cross_entropy(server(test_x), test_y).item():.5f}")
