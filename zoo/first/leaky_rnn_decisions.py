"""Train a leaky rate network on a noisy evidence-accumulation task."""

import time

import torch
from torch import nn


class RateNetwork(nn.Module):
    def __init__(self, inputs, units, choices, leak=0.2):
        super().__init__()
        self.leak = leak
        self.drive = nn.Linear(inputs, units)
        self.recurrent = nn.Linear(units, units, bias=False)
        self.readout = nn.Linear(units, choices)

    def forward(self, stimulus):
        state = stimulus.new_zeros(stimulus.shape[1], self.recurrent.in_features)
        rates = []
        for current in self.drive(stimulus).unbind(0):
            state = torch.lerp(state, torch.tanh(self.recurrent(state) + current), self.leak)
            rates.append(state)
        return self.readout(torch.stack(rates[-8:]).mean(0))


def trials(tuning, count, duration=40):
    choice = torch.randint(len(tuning), (count,))
    return 0.15 * tuning[choice] + torch.randn(duration, count, tuning.shape[1]), choice


def main():
    torch.manual_seed(8)
    tuning = torch.randn(4, 8)
    net = RateNetwork(8, 192, 4)
    optimizer = torch.optim.Adam(net.parameters(), lr=1e-3)

    start = time.perf_counter()
    for step in range(80):
        stimulus, choice = trials(tuning, 128)
        loss = nn.functional.cross_entropy(net(stimulus), choice)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(net.parameters(), 1.0)
        optimizer.step()
        if step % 40 == 39:
            with torch.no_grad():
                stimulus, choice = trials(tuning, 256)
                accuracy = (net(stimulus).argmax(1) == choice).float().mean()
            print(f"step {step + 1}: loss {loss.item():.3f}, held-out accuracy {accuracy:.3f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
