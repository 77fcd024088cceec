"""The model in PyTorch, and its weights file. src/classifier/network.c is the same arithmetic."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import torch
import torch.nn.functional as F
from torch import Tensor, nn

RULES = (
    "anomaly-mode", "data-loading", "float64", "growing-cat", "missing-no-grad", "python-loop",
    "repeated-transfer", "scalar-sync", "slow-optimizer", "tensor-from-list", "tiny-batch",
    "unfused-attention",
)  # fmt: skip
CLASSES = (*RULES, "healthy")
FEATURES = (
    "time_share", "gap_share", "count_share", "run_share", "count", "position", "duration", "gap", "step",
    "is_evaluation", "has_samples", "samples", "has_shapes", "elements", "first_size", "last_size",
    "dimensions", "is_double", "has_memory", "allocated", "kept", "rises", "records", "inner_ops", "reads",
    "nan_checks", "has_device", "device_share", "upload_share", "uploads",
)  # fmt: skip
TOKEN = np.dtype([("kind", "u1", 8), ("features", "f4", len(FEATURES))])
WORDS, PHASES, GRAPH_STATES = 64, 7, 4
WIDTH, HEADS, HIDDEN, BLOCKS, MEMORIES = 48, 4, 96, 2, 480
POOLED, SUMMARY = 2 * WIDTH, 2 * WIDTH + len(CLASSES)
_SEAL, _MAGIC, _VERSION, _NAME_BYTES = struct.Struct("<8sII"), b"HSMODEL", 1, 32

Tokens = npt.NDArray[np.void]


class Batch(NamedTuple):
    kinds: Tensor  # (runs, tokens, 4): word, previous word, phase, graph.
    features: Tensor
    mask: Tensor  # False for padding.

    @classmethod
    def of(cls, runs: Sequence[Tokens]) -> Batch:
        padded = np.zeros((len(runs), max(map(len, runs))), TOKEN)
        for row, tokens in zip(padded, runs, strict=True):
            row[: len(tokens)] = tokens
        mask = torch.arange(padded.shape[1]) < torch.tensor([len(each) for each in runs])[:, None]
        return cls(torch.tensor(padded["kind"][..., :4]).long(), torch.tensor(padded["features"]), mask)

    def feature(self, name: str) -> Tensor:
        return self.features[..., FEATURES.index(name)]


class Reading(NamedTuple):
    means: Tensor  # (runs, POOLED), before whitening.
    scores: Tensor  # (runs, classes)
    attention: Tensor  # (runs, classes, tokens)


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.before_attention, self.ask = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH)
        self.join, self.before_thought = nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH)
        self.up, self.down = nn.Linear(WIDTH, HIDDEN), nn.Linear(HIDDEN, WIDTH)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        q, k, v = self.ask(self.before_attention(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        heard = F.scaled_dot_product_attention(q, k, v, mask[:, None, None])
        x = x + self.join(heard.transpose(1, 2).flatten(2))
        return x + self.down(self.up(self.before_thought(x)).relu())


class Network(nn.Module):
    """Its parts are made in the order of `hs_weights`."""

    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList(
            nn.Embedding(rows, WIDTH) for rows in (WORDS, WORDS, PHASES, GRAPH_STATES)
        )
        self.features = nn.Linear(len(FEATURES), WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(BLOCKS))
        self.last_norm, self.pool = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * len(CLASSES))
        self.whiten, self.last = nn.Linear(POOLED, POOLED), nn.Linear(SUMMARY, len(CLASSES))
        self.memories, self.strange_distance = torch.zeros(MEMORIES, SUMMARY), torch.zeros(1)

    def forward(self, batch: Batch) -> Reading:
        x = self.features(batch.features) + sum(
            table(batch.kinds[..., i]) for i, table in enumerate(self.tables)
        )
        for block in self.blocks:
            x = block(x, batch.mask)
        x = self.last_norm(x)
        looks, votes = self.pool(x).mT.chunk(2, 1)
        attention = looks.masked_fill(~batch.mask[:, None], -torch.inf).softmax(-1)
        time = (batch.feature("time_share") ** 2 + batch.feature("gap_share") ** 2) * batch.feature(
            "run_share"
        ) ** 2
        shares = (torch.stack([time, batch.feature("count_share").abs()], 1) + 1e-6) * batch.mask[:, None]
        return Reading((F.normalize(shares, 1, -1) @ x).flatten(1), (attention * votes).sum(-1), attention)

    def summarize(self, reading: Reading) -> Tensor:
        return torch.cat([self.whiten(reading.means), reading.scores], 1)

    def _fields(self) -> Iterator[Tensor | bytes]:
        """Views of the weights, as the file has them."""
        for part in self.modules():
            if part is not self.last:
                for each in part.parameters(recurse=False):
                    yield each.data.t() if isinstance(part, nn.Linear) else each.data
        for i, name in enumerate(CLASSES):
            yield from (
                name.encode().ljust(_NAME_BYTES, b"\0"),
                self.last.weight.data[i],
                self.last.bias.data[i],
            )
        yield from (self.memories, self.strange_distance)

    def pack(self) -> bytes:
        body = b"".join(
            each if isinstance(each, bytes) else each.numpy().tobytes() for each in self._fields()
        )
        return _SEAL.pack(_MAGIC, _VERSION, zlib.crc32(body)) + body

    @classmethod
    def unpack(cls, file: bytes) -> Network:
        network, offset = cls().eval(), _SEAL.size
        for each in network._fields():
            if not isinstance(each, bytes):
                each.copy_(torch.tensor(np.frombuffer(file, "f4", each.numel(), offset)).view(each.shape))
            offset += len(each) if isinstance(each, bytes) else 4 * each.numel()
        return network
