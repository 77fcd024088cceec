"""REINFORCE: steer a puck to the origin through gusts of wind."""

import torch
from torch import nn
from torch.distributions import Normal

torch.set_num_threads(1)

UPDATES = 12
EPISODES = 12
HORIZON = 30
GAMMA = 0.95

policy = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 2))
opt = torch.optim.Adam(policy.parameters(), lr=1e-2)


def advance(state, action):
    position, velocity = state[..., :2], state[..., 2:]
    wind = 0.03 * torch.randn_like(velocity)
    velocity = 0.9 * velocity + 0.2 * action.clamp(-1, 1) + wind
    position = position + 0.2 * velocity
    reward = -position.norm(dim=-1) - 0.02 * action.square().sum(-1)
    return torch.cat([position, velocity], -1), reward


def discounted(rewards):
    returns = []
    for t in range(len(rewards)):
        returns.append(sum(GAMMA**k * r for k, r in enumerate(rewards[t:])))
    return torch.stack(returns)


def episode():
    state = torch.cat([2 * torch.rand(2) - 1, torch.zeros(2)])
    logps, rewards = [], []
    for _ in range(HORIZON):
        dist = Normal(policy(state), 0.4)
        action = dist.sample()
        logps.append(dist.log_prob(action).sum(-1))
        state, reward = advance(state, action)
        rewards.append(reward)
    return torch.stack(logps), discounted(rewards), sum(rewards)


def collect(count):
    runs = [episode() for _ in range(count)]
    return [torch.stack(part) for part in zip(*runs, strict=True)]


for update in range(UPDATES):
    logps, returns, totals = collect(EPISODES)
    advantage = returns - returns.mean(0)
    loss = -(logps * advantage / (advantage.std() + 1e-8)).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    if update % 4 == 3:
        print(f"update {update + 1} reward {totals.mean().item():.3f}")

with torch.no_grad():
    scores = collect(32)[2]
print(f"evaluation reward {scores.mean().item():.3f} sd {scores.std().item():.3f}")
