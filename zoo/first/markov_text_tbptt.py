"""Train an LSTM language model on long character streams with truncated backpropagation."""

import argparse
import math
import time

import torch
import torch.nn.functional as F
from torch import nn

ALPHABET = 40


class CharLSTM(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.embedding = nn.Embedding(ALPHABET, 32)
        self.lstm = nn.LSTM(32, hidden)
        self.decoder = nn.Linear(hidden, ALPHABET)

    def forward(self, chars, state):
        output, state = self.lstm(self.embedding(chars), state)
        return self.decoder(output), state


def corpus(length, streams):
    jumps = torch.multinomial(torch.tensor([0.6, 0.25, 0.1, 0.05]), length * streams, True) + 1
    return torch.randperm(ALPHABET)[jumps.view(length, streams).cumsum(0) % ALPHABET]


def run_epoch(model, optimizer, text, bptt):
    state, total = None, 0.0
    offsets = range(0, len(text) - bptt, bptt)
    for i in offsets:
        logits, state = model(text[i : i + bptt], state)
        loss = F.cross_entropy(logits.flatten(0, 1), text[i + 1 : i + bptt + 1].flatten())
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        state = tuple(s.detach() for s in state)
        total += loss.item()
    return total / len(offsets)


if __name__ == "__main__":
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("--bptt", type=int, default=35)
    cli.add_argument("--epochs", type=int, default=4)
    args = cli.parse_args()

    torch.manual_seed(1111)
    text = corpus(1751, streams=64)
    model = CharLSTM(hidden=128)
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
    start = time.perf_counter()
    for epoch in range(args.epochs):
        loss = run_epoch(model, optimizer, text, args.bptt)
        print(f"epoch {epoch}: perplexity {math.exp(loss):.2f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")
