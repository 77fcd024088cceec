"""The faults that consist of extra work, each in several variants; and harmless habits that resemble them.

A variant is a function of a batch of features, an amount of work, and what its `prepare` returned for that
amount. If it returns a tensor that requires grad, that is added to the loss. A fault's function name begins
with the name of its rule, which is how runs.py finds the tokens of the planted code.
"""

from __future__ import annotations

import functools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from simulator import upload

Work = Callable[[Tensor, int, Any], object]


@dataclass
class Variant:
    work: Work
    places: list[str]  # Where in a step it may run: "sample", "batch", "prepare", "forward", "loss", "after".
    amounts: range  # The time that it takes is roughly proportional to the amount.
    prepare: Callable[[int], object]  # Called once, with the amount.


VARIANTS: dict[str, list[Variant]] = defaultdict(list)
IN_STEP = "batch prepare forward loss"


def variant_of(
    rule: str, places: str, amounts: range = range(24, 500), prepare: Callable[[int], object] = int
) -> Callable[[Work], Work]:
    """A decorator that registers a variant of `rule`, or of "habit". `places` is separated by spaces."""

    def register(work: Work) -> Work:
        VARIANTS[rule].append(Variant(work, places.split(), amounts, prepare))
        return work

    return register


@variant_of("python-loop", IN_STEP)
def python_loop_of_losses(x: Tensor, n: int, _: object) -> Tensor:
    return sum(F.mse_loss(x[i % len(x)], x[0].detach()) for i in range(n)) / n


