"""Trains the classifier on the runs from generate.py, and writes the weights that are built in."""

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
from network import CLASSES, FEATURES, POOLED, REFERENCES, Batch, Network, Output
from runs import Run, read_runs

WEIGHTS = Path(__file__).parent.parent / "src" / "classifier" / "weights.bin"
# The model families that each cross-validation fold leaves out.
FOLDS = [list(FAMILIES)[start::4] for start in range(4)]
BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY, ATTENTION_LOSS_WEIGHT = 32, 4e-3, 0.05, 0.03
# The noise that augmentation adds to a feature in all the tokens of a run at once, since machines differ in
# their speeds and jobs in their sizes.
FEATURE_SHIFT_STD = {
    "duration": 0.04,
    "gap": 0.05,
    "step": 0.04,
    "elements": 0.02,
    "allocated": 0.02,
    "kept": 0.02,
}


def augment(batch: Batch) -> Batch:
    """Adds noise to the features, blanks some words and drops some minor tokens, so that the network
    generalises beyond the few model families that it sees."""
    shift = torch.tensor([FEATURE_SHIFT_STD.get(name, 0) for name in FEATURES]) * torch.randn(
        len(batch.mask), 1, len(FEATURES)
    )
    features = batch.features * (1 + 0.06 * torch.randn_like(batch.features)) + shift * (batch.features != 0)
    kinds, draws = batch.kinds.clone(), torch.rand(batch.kinds.shape)
    kinds[..., 0][draws[..., 0] < 0.05] = 0
    kinds[..., 1][draws[..., 1] < 0.2] = 0
    is_minor = batch.feature("time_share") + batch.feature("gap_share") + batch.feature("count_share") < 0.3
    mask = batch.mask & ~(is_minor & (draws[..., 2] < 0.15))
    return Batch(kinds, features, mask)


def minibatches(runs: list[Run]) -> Iterator[list[Run]]:
    """Yields one epoch in random order. The runs of a minibatch have similar lengths, to save padding."""
    order = sorted(runs, key=lambda run: len(run.tokens) * random.uniform(0.75, 1.25))
    starts = range(0, len(order), BATCH_SIZE)
    return (order[start : start + BATCH_SIZE] for start in random.sample(starts, len(starts)))


def labels_of(runs: list[Run]) -> Tensor:
    return torch.tensor(np.stack([run.labels for run in runs]))


def loss_of(network: Network, runs: list[Run]) -> Tensor:
    """Cross-entropy with smoothed labels, plus a term that draws each class's attention to the tokens of
    its planted fault, where those are known."""
    batch = augment(Batch.of([run.tokens for run in runs]))
    output = network(batch)
    planted = (
        nn.utils.rnn.pad_sequence([torch.tensor(run.planted.T) for run in runs], True).mT
        & batch.mask[:, None]
    )
    attention_loss = -((output.attention * planted).sum(-1) + 1e-4).log()[planted.any(-1)].sum() / len(runs)
    return (
        F.binary_cross_entropy_with_logits(output.scores, labels_of(runs) * 0.995 + 0.001)
        + ATTENTION_LOSS_WEIGHT * attention_loss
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
    optimizer = torch.optim.AdamW(network.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, epochs * math.ceil(len(runs) / BATCH_SIZE), pct_start=0.1
    )
    for _ in range(epochs):
        for minibatch in minibatches(runs):
            optimizer.zero_grad()
            loss_of(network, minibatch).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1, foreach=True)
            optimizer.step()
            schedule.step()
    return network.requires_grad_(False).eval()


def predict(network: Network, runs: list[Run]) -> Output:
    """Runs the network on each run alone. The result has no attention, since the lengths differ."""
    parts = [network(Batch.of([run.tokens])) for run in runs]
    return Output(torch.cat([p.means for p in parts]), torch.cat([p.scores for p in parts]), torch.empty(0))


def fit_whitening_and_references(network: Network, runs: list[Run]) -> None:
    """Sets the whitening layer, and picks the reference embeddings by farthest-point sampling."""
    output = predict(network, runs)
    variances, axes = torch.linalg.eigh(output.means.T.cov())
    network.whiten.weight.copy_((axes / (variances + 0.2 * variances.mean()).sqrt()).T)
    network.whiten.bias.copy_(-network.whiten.weight @ output.means.mean(0))
    embeddings = network.embed(output)
    distances, chosen = torch.cdist(embeddings[:, :POOLED], embeddings[:, :POOLED]), [0]
    while len(chosen) < REFERENCES:
        chosen.append(int(distances[chosen].amin(0).argmax()))
    network.reference_embeddings = embeddings[chosen]


def train_and_pack(runs: list[Run], epochs: int) -> bytes:
    network = fit(runs, epochs)
    fit_whitening_and_references(network, runs)
    return network.pack()


def calibrate(scores: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Platt scaling: fits one slope for all classes, and an offset for each, to minimise the log loss."""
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
    tasks = [([run for run in runs if run.family not in fold], args.epochs) for fold in [[], *FOLDS]]
    with multiprocessing.get_context("spawn").Pool(len(os.sched_getaffinity(0))) as pool:
        packed = pool.starmap(train_and_pack, tasks, 1)
    final, *fold_networks = [Network.unpack(each).requires_grad_(False) for each in packed]

    # The final network has seen every family. So its calibration and its out-of-distribution threshold come
    # from the folds' networks, each on the families that it never saw.
    held_out = [[run for run in runs if run.family in fold] for fold in FOLDS]
    embeddings = [
        fold_network.embed(predict(fold_network, each))
        for fold_network, each in zip(fold_networks, held_out, strict=True)
    ]
    slope, offsets = calibrate(torch.cat(embeddings)[:, POOLED:], torch.cat(list(map(labels_of, held_out))))
    distances = [
        torch.cdist(each[:, :POOLED], fold_network.reference_embeddings[:, :POOLED]).amin(1)
        for fold_network, each in zip(fold_networks, embeddings, strict=True)
    ]
    for network in (final, *fold_networks):
        network.last.weight.copy_(F.pad(slope * torch.eye(len(CLASSES)), (POOLED, 0)))
        network.last.bias.copy_(offsets)
        network.ood_threshold[:] = 1.25 * torch.cat(distances).quantile(0.995)
    for number, network in enumerate(fold_networks):
        (args.folder / f"fold{number}.bin").write_bytes(network.pack())
    args.output.write_bytes(final.pack())
    print(f"Trained on {len(runs)} runs, and wrote {args.output}. `make` builds it in.")


if __name__ == "__main__":
    main()
