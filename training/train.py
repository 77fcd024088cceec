"""Trains the model on the generator's runs, and writes the weights that the engine is built with."""

from __future__ import annotations

import argparse
import math
import multiprocessing
import os
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from families import FAMILIES
from network import CLASSES, FEATURES, MEMORIES, POOLED, Batch, Network, Reading
from runs import Run, read_runs

WEIGHTS = Path(__file__).parent.parent / "src" / "classifier" / "weights.bin"
FOLDS = [list(FAMILIES)[start::4] for start in range(4)]
BATCH, RATE, DECAY, GUIDANCE = 32, 4e-3, 0.05, 0.03
# How far each feature of a whole run may be off: machines differ in what is cheap, and jobs in their sizes.
DRIFT = {"duration": 0.04, "gap": 0.05, "step": 0.04, "elements": 0.02, "allocated": 0.02, "kept": 0.02}


def blur(batch: Batch) -> Batch:
    """Makes the runs of a few families stand for others."""
    drift = torch.tensor([DRIFT.get(name, 0) for name in FEATURES]) * torch.randn(
        len(batch.mask), 1, len(FEATURES)
    )
    features = batch.features * (1 + 0.06 * torch.randn_like(batch.features)) + drift * (batch.features != 0)
    kinds, chance = batch.kinds.clone(), torch.rand(batch.kinds.shape)
    kinds[..., 0][chance[..., 0] < 0.05] = 0
    kinds[..., 1][chance[..., 1] < 0.2] = 0
    is_slight = batch.feature("time_share") + batch.feature("gap_share") + batch.feature("count_share") < 0.3
    mask = batch.mask & ~(is_slight & (chance[..., 2] < 0.15))
    return Batch(kinds, features, mask)


def groups(runs: list[Run]) -> Iterator[list[Run]]:
    """Of runs that are about equally long."""
    order = sorted(runs, key=lambda run: len(run.tokens) * random.uniform(0.75, 1.25))
    starts = range(0, len(order), BATCH)
    return (order[start : start + BATCH] for start in random.sample(starts, len(starts)))


def labels_of(runs: list[Run]) -> Tensor:
    return torch.tensor(np.stack([run.labels for run in runs]))


def loss_of(network: Network, runs: list[Run]) -> Tensor:
    """Where it is known which tokens were planted, attention is drawn to them."""
    batch = blur(Batch.of([run.tokens for run in runs]))
    reading = network(batch)
    planted = (
        nn.utils.rnn.pad_sequence([torch.tensor(run.planted.T) for run in runs], True).mT
        & batch.mask[:, None]
    )
    astray = -((reading.attention * planted).sum(-1) + 1e-4).log()[planted.any(-1)].sum() / len(runs)
    return (
        F.binary_cross_entropy_with_logits(reading.scores, labels_of(runs) * 0.995 + 0.001)
        + GUIDANCE * astray
    )


def fit(runs: list[Run], epochs: int) -> Network:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    random.seed(0)
    network = Network()
    with torch.no_grad():
        for table in network.tables:
            table.weight *= 0.2
        network.features.weight *= 5
        network.pool.bias[len(CLASSES) :] = -2
    optimizer = torch.optim.AdamW(network.parameters(), RATE, weight_decay=DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, RATE, epochs * math.ceil(len(runs) / BATCH), pct_start=0.1
    )
    for _ in range(epochs):
        for group in groups(runs):
            optimizer.zero_grad()
            loss_of(network, group).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1, foreach=True)
            optimizer.step()
            schedule.step()
    return network.requires_grad_(False).eval()


def read(network: Network, runs: list[Run]) -> Reading:
    parts = [network(Batch.of([run.tokens])) for run in runs]
    return Reading(torch.cat([p.means for p in parts]), torch.cat([p.scores for p in parts]), torch.empty(0))


def remember(network: Network, runs: list[Run]) -> None:
    """Whitens the summary, and keeps the runs that cover the rest: each time, the one farthest from all."""
    reading = read(network, runs)
    variances, axes = torch.linalg.eigh(reading.means.T.cov())
    network.whiten.weight.copy_((axes / (variances + 0.2 * variances.mean()).sqrt()).T)
    network.whiten.bias.copy_(-network.whiten.weight @ reading.means.mean(0))
    summaries = network.summarize(reading)
    distances, chosen = torch.cdist(summaries[:, :POOLED], summaries[:, :POOLED]), [0]
    while len(chosen) < MEMORIES:
        chosen.append(int(distances[chosen].amin(0).argmax()))
    network.memories = summaries[chosen]


def trained(order: tuple[list[Run], int]) -> bytes:
    network = fit(*order)
    remember(network, order[0])
    return network.pack()


def calibrate(scores: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """A slope for all classes and an offset for each, with the least log loss."""
    slope, offsets = torch.ones(1, requires_grad=True), torch.zeros(len(CLASSES), requires_grad=True)
    optimizer = torch.optim.Adam([slope, offsets], 0.02)
    for _ in range(400):
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(slope * scores + offsets, labels).backward()
        optimizer.step()
    return slope.detach(), offsets.detach()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the generator's; the folds' models are kept there too")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    args = parser.parse_args()
    runs = read_runs(args.folder)
    orders = [([run for run in runs if run.family not in fold], args.epochs) for fold in [[], *FOLDS]]
    with multiprocessing.get_context("spawn").Pool(len(os.sched_getaffinity(0))) as pool:
        final, *others = [Network.unpack(each).requires_grad_(False) for each in pool.map(trained, orders, 1)]

    # What a model makes of families that it never saw is the best guide to how sure the last one may be.
    held_out = [[run for run in runs if run.family in fold] for fold in FOLDS]
    summaries = [other.summarize(read(other, each)) for other, each in zip(others, held_out, strict=True)]
    slope, offsets = calibrate(torch.cat(summaries)[:, POOLED:], torch.cat(list(map(labels_of, held_out))))
    distances = [
        torch.cdist(each[:, :POOLED], other.memories[:, :POOLED]).amin(1)
        for other, each in zip(others, summaries, strict=True)
    ]
    for network in (final, *others):
        network.last.weight.copy_(F.pad(slope * torch.eye(len(CLASSES)), (POOLED, 0)))
        network.last.bias.copy_(offsets)
        network.strange_distance[:] = 1.25 * torch.cat(distances).quantile(0.995)
    for number, network in enumerate(others):
        (args.folder / f"fold{number}.bin").write_bytes(network.pack())
    args.output.write_bytes(final.pack())
    print(f"Trained on {len(runs)} runs, and wrote {args.output}. `make` builds it in.")


if __name__ == "__main__":
    main()
