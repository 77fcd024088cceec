"""Fine-tune pretrained product vectors to predict whether a shopping basket is returned."""

import time

import torch
import torch.nn.functional as F
from torch import nn

PRODUCTS, DIM, BASKET = 150_000, 32, 2


def product_encoder(vectors, finetune):
    return nn.EmbeddingBag.from_pretrained(vectors.clone(), freeze=not finetune)  # fault: slow-optimizer


class ReturnModel(nn.Module):
    def __init__(self, vectors):
        super().__init__()
        self.products = product_encoder(vectors, finetune=True)
        self.tower = nn.Sequential(
            nn.Linear(DIM, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 1)
        )

    def forward(self, baskets):
        return self.tower(self.products(baskets)).squeeze(1)


def fit(model, baskets, returned, epochs):
    groups = [{"params": model.products.parameters(), "lr": 0.01}, {"params": model.tower.parameters()}]
    optimizer = torch.optim.Adagrad(groups, lr=0.005, initial_accumulator_value=1e-4)  # fault: slow-optimizer
    start = time.perf_counter()
    for epoch in range(epochs):
        running = 0.0
        chunks = torch.randperm(len(baskets)).split(1024)
        for rows in chunks:
            loss = F.binary_cross_entropy_with_logits(model(baskets[rows]), returned[rows])
            model.zero_grad()
            loss.backward()
            optimizer.step()
            running += loss.item()
        print(f"epoch {epoch}: log loss {running / len(chunks):.4f}")
    return time.perf_counter() - start


if __name__ == "__main__":
    torch.manual_seed(9)
    vectors = torch.randn(PRODUCTS, DIM)
    baskets = torch.randint(PRODUCTS, (32768, BASKET))
    returned = torch.bernoulli(vectors[:, 0][baskets].sum(1).sigmoid())
    print(f"trained in {fit(ReturnModel(vectors), baskets, returned, epochs=2):.2f} s")
