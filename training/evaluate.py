"""Prints the figures of docs/model.md: on held-out model families, and on the zoo."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

sys.path.append(str(Path(__file__).parent.parent / "zoo"))

from cases import BIN, all_cases
from hotstep import _engine
from network import CLASSES, RULES, TOKEN, WORDS, Batch, Network, Tokens
from runs import Run, read_runs
from train import FOLDS, labels_of, predict


def f1(predictions: Tensor, labels: Tensor) -> Tensor:
    """Returns the F1 score of each class."""
    return 2 * (predictions * labels).sum(0) / (predictions.sum(0) + labels.sum(0))


def summed_features(tokens: Tokens) -> Tensor:
    """The baseline's input: the tokens' features and one-hot kinds, summed with three weightings: equal,
    by time, and by calls."""
    batch = Batch.of([tokens])
    time_share = batch.feature("time_share") ** 2 + batch.feature("gap_share") ** 2
    weights = torch.cat([torch.ones_like(time_share), time_share, batch.feature("count_share") ** 2])
    kinds = [F.one_hot(batch.kinds[0, :, i], size) for i, size in ((0, WORDS), (2, 7), (3, 4))]
    sums = (weights @ torch.cat([batch.features[0], *kinds], 1)).flatten()
    return sums.sign() * sums.abs().sqrt()


def fit_baseline(runs: list[Run]) -> Callable[[Tokens], Tensor]:
    """Fits a logistic regression to compare the network with. Returns its function of a run's tokens."""
    x, labels = torch.stack([summed_features(run.tokens) for run in runs]), labels_of(runs)
    mean, std = x.mean(0), x.std(0) + 0.05
    layer = torch.nn.Linear(x.shape[1], len(CLASSES))
    optimizer = torch.optim.LBFGS(layer.parameters(), max_iter=300, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        fit = F.binary_cross_entropy_with_logits(layer((x - mean) / std), labels, reduction="sum")
        total = fit + 2 * layer.weight.square().sum()
        total.backward()
        return total

    optimizer.step(loss)
    return lambda tokens: layer((summed_features(tokens) - mean) / std).sigmoid().detach()


def report_cross_validation(folder: Path, runs: list[Run]) -> None:
    """Prints F1 scores and calibration, with each run judged by the fold that left its family out."""
    tested, probabilities, baseline, is_ood = [], [], [], []
    for number, fold in enumerate(FOLDS):
        network = Network.unpack((folder / f"fold{number}.bin").read_bytes()).requires_grad_(False)
        fold_runs = [run for run in runs if run.family in fold]
        embeddings = network.embed(predict(network, fold_runs))
        nearest = torch.cdist(
            embeddings[:, : -len(CLASSES)], network.reference_embeddings[:, : -len(CLASSES)]
        ).amin(1)
        is_ood.append(nearest > network.ood_threshold)
        probabilities.append(network.last(embeddings).sigmoid() * ~is_ood[-1][:, None])
        baseline += map(
            fit_baseline([run for run in runs if run.family not in fold]), (run.tokens for run in fold_runs)
        )
        tested += fold_runs
    labels, model = labels_of(tested), torch.cat(probabilities)
    rules = torch.tensor([[rule in run.warned for rule in RULES] + [not run.warned] for run in tested])
    predictions = {"Model": model > 0.5, "Regression": torch.stack(baseline) > 0.5, "Rules": rules}
    is_bare = torch.tensor([run.view != "recording" for run in tested])
    columns = {f"{name}, all runs": f1(each, labels) for name, each in predictions.items() if name != "Rules"}
    columns |= {
        f"{name}, bare traces": f1(each[is_bare], labels[is_bare]) for name, each in predictions.items()
    }
    print(f"| F1 | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for i, name in enumerate(CLASSES):
        print(f"| `{name}` |", *(f"{column[i]:.2f} |" for column in columns.values()))
    print("| Macro-F1 |", *(f"{column.mean():.3f} |" for column in columns.values()))
    print(f"\n{len(tested)} runs, {is_bare.sum()} of them bare; it abstained on {torch.cat(is_ood).sum()}.")
    for fold in FOLDS:
        inside = torch.tensor([run.family in fold for run in tested])
        print(f"Without {', '.join(fold)}: {f1(model[inside] > 0.5, labels[inside]).nanmean():.3f}")
    for low, high in ((0, 0.1), (0.1, 0.5), (0.5, 0.9), (0.9, 1.01)):
        inside = (model >= low) & (model < high)
        print(
            f"Said {model[inside].mean():.3f}, and was true {labels[inside].mean():.3f}, {inside.sum()} times"
        )


def report_of(path: Path) -> Any:
    return json.loads(subprocess.check_output([BIN / "hotstep", "report", "--format", "json", path]))


def top_predictions(run: Path, baseline: Callable[[Tokens], Tensor]) -> dict[str, str | None]:
    """Returns the first class that each method names, from the recording and from a bare trace. The
    run's largest window serves as the bare trace."""
    trace = max(run.glob("*.json"), key=lambda each: each.stat().st_size)
    predictions = {}
    for view, path in (("recording", run), ("bare trace", trace)):
        report = report_of(path)
        tokens = np.frombuffer(_engine.timeline(_engine.load(os.fsencode(path), 0))[0], TOKEN)
        warnings = (each["rule"] for each in report["findings"] if each["severity"] != "note")
        predictions |= {
            f"Model, {view}": report["model"][0]["rule"] if report["model"] else None,
            f"Regression, {view}": CLASSES[int(baseline(tokens).argmax())] if len(tokens) else None,
            f"Rules, {view}": next(warnings, None),
        }
    return predictions


def report_zoo(work: Path, baseline: Callable[[Tokens], Tensor]) -> None:
    hits = []
    for case in all_cases():
        script = case.script(work)
        if script.needs or script.rule not in RULES:
            continue
        script.findings()  # Records the run.
        predictions = top_predictions(script.folder / "run", baseline)
        hits.append({name: prediction == script.rule for name, prediction in predictions.items()})
    for name in hits[0]:
        print(f"{name}: the right class is first for {sum(each[name] for each in hits)} of {len(hits)}.")


def report_speed(runs: list[Run]) -> None:
    tokens = np.resize(runs[0].tokens, 128).tobytes()
    start = time.perf_counter()
    for _ in range(100):
        _engine.infer(tokens)
    print(f"Reading 128 tokens takes {(time.perf_counter() - start) * 10:.1f} ms.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the generator's, after training")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the zoo's runs")
    args = parser.parse_args()
    runs = read_runs(args.folder)
    report_cross_validation(args.folder, runs)
    report_speed(runs)
    with tempfile.TemporaryDirectory() as work:
        report_zoo(args.keep or Path(work), fit_baseline(runs))


if __name__ == "__main__":
    main()
