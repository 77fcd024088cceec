"""Train a two-way LSTM to tag the words of made-up sentences."""

import argparse

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

TAGS = 7
VOCABULARY = ["<pad>"] + [f"word{i}" for i in range(1500)]


def make_sentences(rng, count):
    sentences = []
    for _ in range(count):
        ids = (1500 * rng.random(rng.integers(6, 21)) ** 2).astype(int)
        tags = np.where(np.roll(ids, 1) < 30, 0, ids % TAGS)
        sentences.append(([f"word{i}" for i in ids], tags.tolist()))
    return sentences


def collate(sentences):
    words = torch.zeros(len(sentences), 20, dtype=torch.long)
    tags = torch.full((len(sentences), 20), -100)
    for row, (text, labels) in enumerate(sentences):
        for column, word in enumerate(text):
            words[row, column] = VOCABULARY.index(word)
            tags[row, column] = labels[column]
    return words, tags


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(len(VOCABULARY), 32, padding_idx=0)
        self.lstm = nn.LSTM(32, 48, batch_first=True, bidirectional=True)
        self.out = nn.Linear(96, TAGS)

    def forward(self, words):
        hidden, _ = self.lstm(F.dropout(self.embed(words), 0.15, self.training))
        return self.out(hidden)


def tagging_loss(logits, tags):
    terms = [F.cross_entropy(logits[row], tags[row], reduction="sum") for row in range(len(tags))]
    return sum(terms) / (tags >= 0).sum()


def accuracy(model, sentences):
    model.eval()
    right, total = 0, 0
    for sentence in sentences:
        words, tags = collate([sentence])
        right += (model(words).argmax(-1) == tags).sum().item()
        total += (tags >= 0).sum().item()
    model.train()
    return right / total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--seed", type=int, default=21)
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(args.seed)
    rng = np.random.default_rng(args.seed)
    train, dev = make_sentences(rng, 1024), make_sentences(rng, 300)
    model = Tagger()
    optimizer = torch.optim.RMSprop(model.parameters(), lr=5e-3)
    for epoch in range(args.epochs):
        losses = []
        for rows in rng.permutation(len(train)).reshape(-1, 32):
            words, tags = collate([train[i] for i in rows])
            loss = tagging_loss(model(words), tags)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(f"epoch {epoch} loss {np.mean(losses):.4f} dev accuracy {accuracy(model, dev):.4f}")


if __name__ == "__main__":
    main()
