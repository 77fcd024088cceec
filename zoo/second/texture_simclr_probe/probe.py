"""Nearest-neighbour evaluation of an encoder."""

import torch


def distances(a, b):
    return (a.unsqueeze(1) - b.unsqueeze(0)).norm(dim=-1)  # fault: memory-pressure


@torch.no_grad()
def knn_accuracy(encoder, bank, bank_labels, queries, query_labels, k=15):
    nearest = distances(encoder(queries), encoder(bank)).topk(k, largest=False).indices
    votes = bank_labels[nearest].mode(dim=1).values
    return (votes == query_labels).float().mean().item()
