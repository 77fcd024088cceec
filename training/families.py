"""Twelve families of models, each built at a random size. They are small, so that a run is quick."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from random import Random

import torch
import torch.nn.functional as F
from torch import Tensor, nn


@dataclass
class Task:
    """A model, with its inputs and its loss."""

    model: nn.Module
    inputs: Callable[[int], Tensor]  # Returns the given number of random samples.
    batch: int
    classes: int = 0  # 0 for regression.
    penalty: Callable[[Tensor, Tensor], Tensor] | None = None  # An extra loss of (inputs, outputs).
    critic: nn.Module | None = None  # A second model, with an optimizer of its own.


@dataclass
class Builder:
    """What a family must build, and helpers that draw its sizes and layers."""

    rng: Random
    unfused: bool = False  # Write attention out as matmul and softmax.
    heavy: bool = False  # Make each sample so large that a batch of a few is no fault.

    def pick(self, *choices: int) -> int:
        return self.rng.choice(choices)

    def activation(self) -> nn.Module:
        return self.rng.choice([nn.ReLU, nn.ReLU, nn.GELU, nn.SiLU, nn.Tanh, nn.LeakyReLU, nn.ELU])()

    def maybe(self, *layers: nn.Module, chance: float = 0.4) -> list[nn.Module]:
        return [self.rng.choice(layers)] if self.rng.random() < chance else []

    def size(self, usual: tuple[int, ...], heavy: tuple[int, ...], unfused: tuple[int, ...]) -> int:
        """Draws a sample's size from the choices that fit what was asked for."""
        if self.heavy:
            return self.pick(*heavy)
        return self.pick(*(unfused if self.unfused else usual))

    def dense(self, *widths: int) -> nn.Sequential:
        layers = []
        for before, after in pairwise(widths[:-1]):
            layers += [nn.Linear(before, after), *self.maybe(nn.LayerNorm(after)), self.activation()]
            layers += self.maybe(nn.Dropout(0.1), chance=0.2)
        return nn.Sequential(*layers, nn.Linear(*widths[-2:]))

    def conv(self, before: int, after: int, stride: int = 1) -> nn.Sequential:
        norm = self.maybe(nn.BatchNorm2d(after), nn.GroupNorm(4, after), chance=0.7)
        return nn.Sequential(nn.Conv2d(before, after, 3, stride, 1), *norm, self.activation())

    def attention(self, width: int, chance: float = 0.25) -> list[nn.Module]:
        return [Attention(self, width)] if self.unfused or self.rng.random() < chance else []


class Wired(nn.Module):
    """A module whose forward pass is `wiring(x, *parts)`."""

    def __init__(self, wiring: Callable[..., Tensor], *parts: nn.Module) -> None:
        super().__init__()
        self.wiring, self.parts = wiring, nn.ModuleList(parts)

    def forward(self, x: Tensor) -> Tensor:
        return self.wiring(x, *self.parts)


def unfused_attention(style: str, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    if style == "einsum":
        return torch.einsum("bhij,bhjd->bhid", (torch.einsum("bhid,bhjd->bhij", q, k) * 0.2).softmax(-1), v)
    if style == "bmm":
        scores = torch.bmm(q.flatten(0, 1), k.flatten(0, 1).transpose(1, 2))
        return torch.bmm(F.softmax(scores, -1), v.flatten(0, 1)).view_as(q)
    scores = q @ k.transpose(-2, -1) / q.shape[-1] ** 0.5
    if style == "masked":
        scores = scores.masked_fill(torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1), -1e9)
    return F.dropout(scores.softmax(-1), 0.1 * (style == "dropout")) @ v


class Attention(nn.Module):
    def __init__(self, s: Builder, width: int) -> None:
        super().__init__()
        self.style = s.rng.choice(["plain", "einsum", "bmm", "masked", "dropout"]) if s.unfused else None
        self.heads, self.causal = s.pick(1, 2, 4), s.pick(0, 1) == 1
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        if self.style:
            mixed = unfused_attention(self.style, q, k, v)
        else:
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=self.causal)
        return x + self.out(mixed.transpose(1, 2).reshape(x.shape))


def noise(*shape: int) -> Callable[[int], Tensor]:
    return lambda n: torch.randn(n, *shape)


def token_ids(vocabulary: int, length: int) -> Callable[[int], Tensor]:
    return lambda n: torch.randint(vocabulary, (n, length))


