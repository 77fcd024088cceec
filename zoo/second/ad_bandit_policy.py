"""Train a contextual bandit policy for ad selection with REINFORCE and a learned baseline."""

import logging
import time

import torch
from torch import nn
from torch.distributions import Categorical

log = logging.getLogger("bandit")


class Market:
    def __init__(self, features, ads):
        self.taste = torch.randn(features, ads) / 3

    def visitors(self, count):
        return torch.randn(count, len(self.taste))

    def clicks(self, visitors, shown):
        appeal = (visitors @ self.taste).gather(1, shown[:, None]).squeeze(1)
        return torch.bernoulli(appeal.sigmoid())


class Agent:
    def __init__(self, features, ads):
        self.net = nn.Sequential(
            nn.Linear(features, 256), nn.Tanh(), nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, ads + 1)
        )
        self.optimizer = torch.optim.Adam(self.net.parameters(), lr=1e-3, fused=True)

    def act(self, visitors):
        out = self.net(visitors)
        return Categorical(logits=out[:, 1:]), out[:, 0]

    def learn(self, policy, value, shown, reward):
        advantage = reward - value.detach()
        log.debug(f"advantage {advantage}, baseline {value.detach()}")  # fault: scalar-sync
        actor = -(policy.log_prob(shown) * advantage).mean() - 0.02 * policy.entropy().mean()
        self.optimizer.zero_grad()
        (actor + 0.5 * (value - reward).square().mean()).backward()
        self.optimizer.step()


def main():
    logging.basicConfig(level=logging.INFO, format="%(name)s: %(message)s")
    torch.manual_seed(6)
    market, agent = Market(32, 10), Agent(32, 10)
    start = time.perf_counter()
    for update in range(1, 151):
        visitors = market.visitors(768)
        policy, value = agent.act(visitors)
        shown = policy.sample()
        reward = market.clicks(visitors, shown)
        agent.learn(policy, value, shown, reward)
        if update % 50 == 0:
            log.info("update %d, click rate %.3f", update, reward.mean().item())
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
