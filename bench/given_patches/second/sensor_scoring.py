"""Score sensor readings for anomalies with an ensemble of encoders and a bank of normal readings."""

import torch
import torch.nn.functional as F
from torch import nn

torch.set_num_threads(1)
torch.manual_seed(5)
READINGS, BANK, CHANNELS, MEMBERS, NEIGHBOURS, CHUNK = 2200, 1200, 48, 4, 5, 50


def make_encoder():
    return nn.Sequential(
        nn.Linear(CHANNELS, 192),
        nn.GELU(),
        nn.Linear(192, 192),
        nn.GELU(),
        nn.Linear(192, 48),
    ).eval()


def embed(encoder, readings):
    return F.normalize(encoder(readings), dim=1)


def neighbour_distance(queries, memory):
    out = []
    for query in queries:
        distances = (memory - query).square().sum(1).sqrt()
        out.append(distances.sort().values[:NEIGHBOURS].mean())
    return torch.stack(out)


def score_chunk(chunk):
    votes = []
    for encoder in encoders:
        memory = embed(encoder, bank)
        queries = torch.cat([embed(encoder, reading[None]) for reading in chunk])
        votes.append(neighbour_distance(queries, memory))
    return torch.stack(votes).mean(0).detach()


mixing = torch.randn(6, CHANNELS)
bank = torch.randn(BANK, 6) @ mixing + 0.2 * torch.randn(BANK, CHANNELS)
faulty = torch.rand(READINGS) < 0.08
readings = torch.randn(READINGS, 6) @ mixing + 0.2 * torch.randn(READINGS, CHANNELS)
readings += faulty[:, None] * torch.randn(READINGS, CHANNELS)
encoders = [make_encoder() for _ in range(MEMBERS)]

parts = []
for chunk in readings.split(CHUNK):
    parts.append(score_chunk(chunk))
scores = torch.cat(parts)

alarms = scores.topk(100).indices
print(f"scored {len(scores)} readings, mean {scores.mean():.4f}, spread {scores.std():.4f}")
print(f"precision of the top 100 alarms {faulty[alarms].float().mean():.3f}")
for index in alarms[:10].tolist():
    print(f"reading {index} score {scores[index]:.4f}")