def residual(block: nn.Module) -> nn.Module:
    return Wired(lambda x, block: x + block(x), block)


def pooled(s: Builder, width: int, outputs: int) -> list[nn.Module]:
    """Returns the layers that pool feature maps into class scores."""
    positions = Wired(lambda x: x.flatten(2).transpose(1, 2))
    return [positions, *s.attention(width, 0.1), Wired(lambda x: x.mean(1)), s.dense(width, 64, outputs)]


def mlp(s: Builder) -> Task:
    features, width, classes = s.pick(8, 32, 100, 784), s.pick(16, 64, 128, 256, 512), s.pick(0, 3, 10)
    model = s.dense(features, *[width] * s.pick(1, 2, 3, 6 if width < 200 else 2), classes or 4)
    return Task(model, noise(features), s.pick(32, 64, 128, 256, 512), classes)


def cnn(s: Builder) -> Task:
    side, width = s.size((12, 16, 24), heavy=(64, 80), unfused=(24, 28)), s.pick(8, 16)
    layers = [s.conv(3, width), s.rng.choice([nn.MaxPool2d, nn.AvgPool2d])(2), s.conv(width, 2 * width)]
    layers += [nn.MaxPool2d(4)] * s.heavy
    return Task(nn.Sequential(*layers, *pooled(s, 2 * width, 10)), noise(3, side, side), s.pick(16, 32), 10)


def resnet(s: Builder) -> Task:
    side, width = s.pick(64, 96) if s.heavy else s.pick(8, 12, 16), s.pick(8, 16, 32)
    blocks = [
        residual(nn.Sequential(s.conv(width, width), s.conv(width, width))) for _ in range(s.pick(1, 2, 5))
    ]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 20)]
    return Task(
        nn.Sequential(s.conv(3, width, 2), *blocks, *head), noise(3, side, side), s.pick(16, 32, 64), 20
    )


def unet(s: Builder) -> Task:
    def wiring(x: Tensor, first: nn.Module, down: nn.Module, up: nn.Module, last: nn.Module) -> Tensor:
        skip = first(x)
        return last(up(torch.cat([skip, F.interpolate(down(skip), scale_factor=2)], 1))).flatten(1)

    side, width = s.pick(48, 64) if s.heavy else s.pick(8, 12, 16), s.pick(8, 12)
    parts = s.conv(1, width), s.conv(width, 2 * width, 2), s.conv(3 * width, width), nn.Conv2d(width, 1, 1)
    return Task(Wired(wiring, *parts), noise(1, side, side), s.pick(16, 32))


def audio(s: Builder) -> Task:
    length = s.size((64, 128, 256), heavy=(4096, 8192), unfused=(256, 320))
    width = s.pick(16, 32)
    layers = [nn.Conv1d(2, width, 7, 2), nn.BatchNorm1d(width), s.activation()]
    layers += [nn.Conv1d(width, width, 3, dilation=2), s.activation(), *[nn.MaxPool1d(16)] * s.heavy]
    return Task(nn.Sequential(*layers, *pooled(s, width, 12)), noise(2, length), s.pick(16, 32, 64), 12)


def recurrent(s: Builder) -> Task:
    width = s.pick(32, 64)
    length = s.pick(96, 128) if s.unfused else s.pick(8, 16, 32)
    batch_first = s.pick(0, 1)
    kind = nn.LSTM if s.unfused else s.rng.choice([nn.LSTM, nn.LSTM, nn.GRU, nn.RNN])
    core = kind(16, width, s.pick(1, 1, 2), batch_first=bool(batch_first))

    def wiring(x: Tensor, core: nn.Module) -> Tensor:
        return core(x)[0] if batch_first else core(x.transpose(0, 1))[0].transpose(0, 1)

    reads_tokens = s.pick(0, 1)
    layers = [*[nn.Embedding(200, 16)] * reads_tokens, Wired(wiring, core), *s.attention(width, 0.1)]
    model = nn.Sequential(*layers, Wired(lambda x: x[:, -1]), nn.Linear(width, 5))
    return Task(model, token_ids(200, length) if reads_tokens else noise(length, 16), s.pick(16, 32, 64), 5)


