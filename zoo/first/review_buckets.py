"""Train a compiled sentiment classifier on reviews bucketed by length."""

import time

import torch
from torch import nn

VOCAB = 500
BUCKETS = (24, 32, 40, 48, 56, 64, 72)


class Sentiment(nn.Module):
    def __init__(self, width=96):
        super().__init__()
        self.embed = nn.Embedding(VOCAB, width)
        self.words = nn.Sequential(
            nn.Linear(width, 256), nn.GELU(), nn.Linear(256, width), nn.LayerNorm(width)
        )
        self.score = nn.Linear(width, 2)

    def forward(self, tokens):
        x = self.embed(tokens)
        return self.score((x + self.words(x)).mean(1))


def batches(polarity, per_bucket=12, size=64):
    for length in BUCKETS:
        for _ in range(per_bucket):
            tokens = torch.randint(VOCAB, (size, length))
            yield tokens, (polarity[tokens].sum(1) > 0).long()


def main():
    torch.manual_seed(0)
    data = list(batches(torch.randn(VOCAB)))
    model = Sentiment()
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3, fused=True)
    model = torch.compile(model, backend="aot_eager", dynamic=False)  # fault: recompiles

    model(data[0][0]).sum().backward()  # warm up

    start = time.perf_counter()
    total = 0.0
    for step, (tokens, labels) in enumerate(data, 1):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(tokens), labels)  # fault: recompiles
        loss.backward()
        optimizer.step()
        total += loss.item()
        if step % 12 == 0:
            print(f"step {step}: length {tokens.shape[1]}, mean loss {total / step:.3f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
