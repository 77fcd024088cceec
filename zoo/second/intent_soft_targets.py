"""Trains a transformer intent classifier with label smoothing that fades out over the run."""

import time

import torch
import torch.nn.functional as F
from torch import nn

VOCAB, INTENTS, TOKENS = 300, 8, 16


class IntentModel(nn.Module):
    def __init__(self, width=64):
        super().__init__()
        self.words = nn.Embedding(VOCAB, width)
        self.layer = nn.TransformerEncoderLayer(width, 4, 128, dropout=0.0, batch_first=True)
        self.intent = nn.Linear(width, INTENTS)

    def forward(self, tokens):
        return self.intent(self.layer(self.words(tokens)).mean(1))


class SmoothedKL(nn.Module):
    def __init__(self, smoothing, fade_steps):
        super().__init__()
        self.smoothing, self.fade_steps = smoothing, fade_steps

    def forward(self, logits, labels, step):
        amount = self.smoothing * max(0.0, 1 - step / self.fade_steps)  # fault: nonfinite-gradient
        target = F.one_hot(labels, INTENTS) * (1 - amount) + amount / INTENTS
        p = logits.softmax(1)
        terms = torch.where(target > 0, target * (target / p).log(), 0.0)  # fault: nonfinite-gradient
        return terms.sum(1).mean()


def utterances(count):
    usage = torch.randn(INTENTS, VOCAB).mul(0.6).softmax(1)
    labels = torch.randint(INTENTS, (count,))
    return torch.multinomial(usage[labels], TOKENS, replacement=True), labels


def train(steps=280, batch=96):
    torch.manual_seed(21)
    tokens, labels = utterances(12_000)
    model = IntentModel()
    criterion = SmoothedKL(0.2, fade_steps=int(0.7 * steps))
    adam = torch.optim.Adam(model.parameters(), lr=2e-3, fused=True)

    started = time.perf_counter()
    for step in range(steps):
        pick = torch.randint(len(tokens), (batch,))
        loss = criterion(model(tokens[pick]), labels[pick], step)
        adam.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        adam.step()
        if step % 50 == 0:
            print(f"step {step}: loss {loss.item():.3f}")
    print(f"trained in {time.perf_counter() - started:.2f} s")


if __name__ == "__main__":
    train()