def unrolled(s: Builder) -> Task:
    """A Python loop over time that cannot be vectorised, and so is no fault."""
    width, style = s.pick(32, 64, 128), s.pick(0, 1, 2)
    cell = [nn.GRUCell(8, width), nn.Linear(8 + width, width), nn.Linear(8, width)][style]

    def wiring(x: Tensor, cell: nn.Module, mix: nn.Module, head: nn.Module) -> Tensor:
        state, states = x.new_zeros(len(x), width), []
        for t in range(x.shape[1]):
            if style == 0:
                state = cell(x[:, t], state)
            elif style == 1:
                state = torch.tanh(cell(torch.cat([x[:, t], state], -1)))
            else:
                state = 0.9 * state + 0.1 * F.relu(cell(x[:, t]) + (mix(state) if t else mix.bias))
            states.append(state)
        return head(torch.stack(states, 1)).flatten(1)

    model = Wired(wiring, cell, nn.Linear(width, width) if style == 2 else nn.Identity(), nn.Linear(width, 2))
    return Task(model, noise(s.pick(6, 12, 24, 40), 8), s.pick(32, 64, 128))


def encoder(s: Builder, width: int) -> list[nn.Module]:
    depth = max(1, s.pick(1, 2, 3) - s.unfused)
    if not s.unfused and s.pick(0, 1):
        return [
            nn.TransformerEncoderLayer(width, 2, 2 * width, s.pick(0, 1) / 10, batch_first=True)
            for _ in range(depth)
        ]
    return [
        each
        for _ in range(depth)
        for each in (*s.attention(width, 1), residual(s.dense(width, 2 * width, width)))
    ]


def transformer(s: Builder) -> Task:
    width, length = s.pick(32, 48, 64), s.pick(128, 192) if s.heavy or s.unfused else s.pick(8, 16, 32)
    layers = [nn.Embedding(300, width), *encoder(s, width), Wired(lambda x: x[:, 0]), nn.Linear(width, 30)]
    return Task(nn.Sequential(*layers), token_ids(300, length), 8 if s.unfused else s.pick(16, 32), 30)


def vit(s: Builder) -> Task:
    width, side = s.pick(32, 64), s.pick(44, 52) if s.heavy or s.unfused else s.pick(12, 16, 24)
    layers = [nn.Conv2d(3, width, 4, 4), Wired(lambda x: x.flatten(2).permute(0, 2, 1)), *encoder(s, width)]
    model = nn.Sequential(*layers, Wired(lambda x: x.mean(1)), nn.Linear(width, 10))
    return Task(model, noise(3, side, side), 8 if s.unfused else s.pick(16, 32), 10)


def autoencoder(s: Builder) -> Task:
    features, width, is_variational = s.pick(64, 256, 784), s.pick(64, 128, 256), s.pick(0, 1)

    def wiring(x: Tensor, encode: nn.Module, decode: nn.Module) -> Tensor:
        mean, log_variance = encode(x).chunk(2, -1)
        return decode(
            mean + torch.randn_like(mean) * (0.5 * log_variance).exp() if is_variational else mean
        ).sigmoid()

    model = Wired(wiring, s.dense(features, width, 32), s.dense(16, width, features))
    return Task(
        model, noise(features), s.pick(64, 128, 256), penalty=lambda x, out: (out - x).pow(2).sum(1).mean()
    )


def gan(s: Builder) -> Task:
    features, width = s.pick(16, 64, 256), s.pick(64, 128, 256)
    model, critic = s.dense(32, width, width, features), s.dense(features, width, width, 1)
    return Task(model, noise(32), s.pick(64, 128, 256), critic=critic)


def recommender(s: Builder) -> Task:
    def wiring(x: Tensor, users: nn.Module, items: nn.Module, tower: nn.Module) -> Tensor:
        user, item = users(x[:, 0]), items(x[:, 1:]).mean(1)
        return tower(torch.cat([user, item, user * item], 1)) + (user * item).sum(1, keepdim=True)

    rows, width = s.pick(100, 500), s.pick(16, 32, 64)
    model = Wired(
        wiring, nn.Embedding(rows, width), nn.Embedding(rows, width), s.dense(3 * width, 256, 64, 2)
    )
    return Task(model, token_ids(rows, s.pick(2, 8, 20)), s.pick(128, 256, 512), 2)


FAMILIES = {
    each.__name__: each
    for each in (
        mlp,
        cnn,
        transformer,
        recurrent,
        resnet,
        vit,
        unrolled,
        gan,
        audio,
        recommender,
        unet,
        autoencoder,
    )
}
WITH_ATTENTION = ("cnn", "audio", "recurrent", "transformer", "vit")
WITH_HEAVY_SAMPLES = ("cnn", "resnet", "unet", "audio", "transformer", "vit")
