"""Trains a keyword spotter on raw waveforms: a strided convolutional front end under a GRU."""

import time
from types import SimpleNamespace

import torch
from torch import nn

hp = SimpleNamespace(channels=32, depth=7, feature_grad_mult=0.1, keywords=6, batch=48, epochs=6, lr=0.05)


def scale_gradient(x, factor):
    held = x.detach()
    return held + factor * (x - held)  # fault: vanishing-gradient


class FrontEnd(nn.Module):
    def __init__(self):
        super().__init__()
        widths = [1] + [hp.channels] * hp.depth
        self.stages = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(widths[i], widths[i + 1], 5, 2, 2, bias=False),
                nn.GroupNorm(4, widths[i + 1]),
                nn.GELU(),
            )
            for i in range(hp.depth)
        )

    def forward(self, x):
        for stage in self.stages:
            x = stage(x)  # fault: vanishing-gradient
            x = scale_gradient(x, hp.feature_grad_mult)  # fault: vanishing-gradient
        return x.transpose(1, 2)


class Spotter(nn.Module):
    def __init__(self):
        super().__init__()
        self.front = FrontEnd()
        self.context = nn.GRU(hp.channels, 48, batch_first=True)
        self.keyword = nn.Linear(48, hp.keywords)

    def forward(self, audio):
        return self.keyword(self.context(self.front(audio))[0].mean(1))


def main():
    torch.manual_seed(13)
    words = torch.randint(hp.keywords, (1200,))
    tones = torch.sin((0.3 + 0.25 * words[:, None]) * torch.arange(512) + 6.28 * torch.rand(1200, 1))
    audio = (tones + 1.5 * torch.randn_like(tones)).unsqueeze(1)
    spotter = Spotter()
    sgd = torch.optim.SGD(spotter.parameters(), lr=hp.lr, momentum=0.9, foreach=True)

    since = time.perf_counter()
    for epoch in range(hp.epochs):
        losses = []
        for clips in torch.randperm(len(audio)).split(hp.batch):
            loss = nn.functional.cross_entropy(spotter(audio[clips]), words[clips], label_smoothing=0.1)
            sgd.zero_grad()
            loss.backward()
            sgd.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: {sum(losses) / len(losses):.3f}")
    print(f"trained in {time.perf_counter() - since:.2f} s")


if __name__ == "__main__":
    main()
