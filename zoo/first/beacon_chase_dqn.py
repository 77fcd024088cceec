"""Train a DQN agent with experience replay to reach a beacon, in 128 arenas at once."""

import copy
import random
import time
from collections import deque

import torch
import torch.nn.functional as F
from torch import nn

ARENAS, SIDE, GAMMA = 128, 32, 0.9
MOVES = torch.tensor([[0, 1], [0, -1], [1, 0], [-1, 0]])


class Arenas:
    def __init__(self):
        self.agent = torch.randint(SIDE, (ARENAS, 2))
        self.beacon = torch.randint(SIDE, (ARENAS, 2))

    def observe(self):
        cells = torch.cat([self.agent, self.beacon], dim=1)
        return (cells.unsqueeze(-1) > torch.arange(SIDE)).flatten(1).float() - 0.5

    def step(self, action):
        before = (self.agent - self.beacon).abs().sum(1)
        self.agent = (self.agent + MOVES[action]).clamp(0, SIDE - 1)
        after = (self.agent - self.beacon).abs().sum(1)
        done = after == 0
        self.beacon = torch.where(done[:, None], torch.randint(SIDE, (ARENAS, 2)), self.beacon)
        return self.observe(), 0.1 * (before - after), done


def main():
    torch.manual_seed(7)
    random.seed(7)
    q = nn.Sequential(nn.Linear(4 * SIDE, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 4))
    target = copy.deepcopy(q).requires_grad_(False)
    optimizer = torch.optim.Adam(q.parameters(), lr=5e-4, fused=True)
    replay = deque(maxlen=160)
    env = Arenas()
    obs = env.observe()

    start = time.perf_counter()
    for step in range(1, 401):
        with torch.no_grad():
            explore = torch.rand(ARENAS) < max(0.1, 1 - step / 300)
            action = torch.where(explore, torch.randint(4, (ARENAS,)), q(obs).argmax(1))
        next_obs, reward, done = env.step(action)
        replay.append((obs, action, reward, next_obs, done))
        obs = next_obs

        s, a, r, s2, end = map(torch.cat, zip(*random.choices(replay, k=6), strict=True))
        with torch.no_grad():
            value = r + GAMMA * target(s2).amax(1) * ~end
        loss = F.smooth_l1_loss(q(s).gather(1, a[:, None]).squeeze(1), value)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        for slow, fast in zip(target.parameters(), q.parameters(), strict=True):
            slow.lerp_(fast.detach(), 0.01)
        if step % 100 == 0:
            print(f"step {step}: reward {reward.mean():.3f}, {len(replay) * ARENAS} transitions")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
