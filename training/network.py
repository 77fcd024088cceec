"""The classifier in PyTorch, and its weights file. src/classifier/network.c does the same arithmetic."""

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
# In the order of hs_feature, in src/classifier/tokens.h.
FEATURES = (
    "time_share", "gap_share", "count_share", "run_share", "count", "position", "duration", "gap", "step",
    "is_evaluation", "has_samples", "samples", "has_shapes", "elements", "first_size", "last_size",
    "dimensions", "is_double", "has_memory", "allocated", "kept", "rises", "records", "inner_ops", "reads",
    "nan_checks", "has_device", "device_share", "upload_share", "uploads",
)  # fmt: skip
TOKEN = np.dtype([("kind", "u1", 8), ("features", "f4", len(FEATURES))])  # The layout of hs_token.
WORDS, PHASES, GRAPH_STATES = 64, 7, 4
WIDTH, HEADS, HIDDEN, BLOCKS, REFERENCES = 48, 4, 96, 2, 480
POOLED, EMBEDDING_SIZE = 2 * WIDTH, 2 * WIDTH + len(CLASSES)
_HEADER, _MAGIC, _VERSION, _NAME_BYTES = struct.Struct("<8sII"), b"HSMODEL", 1, 32

Tokens = npt.NDArray[np.void]


class Batch(NamedTuple):
    """The tokens of several runs, padded to one length."""

    kinds: Tensor  # (runs, tokens, 4): word, previous word, phase, graph.
    features: Tensor  # (runs, tokens, features)
    mask: Tensor  # (runs, tokens): False for padding.

    @classmethod
    def of(cls, runs: Sequence[Tokens]) -> Batch:
        padded = np.zeros((len(runs), max(map(len, runs))), TOKEN)
        for row, tokens in zip(padded, runs, strict=True):
            row[: len(tokens)] = tokens
        mask = torch.arange(padded.shape[1]) < torch.tensor([len(each) for each in runs])[:, None]
        return cls(torch.tensor(padded["kind"][..., :4]).long(), torch.tensor(padded["features"]), mask)

    def feature(self, name: str) -> Tensor:
        return self.features[..., FEATURES.index(name)]


class Output(NamedTuple):
    means: Tensor  # (runs, POOLED): the mean state by time and by count, before whitening.
    scores: Tensor  # (runs, classes)
    attention: Tensor  # (runs, classes, tokens)


class Block(nn.Module):
    """A transformer block: self-attention and an MLP, each with a layer norm before it."""

    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.projection = nn.Linear(WIDTH, WIDTH)
        self.mlp_norm = nn.LayerNorm(WIDTH)
        self.up = nn.Linear(WIDTH, HIDDEN)
        self.down = nn.Linear(HIDDEN, WIDTH)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        q, k, v = self.qkv(self.attention_norm(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(q, k, v, mask[:, None, None])
        x = x + self.projection(attended.transpose(1, 2).flatten(2))
        return x + self.down(self.up(self.mlp_norm(x)).relu())


class Network(nn.Module):
    """The layers must be created in the order of the fields of `hs_weights`: `pack` writes them so."""

    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList(
            nn.Embedding(rows, WIDTH) for rows in (WORDS, WORDS, PHASES, GRAPH_STATES)
        )
        self.features = nn.Linear(len(FEATURES), WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(BLOCKS))
        self.last_norm = nn.LayerNorm(WIDTH)
        self.pool = nn.Linear(WIDTH, 2 * len(CLASSES))  # For each class, an attention logit and a score.
        # train.py sets the rest after gradient descent.
        self.whiten = nn.Linear(POOLED, POOLED)
        self.last = nn.Linear(EMBEDDING_SIZE, len(CLASSES))
        self.reference_embeddings = torch.zeros(REFERENCES, EMBEDDING_SIZE)
        self.ood_threshold = torch.zeros(1)  # A run farther than this from every reference gets no answer.

    def forward(self, batch: Batch) -> Output:
        x = self.features(batch.features) + sum(
            table(batch.kinds[..., i]) for i, table in enumerate(self.tables)
        )
        for block in self.blocks:
            x = block(x, batch.mask)
        x = self.last_norm(x)
        attention_logits, token_scores = self.pool(x).mT.chunk(2, 1)
        attention = attention_logits.masked_fill(~batch.mask[:, None], -torch.inf).softmax(-1)
        # The features hold the square roots of shares.
        step_share = batch.feature("time_share") ** 2 + batch.feature("gap_share") ** 2
        time_weights = step_share * batch.feature("run_share") ** 2
        count_weights = batch.feature("count_share").abs()
        weights = (torch.stack([time_weights, count_weights], 1) + 1e-6) * batch.mask[:, None]
        means = (F.normalize(weights, 1, -1) @ x).flatten(1)
        return Output(means, (attention * token_scores).sum(-1), attention)

    def embed(self, output: Output) -> Tensor:
        """Returns the input of the last layer: (runs, EMBEDDING_SIZE)."""
        return torch.cat([self.whiten(output.means), output.scores], 1)

    def _fields(self) -> Iterator[Tensor | bytes]:
        """Yields writable views of the weights, and the class names, in the file's order and layout."""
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
        yield from (self.reference_embeddings, self.ood_threshold)

    def pack(self) -> bytes:
        """Returns the contents of weights.bin."""
        body = b"".join(
            each if isinstance(each, bytes) else each.numpy().tobytes() for each in self._fields()
        )
        return _HEADER.pack(_MAGIC, _VERSION, zlib.crc32(body)) + body

    @classmethod
    def unpack(cls, file: bytes) -> Network:
        """Reads what `pack` wrote. The header is not checked."""
        network, offset = cls().eval(), _HEADER.size
        for field in network._fields():
            if isinstance(field, bytes):
                offset += len(field)
            else:
                field.copy_(torch.tensor(np.frombuffer(file, "f4", field.numel(), offset)).view(field.shape))
                offset += 4 * field.numel()
        return network
