"""Train a Q-network on a replay buffer of logged transitions."""

import copy
import random
import time

import numpy as np
import torch
from torch import nn

OBS, ACTIONS, BATCH, GAMMA = 192, 6, 256, 0.9
random.seed(0)
torch.manual_seed(0)
rng = np.random.default_rng(0)

payoff = rng.normal(size=(ACTIONS, OBS)) / OBS**0.5
replay = []
obs = rng.standard_normal(OBS, dtype=np.float32)
for _ in range(8000):
    action = random.randrange(ACTIONS)
    following = 0.6 * obs + 0.8 * rng.standard_normal(OBS, dtype=np.float32)
    replay.append((obs, action, float(payoff[action] @ obs), following))
    obs = following

policy = nn.Sequential(
    nn.Linear(OBS, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, ACTIONS)
)
target = copy.deepcopy(policy).requires_grad_(False)
optimizer = torch.optim.SGD(policy.parameters(), lr=0.03, momentum=0.9)

start = time.perf_counter()
for update in range(100):
    states, actions, rewards, next_states = zip(*random.sample(replay, BATCH), strict=True)
    states = torch.tensor(states)  # fault: tensor-from-list
    next_states = torch.tensor(next_states)  # fault: tensor-from-list
    actions = torch.from_numpy(np.array(actions))
    rewards = torch.from_numpy(np.array(rewards, dtype=np.float32))

    with torch.no_grad():
        expected = rewards + GAMMA * target(next_states).max(1).values
    q = policy(states).gather(1, actions[:, None]).squeeze(1)
    loss = nn.functional.smooth_l1_loss(q, expected)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

    if update % 25 == 24:
        print(f"update {update + 1}: td loss {loss.item():.4f}")
        target.load_state_dict(policy.state_dict())
print(f"trained in {time.perf_counter() - start:.2f} s")