@variant_of("python-loop", IN_STEP)
def python_loop_over_elements(x: Tensor, n: int, _: object) -> Tensor:
    out = x.new_zeros(n // 4, 4)
    for i in range(n // 4):
        for j in range(4):
            out[i, j] = x[i % len(x), j % x.shape[1]] * 2
    return out


@variant_of("python-loop", IN_STEP)
def python_loop_over_rows(x: Tensor, n: int, _: object) -> Tensor:
    return torch.stack([(row - row.mean()) / (row.norm() + 1) for row in x[torch.arange(n) % len(x)]])


@variant_of("python-loop", IN_STEP)
def python_loop_over_pairs(x: Tensor, n: int, _: object) -> Tensor:
    total = 0
    for i in range(n):
        total = total + F.relu(1 - (x[i % len(x)] - x[i * 7 % len(x)]).pow(2).sum())
    return total


@variant_of("python-loop", IN_STEP, prepare=lambda n: torch.randn(16, 16))
def python_loop_of_products(x: Tensor, n: int, weight: Tensor) -> Tensor:
    rows = F.pad(x[:, :1], (0, 15))
    return torch.cat([torch.tanh(rows[i % len(x)].unsqueeze(0) @ weight.to(x.dtype)) for i in range(n)])


@variant_of("python-loop", "batch prepare after")
def python_loop_of_masks(x: Tensor, n: int, _: object) -> None:
    mask = torch.zeros(n, 32)
    for i in range(n):
        mask[i, : i % 32] = 1
        mask[i, i % 7] += 0.5


@variant_of("python-loop", "batch prepare", prepare=lambda n: torch.randn(n, 3, 12, 12))
def python_loop_of_crops(x: Tensor, n: int, images: Tensor) -> None:
    torch.stack([images[i, :, i % 4 : i % 4 + 8, 2:10].flip(-1) + torch.randn(8, 8) for i in range(n)])


@variant_of("python-loop", "forward loss", prepare=lambda n: torch.randint(4, (n, 6)))
def python_loop_of_lookups(x: Tensor, n: int, neighbours: Tensor) -> Tensor:
    return torch.stack([torch.dot(x[neighbours[i] % len(x)].sum(0), x[0]).sigmoid() for i in range(n)])


ROW_OPS: list[Callable[[Tensor], Tensor]] = [
    torch.square, torch.abs, torch.sum, torch.mean, torch.norm, torch.max, torch.sigmoid, torch.clone,
    lambda row: row * 2, lambda row: row + row, lambda row: row**2, lambda row: row.clamp(min=0),
    lambda row: row.softmax(0), lambda row: row.expand(2, *row.shape).std(),
]  # fmt: skip


def draw_loop_body(_: int) -> tuple[list[Callable[[Tensor], Tensor]], bool]:
    """Draws from the run's seed the operators of a loop's body, and whether autograd records them."""
    rng = Random(torch.initial_seed())
    return rng.choices(ROW_OPS, k=rng.randint(1, 3)), rng.random() < 0.5


def loop_results(x: Tensor, n: int, loop_body: Any, indexes: bool) -> Iterator[Tensor]:
    ops, has_graph = loop_body
    x = x if has_graph else x.detach()
    rows = (x[i % len(x)] for i in range(n)) if indexes else x[torch.arange(n) % len(x)]
    for row in rows:
        yield functools.reduce(lambda value, op: op(value), ops, row)


@variant_of("python-loop", f"{IN_STEP} after", range(40, 900), draw_loop_body)
def python_loop_into_a_list(x: Tensor, n: int, loop_body: Any) -> Tensor:
    return torch.stack(list(loop_results(x, n, loop_body, True)))


@variant_of("python-loop", f"{IN_STEP} after", range(40, 900), draw_loop_body)
def python_loop_into_a_sum(x: Tensor, n: int, loop_body: Any) -> Tensor:
    return sum(loop_results(x, n, loop_body, True))


@variant_of("python-loop", f"{IN_STEP} after", range(40, 900), draw_loop_body)
def python_loop_by_iteration(x: Tensor, n: int, loop_body: Any) -> Tensor:
    return sum(loop_results(x, n, loop_body, False))


READS = range(60, 2500)


@variant_of("scalar-sync", "prepare loss after", READS, torch.randn)
def scalar_sync_of_items(x: Tensor, n: int, values: Tensor) -> object:
    return [values[i].item() for i in range(n)]


@variant_of("scalar-sync", "forward loss after", READS, torch.randn)
def scalar_sync_of_branches(x: Tensor, n: int, values: Tensor) -> object:
    return sum(1 for i in range(n) if values[i] > 0)


@variant_of("scalar-sync", "batch loss after", READS, lambda n: torch.randint(9, (2, n)))
def scalar_sync_of_counts(x: Tensor, n: int, pairs: Tensor) -> object:
    return {(int(guess), int(truth)) for guess, truth in zip(pairs[0], pairs[1], strict=True)}


@variant_of("scalar-sync", "loss after", READS, lambda n: torch.randn(n, 8))
def scalar_sync_of_norms(x: Tensor, n: int, rows: Tensor) -> object:
    return [float(row.abs().max()) for row in rows]


@variant_of("scalar-sync", "prepare after", READS, torch.randn)
def scalar_sync_of_builtins(x: Tensor, n: int, values: Tensor) -> object:
    return f"{max(values):.3f}"


@variant_of("scalar-sync", "after", READS, lambda n: torch.randn(n, 3))
def scalar_sync_of_lines(x: Tensor, n: int, rows: Tensor) -> object:
    return [f"{rows[i, 0]:.3f} {rows[i].argmax().item()}" for i in range(n // 2)]


ROWS = range(1000, 60_000)


@variant_of("growing-cat", "prepare forward after", ROWS, lambda n: [torch.zeros(n, 128)])
def growing_cat_of_history(x: Tensor, n: int, kept: list[Tensor]) -> None:
    kept[0] = torch.cat([kept[0], torch.ones(n // 50, 128)])


@variant_of("growing-cat", "loss after", ROWS, lambda n: [torch.zeros(n, 64), torch.zeros(n, 64)])
def growing_cat_of_scores(x: Tensor, n: int, kept: list[Tensor]) -> None:
    kept[0] = torch.vstack((kept[0], kept[0][:64].detach()))
    kept[1] = torch.concat((kept[1], kept[1][:64].softmax(1)))


@variant_of("growing-cat", "after", range(40, 1500), lambda n: [torch.zeros(4096) for _ in range(n)])
def growing_cat_of_a_list(x: Tensor, n: int, kept: list[Tensor]) -> None:
    kept.append(torch.ones(4096))
    torch.stack(kept)[-8:].mean()


@variant_of("growing-cat", IN_STEP, range(30, 100))
def growing_cat_in_a_loop(x: Tensor, n: int, _: object) -> Tensor:
    piece = x[:1, :1].expand(64, 128).contiguous()
    out = piece.unsqueeze(1)
    for _ in range(n):
        out = torch.cat((out, piece.unsqueeze(1)), 1)
    return out[:, -1]


def lists(n: int) -> list[list[float]]:
    return np.random.rand(n, 128).tolist()


LISTS = range(60, 6000)


@variant_of("tensor-from-list", "batch prepare forward", LISTS, lists)
def tensor_from_list_of_lists(x: Tensor, n: int, rows: list[list[float]]) -> None:
    torch.tensor(rows)


@variant_of(
    "tensor-from-list", "batch prepare", LISTS, lambda n: list(np.random.rand(n, 64).astype("float32"))
)
def tensor_from_list_of_arrays(x: Tensor, n: int, rows: list[Any]) -> None:
    torch.tensor(rows, dtype=torch.float32).view(n, -1)


@variant_of("tensor-from-list", "batch prepare loss", LISTS, lists)
def tensor_from_list_by_type(x: Tensor, n: int, rows: list[list[float]]) -> None:
    torch.FloatTensor(rows[: n // 2]) + torch.as_tensor(rows[n // 2 : n // 2 * 2])


@variant_of("tensor-from-list", "batch prepare", range(16, 300), lambda n: np.random.rand(n, 8, 128).tolist())
def tensor_from_list_by_row(x: Tensor, n: int, rows: list[Any]) -> None:
    torch.stack([torch.tensor(row) for row in rows])


@variant_of("tensor-from-list", "sample", range(2, 400), lists)
def tensor_from_list_by_sample(x: Tensor, n: int, rows: list[list[float]]) -> None:
    torch.tensor(rows)


@variant_of("data-loading", "sample batch", range(20, 50_000))
def data_loading_from_a_disk(x: Tensor, microseconds: int, _: object) -> None:
    time.sleep(microseconds / 1e6)


@variant_of("data-loading", "sample batch", range(200, 400_000))
def data_loading_in_python(x: Tensor, n: int, _: object) -> object:
    return sum(map(math.sin, range(n)))


@variant_of("data-loading", "sample batch", range(1000, 2_000_000), np.random.rand)
def data_loading_in_numpy(x: Tensor, n: int, signal: Any) -> None:
    torch.from_numpy(np.sin(np.sort(signal)) + 1)[:16].float()


@variant_of("data-loading", "sample", range(8, 2000), lambda n: torch.randn(1, 3, n, 32))
def data_loading_of_images(x: Tensor, n: int, image: Tensor) -> None:
    F.avg_pool2d(F.interpolate(image, scale_factor=1.5, mode="bilinear"), 3).clamp(0, 1)


@variant_of("data-loading", "sample", range(8, 4000), lambda n: torch.randn(n, 256))
def data_loading_of_spectra(x: Tensor, n: int, frames: Tensor) -> None:
    torch.fft.rfft(frames + torch.randn_like(frames)).abs().log1p()


@variant_of(
    "float64", "prepare forward loss", range(128, 20_000), lambda n: torch.randn(n + 128, 128).double()
)
def float64_in_features(x: Tensor, n: int, basis: Tensor) -> Tensor:
    return torch.cos((basis[128:] + x.mean()) @ basis[:128]).float()


@variant_of("repeated-transfer", "forward loss", range(200_000, 4_000_000), torch.zeros)
def repeated_transfer_of_a_constant(x: Tensor, n: int, table: Tensor) -> None:
    upload(table)[:8].sum()


@variant_of("repeated-transfer", "prepare forward loss", range(24, 400), lambda n: list(torch.zeros(n, 16)))
def repeated_transfer_of_pieces(x: Tensor, n: int, pieces: list[Tensor]) -> None:
    torch.stack([upload(piece) for piece in pieces])


@variant_of("repeated-transfer", "forward", range(16, 150), lambda n: torch.zeros(64, 64))
def repeated_transfer_of_masks(x: Tensor, n: int, mask: Tensor) -> None:
    for _ in range(n):
        upload(mask) * 2


FEW = range(1, 6)


@variant_of("habit", "loss after", FEW)
def reading(x: Tensor, n: int, _: object) -> object:
    return [(x.detach().argmax(1) == i).float().mean().item() for i in range(n)]


@variant_of("habit", "loss forward", FEW)
def short_loop(x: Tensor, n: int, _: object) -> Tensor:
    return sum(x[:, i % x.shape[1]].abs().mean() for i in range(n))


@variant_of("habit", "after", range(200, 2000), lambda n: [torch.zeros(n, 32)])
def queue(x: Tensor, n: int, kept: list[Tensor]) -> None:
    kept[0] = torch.cat([torch.ones(32, 32), kept[0]])[:n]


@variant_of("habit", "after loss", FEW)
def precise_metric(x: Tensor, n: int, _: object) -> None:
    x.detach().double().pow(2).mean(0).sqrt()


@variant_of("habit", "batch prepare loss", FEW, lists)
def few_numbers(x: Tensor, n: int, rows: list[list[float]]) -> None:
    torch.tensor(rows[0][: 4 * n])


@variant_of("habit", "batch prepare", range(100, 5000), np.random.rand)
def array(x: Tensor, n: int, values: Any) -> None:
    torch.from_numpy(values * 2).float()


@variant_of("habit", "batch prepare", FEW)
def augmentation(x: Tensor, n: int, _: object) -> None:
    torch.where(torch.rand(x.shape) < 0.1, 0, x.roll(n, 0) + 0.1 * torch.randn(x.shape))


@variant_of("habit", "loss", FEW)
def contrast(x: Tensor, n: int, _: object) -> Tensor:
    unit = F.normalize(x[:128], dim=1)
    return F.cross_entropy(unit @ unit.T / 0.1, torch.arange(len(unit)))


@variant_of("habit", "loss", FEW)
def policy(x: Tensor, n: int, _: object) -> Tensor:
    choice = torch.distributions.Categorical(logits=x)
    return (choice.log_prob(choice.sample()).exp().clamp(0.8, 1.2) + choice.entropy()).mean()


@variant_of("habit", "forward", FEW)
def gate(x: Tensor, n: int, _: object) -> Tensor:
    return (x[:, :8].softmax(1).unsqueeze(1) @ x[:, :8].unsqueeze(2)).topk(1, 0).values


@variant_of("habit", "after", range(10, 200))
def logging(x: Tensor, microseconds: int, _: object) -> None:
    time.sleep(microseconds / 1e6)
