"""Inference only: occlusion maps that explain an ensemble's prediction per image."""

import torch
from torch import nn

torch.set_num_threads(1)
torch.manual_seed(5)

SIZE = 16
WINDOW = 4
CORNERS = [(r, c) for r in range(0, 13, 2) for c in range(0, 13, 2)]


def member():
    net = nn.Sequential(
        nn.Conv2d(1, 6, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Conv2d(6, 12, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(192, 5),
    )
    for p in net.parameters():
        if p.dim() > 1:
            nn.init.kaiming_normal_(p)
    return net.eval()


ensemble = [member() for _ in range(3)]
images = torch.randn(72, 1, SIZE, SIZE)


def predict(batch):
    return torch.stack([net(batch).softmax(1) for net in ensemble]).mean(0)


def explain(image):
    drops = []
    for r, c in CORNERS:
        base = predict(image[None])[0]
        label = base.argmax()
        hidden = image.clone()
        hidden[:, r : r + WINDOW, c : c + WINDOW] = image.mean()
        drops.append((base[label] - predict(hidden[None])[0, label]).item())
    return torch.tensor(drops)


def paint(drops):
    heat = torch.zeros(SIZE, SIZE)
    count = torch.zeros(SIZE, SIZE)
    for (r, c), drop in zip(CORNERS, drops, strict=True):
        heat[r : r + WINDOW, c : c + WINDOW] += drop
        count[r : r + WINDOW, c : c + WINDOW] += 1
    return heat / count


maps = torch.stack([paint(explain(image)) for image in images])
for i in range(4):
    print(f"image {i} strongest evidence {maps[i].max().item():.4f}")
print(f"{len(maps)} maps, mean absolute evidence {maps.abs().mean().item():.5f}")
print(f"share in the centre {maps[:, 4:12, 4:12].abs().sum() / maps.abs().sum():.4f}")
