"""Sentiment transformer with a held-out evaluation every few steps."""

import time

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.data import DataLoader, TensorDataset

VOCAB, WIDTH, LENGTH, BATCH, STEPS = 16384, 1024, 256, 128, 45


def make_loader(batches, shuffle):
    count = batches * BATCH
    data = TensorDataset(torch.randint(VOCAB, (count, LENGTH)), torch.randint(2, (count,)))
    return DataLoader(data, BATCH, shuffle=shuffle, pin_memory=True)


def predict(model, tokens):
    with torch.autocast("cuda", dtype=torch.bfloat16), sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        return model(tokens.cuda(non_blocking=True))[:, 0].float()


@torch.no_grad()
def accuracy(model, loader):
    model.eval()
    correct = torch.zeros((), device="cuda")
    for tokens, labels in loader:
        correct += (predict(model, tokens).argmax(1) == labels.cuda(non_blocking=True)).sum()
    model.train()
    return correct.item() / len(loader.dataset)


def main():
    torch.manual_seed(0)
    train, valid = make_loader(STEPS, True), make_loader(4, False)
    with torch.device("cuda"):
        blocks = [
            nn.TransformerEncoderLayer(WIDTH, 16, 4 * WIDTH, 0.0, batch_first=True, norm_first=True)
            for _ in range(4)
        ]
        model = nn.Sequential(nn.Embedding(VOCAB, WIDTH), *blocks, nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    for step, (tokens, labels) in enumerate(train):
        if step == 2:
            torch.cuda.synchronize()
            start = time.perf_counter()
        loss = F.cross_entropy(predict(model, tokens), labels.cuda(non_blocking=True))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)
        if step % 15 == 14:
            print(f"step {step}: accuracy {accuracy(model, valid):.3f}")
    torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    print(f"final loss {loss.item():.4f}")
    print(f"trained in {elapsed:.2f} s")


if __name__ == "__main__":
    main()
