"""Predict customer churn from a table, with hand-sliced batches and an AUC after each epoch."""

import numpy as np
import torch
from torch import nn

torch.set_num_threads(1)
EPOCHS, BATCH, TRAIN_ROWS, TEST_ROWS, REGIONS = 7, 128, 8000, 2400, 12

total = TRAIN_ROWS + TEST_ROWS
numbers = np.random.randn(total, 20).astype(np.float32)
region = np.random.randint(REGIONS, size=total)
risk = numbers[:, :6].sum(1) * 0.6 + numbers[:, 6] * numbers[:, 7] + (region % 3 - 1)
churned = (risk + np.random.logistic(size=total) > 0.5).astype(np.float32)
numbers[np.random.rand(total, 20) < 0.05] = np.nan
medians = np.nanmedian(numbers[:TRAIN_ROWS], axis=0)


def features(rows):
    table = []
    for row in rows:
        values = [medians[j] if np.isnan(v) else v for j, v in enumerate(numbers[row])]
        table.append(values + [float(region[row] == r) for r in range(REGIONS)])
    return torch.tensor(table, dtype=torch.float32)


def auc(scores, labels):
    positive, negative = scores[labels == 1].tolist(), scores[labels == 0].tolist()
    wins = 0.0
    for p in positive:
        for n in negative:
            wins += 1.0 if p > n else 0.5 if p == n else 0.0
    return wins / (len(positive) * len(negative))


model = nn.Sequential(
    nn.Linear(20 + REGIONS, 128),
    nn.ReLU(),
    nn.Linear(128, 64),
    nn.ReLU(),
    nn.Linear(64, 1),
)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
criterion = nn.BCEWithLogitsLoss()
test_rows = np.arange(TRAIN_ROWS, total)

for epoch in range(EPOCHS):
    order = np.random.permutation(TRAIN_ROWS)
    running, seen = 0.0, 0
    for start in range(0, TRAIN_ROWS, BATCH):
        rows = order[start : start + BATCH]
        x, y = features(rows), torch.tensor([churned[row] for row in rows])
        penalty = sum(p.abs().sum() for p in model.parameters())
        loss = criterion(model(x).squeeze(1), y) + 1e-4 * penalty
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        running += loss.item() * len(rows)
        seen += len(rows)
    scores = model(features(test_rows)).squeeze(1).detach().numpy()
    print(f"epoch {epoch} loss {running / seen:.4f} test auc {auc(scores, churned[test_rows]):.4f}")
