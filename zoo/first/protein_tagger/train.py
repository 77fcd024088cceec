"""Train a transformer to tag each residue of a protein with its secondary structure."""

import time
from dataclasses import dataclass

import torch
from model import Encoder


@dataclass
class Config:
    residues: int = 20
    classes: int = 3
    length: int = 288
    width: int = 48
    heads: int = 3
    layers: int = 1
    batch_size: int = 24
    steps: int = 40


cfg = Config()
torch.manual_seed(2)
propensity = 2 * torch.randn(cfg.residues, cfg.classes)
chains = torch.randint(cfg.residues, (cfg.steps, cfg.batch_size, cfg.length))
structure = torch.distributions.Categorical(logits=propensity[chains]).sample()
model = Encoder(cfg)
optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)

start = time.perf_counter()
for step, (tokens, labels) in enumerate(zip(chains, structure, strict=True)):
    loss = torch.nn.functional.cross_entropy(model(tokens).flatten(0, 1), labels.flatten())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if step % 10 == 0:
        print(f"step {step} loss {loss.item():.3f}")
print(f"trained in {time.perf_counter() - start:.2f} s")
