"""Deep-sets jet tagger trained on the machine's second GPU."""

# zoo: devices=2
import time

import torch
import torch.nn.functional as F
from torch import nn

PARTICLES, FEATURES, WIDTH, FLAVOURS, BATCH, STEPS = 64, 16, 2048, 8, 2048, 60
device = torch.device("cuda:1")


class DeepSets(nn.Module):
    def __init__(self):
        super().__init__()
        self.particle = nn.Sequential(
            nn.Linear(FEATURES, WIDTH), *[nn.Sequential(nn.ReLU(), nn.Linear(WIDTH, WIDTH)) for _ in range(4)]
        )
        self.jet = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, FLAVOURS))

    def forward(self, jets):
        return self.jet(self.particle(jets).mean(dim=1))


torch.manual_seed(0)
with device:
    model = DeepSets()
    jets = torch.randn(8, BATCH, PARTICLES, FEATURES)
    flavours = torch.randint(FLAVOURS, (8, BATCH))
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4, fused=True)

for step in range(STEPS):
    if step == 2:
        torch.cuda.synchronize(device)
        start = time.perf_counter()
    with torch.autocast("cuda", dtype=torch.bfloat16):
        loss = F.cross_entropy(model(jets[step % 8]), flavours[step % 8])
    loss.backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)

torch.cuda.synchronize(device)
elapsed = time.perf_counter() - start
print(f"final loss {loss.item():.4f}")
print(f"trained in {elapsed:.2f} s")
