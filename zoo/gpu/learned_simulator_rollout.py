"""Learned simulator trained through long rollouts, with the step replayed from a CUDA graph."""

import time

import torch
import torch.nn.functional as F
from torch import nn

STATE, HIDDEN, BATCH, HORIZON, STEPS = 256, 2048, 4096, 64, 60
torch.manual_seed(0)

with torch.device("cuda"):
    model = nn.Sequential(
        nn.Linear(STATE, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, STATE)
    )
    episodes = torch.randn(8, 2, BATCH, STATE)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-4, fused=True, capturable=True)
episode = episodes[0].clone()


def train_step():
    state, goal = episode
    with torch.autocast("cuda", dtype=torch.bfloat16):
        for _ in range(HORIZON):
            state = state.add(model(state), alpha=1 / HORIZON)
        loss = F.mse_loss(state, goal)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)
    return loss.detach()


warmup = torch.cuda.Stream()
warmup.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(warmup):
    for _ in range(3):
        train_step()
torch.cuda.current_stream().wait_stream(warmup)

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    loss = train_step()

for step in range(STEPS):
    if step == 2:
        torch.cuda.synchronize()
        start = time.perf_counter()
    episode.copy_(episodes[step % 8])
    graph.replay()

torch.cuda.synchronize()
elapsed = time.perf_counter() - start
print(f"final loss {loss.item():.4f}")
print(f"trained in {elapsed:.2f} s")
