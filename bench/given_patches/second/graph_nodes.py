"""Classify the nodes of a citation-like graph with a graph convolutional network."""

import torch
import torch.nn.functional as F
from torch import nn

torch.set_num_threads(1)
NODES, FEATURES, CLASSES, HIDDEN, EPOCHS = 1200, 64, 6, 48, 40

labels = torch.randint(CLASSES, (NODES,))
features = 0.2 * torch.randn(CLASSES, FEATURES)[labels] + torch.randn(NODES, FEATURES)
chance = torch.where(labels[:, None] == labels[None, :], 0.02, 0.004)
edges = (torch.rand(NODES, NODES) < chance).triu(1).nonzero().tolist()
train_nodes, val_nodes = torch.randperm(NODES).split([700, 500])


def adjacency():
    matrix = torch.eye(NODES)
    for a, b in edges:
        matrix[a, b] = 1.0
        matrix[b, a] = 1.0
    scale = matrix.sum(1).rsqrt()
    return scale[:, None] * matrix * scale[None, :]


class GraphNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(FEATURES, HIDDEN)
        self.second = nn.Linear(HIDDEN, HIDDEN)
        self.third = nn.Linear(HIDDEN, CLASSES)

    def forward(self, x, graph):
        x = F.dropout(self.first(graph @ x).relu(), 0.4, self.training)
        x = F.dropout(self.second(graph @ x).relu(), 0.4, self.training)
        return self.third(graph @ x)


model = GraphNet()
optimizer = torch.optim.Adam(model.parameters(), lr=0.005, weight_decay=5e-4)
best_loss, best_accuracy = float("inf"), 0.0
for epoch in range(1, EPOCHS + 1):
    graph = adjacency()
    model.train()
    logits = model(features, graph)
    loss = torch.stack([F.cross_entropy(logits[n], labels[n]) for n in train_nodes.tolist()]).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

    model.eval()
    with torch.no_grad():
        val_logits = model(features, graph)[val_nodes]
    val_loss = F.cross_entropy(val_logits, labels[val_nodes]).item()
    if val_loss < best_loss:
        best_loss = val_loss
        best_accuracy = (val_logits.argmax(1) == labels[val_nodes]).float().mean().item()
    if epoch % 10 == 0:
        print(f"epoch {epoch} train {loss.item():.4f} val {val_loss:.4f}")
print(f"best val loss {best_loss:.4f} accuracy {best_accuracy:.3f}")
