"""Train a neural topic model on bags of words, with a penalty that keeps the topics apart."""

import time
from itertools import combinations, starmap
from statistics import fmean

import torch
import torch.nn.functional as F
from torch import nn

VOCAB, TOPICS = 1000, 20


def overlap(a, b):
    return torch.dot(a, b).square()


class TopicModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(VOCAB, 256), nn.Softplus(), nn.Linear(256, TOPICS))
        self.topics = nn.Parameter(0.3 * torch.randn(TOPICS, VOCAB))

    def forward(self, counts):
        strength = self.encoder(counts.log1p()).tanh()
        return F.log_softmax(strength @ self.topics, dim=1)

    def redundancy(self):
        unit = F.normalize(self.topics, dim=1)
        return sum(starmap(overlap, combinations(unit, 2)))  # fault: python-loop


def make_corpus(documents):
    words = F.softmax(2 * torch.randn(TOPICS, VOCAB), dim=1)
    mix = torch.distributions.Dirichlet(torch.full((TOPICS,), 0.1)).sample((documents,))
    return torch.poisson(150 * mix @ words)


def run_epoch(model, corpus, optimizer):
    losses = []
    for counts in corpus.split(512):
        nll = -(model(counts) * counts).sum() / counts.sum()
        optimizer.zero_grad()
        (nll + 0.05 * model.redundancy()).backward()
        optimizer.step()
        losses.append(nll.item())
    return fmean(losses)


if __name__ == "__main__":
    torch.manual_seed(8)
    corpus = make_corpus(8192)
    model = TopicModel()
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3, fused=True)
    start = time.perf_counter()
    for epoch in range(12):
        print(f"epoch {epoch}: nll per word {run_epoch(model, corpus, optimizer):.3f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")
