"""Train a GRU to identify speakers from frames of cepstral features."""

import time

import settings
import torch
from torch import nn

SPEAKERS, FRAMES, CEPSTRA = 16, 18, 20


class SpeakerNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(CEPSTRA, 128, batch_first=True)
        self.out = nn.Linear(128, SPEAKERS)

    def forward(self, frames):
        return self.out(self.gru(frames)[0].mean(dim=1))


def train(options):
    voices = 0.2 * torch.randn(SPEAKERS, 1, CEPSTRA)
    speaker = torch.randint(SPEAKERS, (4096,))
    clips = voices[speaker] + torch.randn(4096, FRAMES, CEPSTRA)
    net = SpeakerNet()
    optimizer = torch.optim.Adam(net.parameters(), lr=options.getfloat("lr"))

    start = time.perf_counter()
    for step in range(options.getint("steps")):
        pick = torch.randint(len(clips), (options.getint("batch_size"),))
        loss = nn.functional.cross_entropy(net(clips[pick]), speaker[pick])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 20 == 0:
            print(f"step {step}: loss {loss.item():.3f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    config = settings.load()
    with settings.numerics(config["numerics"]):
        train(config["train"])
