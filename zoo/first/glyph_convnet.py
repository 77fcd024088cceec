"""Train a small convolutional network to recognise noisy, shifted glyphs."""

# zoo: cores=0.5  # fault: throttled
import time

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(3)
torch.set_num_threads(1)

CLASSES, SIZE, BATCH, EPOCHS = 12, 20, 64, 4

glyphs = F.interpolate((torch.rand(CLASSES, 1, 5, 5) > 0.5).float(), size=SIZE)
labels = torch.randint(CLASSES, (1536,))
images = glyphs[labels] + 0.6 * torch.randn(len(labels), 1, SIZE, SIZE)
images[::2] = images[::2].roll(1, dims=-1)

net = nn.Sequential(
    nn.Conv2d(1, 16, 3, padding=1),
    nn.ReLU(),
    nn.Conv2d(16, 32, 3, stride=2, padding=1),
    nn.ReLU(),
    nn.Conv2d(32, 32, 3, stride=2, padding=1),
    nn.ReLU(),
    nn.Flatten(),
    nn.Linear(32 * 5 * 5, CLASSES),
)
opt = torch.optim.Adam(net.parameters(), lr=5e-4, fused=True)

start = time.perf_counter()
for epoch in range(EPOCHS):
    batches = torch.randperm(len(images)).split(BATCH)
    total = 0.0
    for idx in batches:
        loss = F.cross_entropy(net(images[idx]), labels[idx])
        opt.zero_grad()
        loss.backward()
        opt.step()
        total += loss.item()
    print(f"epoch {epoch}: loss {total / len(batches):.4f}")
print(f"trained in {time.perf_counter() - start:.2f} s")
