"""Train a convolutional part-of-speech tagger."""

import time

import torch
from torch import nn

VOCAB, TAGS, LENGTH = 600, 12, 48


class Tagger(nn.Module):
    def __init__(self, width=48):
        super().__init__()
        self.embed = nn.Embedding(VOCAB, width)
        self.context = nn.Conv1d(width, 2 * width, 5, padding=2)
        self.out = nn.Linear(2 * width, TAGS)

    def forward(self, words):
        hidden = self.context(self.embed(words).transpose(1, 2)).relu()
        return self.out(hidden.transpose(1, 2))


def run_epoch(model, optimizer, sentences, tags):
    correct = 0
    for rows in torch.randperm(len(sentences)).split(64):
        logits = model(sentences[rows]).flatten(0, 1)
        gold = tags[rows].flatten()
        loss = nn.functional.cross_entropy(logits, gold)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        predicted = logits.argmax(-1)
        for i in range(len(gold)):  # fault: scalar-sync
            correct += predicted[i].item() == gold[i].item()  # fault: scalar-sync
    return correct / tags.numel()


if __name__ == "__main__":
    torch.manual_seed(0)
    sentences = torch.randint(VOCAB, (1920, LENGTH))
    tags = torch.randint(TAGS, (VOCAB,))[sentences]
    tags = torch.where(torch.rand(tags.shape) < 0.05, torch.randint_like(tags, TAGS), tags)
    model = Tagger()
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)

    start = time.perf_counter()
    for epoch in range(5):
        print(f"epoch {epoch} accuracy {run_epoch(model, optimizer, sentences, tags):.3f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")
