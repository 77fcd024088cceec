"""Train a transformer encoder to route support tickets by intent."""

import time

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

VOCAB, LENGTH, INTENTS, DIM = 400, 24, 8, 64


class Router(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(VOCAB, DIM)
        self.positions = nn.Parameter(0.02 * torch.randn(LENGTH, DIM))
        layer = nn.TransformerEncoderLayer(DIM, 4, 4 * DIM, dropout=0.0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, num_layers=2)
        self.classify = nn.Linear(DIM, INTENTS)

    def forward(self, ids):
        return self.classify(self.encoder(self.tokens(ids) + self.positions).mean(dim=1))


def train_one_epoch(model, loader, criterion, optimizer):
    running = 0.0
    for ids, intent in loader:
        loss = criterion(model(ids), intent)
        loss.backward()  # fault: missing-zero-grad
        optimizer.step()  # fault: missing-zero-grad
        running += loss.item()
    return running / len(loader)


if __name__ == "__main__":
    torch.manual_seed(9)
    word_use = (0.7 * torch.randn(INTENTS, VOCAB)).softmax(dim=1)
    intents = torch.randint(INTENTS, (3072,))
    tickets = torch.multinomial(word_use[intents], LENGTH, replacement=True)
    loader = DataLoader(TensorDataset(tickets, intents), batch_size=64, shuffle=True)

    model = Router()
    criterion = nn.CrossEntropyLoss()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-4, fused=True)

    tic = time.perf_counter()
    for epoch in range(3):
        print(f"epoch {epoch}: loss {train_one_epoch(model, loader, criterion, optimizer):.4f}")
    print(f"trained in {time.perf_counter() - tic:.2f} s")
