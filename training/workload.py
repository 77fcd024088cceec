"""One random training job: a model family, a loader, an optimizer, harmless habits and planted faults."""

from __future__ import annotations

import contextlib
import copy
import itertools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import DataLoader

from families import FAMILIES, WITH_ATTENTION, WITH_HEAVY_SAMPLES, Builder, Wired
from faults import VARIANTS, Variant
from network import RULES
from simulator import upload


@dataclass
class Plan:
    """A run's family, faults and kind of profile. They depend only on its seed."""

    seed: int
    family: str
    faults: list[str]
    view: str  # "recording" (hotstep's), "trace" (torch.profiler's) or "gpu" (a trace, through simulator.py).

    @classmethod
    def draw(cls, seed: int) -> Plan:
        rng, family = Random(seed), list(FAMILIES)[seed % len(FAMILIES)]
        rules = [rule for rule in RULES if rule != "unfused-attention" or family in WITH_ATTENTION]
        faults = rng.sample(rules, rng.choices([0, 1, 2, 3], [25, 53, 18, 4])[0])
        on_gpu = "repeated-transfer" in faults or rng.random() < 0.12
        return cls(seed, family, sorted(faults), "gpu" if on_gpu else rng.choice(["recording", "trace"]))


def seconds_of(work: Callable[[], object]) -> float:
    """Returns the shorter time of two calls, since the first may warm up."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


class Samples:
    def __init__(self, job: Job) -> None:
        self.job = job

    def __getitem__(self, index: int | list[int]) -> tuple[Tensor, Tensor]:
        self.job.run_extra_work("sample", self.job.features)
        return self.job.x[index], self.job.y[index]


class Job:
    """Everything is drawn from the plan's seed, except that faults are sized by the measured step time."""

    def __init__(self, plan: Plan) -> None:
        torch.manual_seed(plan.seed)
        self.plan, self.rng = plan, Random(f"job {plan.seed}")
        # The extra work at each place in a step, and the terms that it has added to the next loss.
        self.work: dict[str, list[Callable[[Tensor], object]]] = defaultdict(list)
        self.penalties: list[Tensor] = []
        self.teacher: nn.Module | None = None
        self.graph_mode: Callable[[], Any] = self.rng.choice([torch.no_grad, torch.inference_mode])
        self.validates, self.trains = self.chance(0.25), not self.chance(0.06) or bool(plan.faults)
        self.build()
        self.choose_optimizers()
        self.step_s = seconds_of(lambda: self.train_on(self.x[: self.batch], self.y[: self.batch]))
        for habit in self.rng.sample(VARIANTS["habit"], self.rng.randrange(4)):
            self.add_work(habit, self.rng.choice(habit.places), self.rng.choice(habit.amounts))
        for rule in plan.faults:
            self.plant(rule)
        if "missing-no-grad" not in plan.faults and self.chance(0.15):
            self.teacher = copy.deepcopy(self.task.model)
        self.batches = self.make_batches()

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def build(self) -> None:
        faults = self.plan.faults
        heavy = self.plan.family in WITH_HEAVY_SAMPLES and "tiny-batch" not in faults and self.chance(0.15)
        self.task = FAMILIES[self.plan.family](Builder(self.rng, "unfused-attention" in faults, heavy))
        self.batch = self.rng.choice([4, 6, 8]) if heavy else self.task.batch
        if "tiny-batch" in faults:
            self.batch = self.rng.choice([1, 1, 2, 2, 4, *[8] * (self.task.batch >= 64)])
        self.x = self.task.inputs(4 * self.batch)
        self.features = self.task.model(self.x[: self.batch]).detach()
        self.y = torch.randn(len(self.x), self.features.shape[1])
        if self.task.classes:
            self.y = torch.randint(self.task.classes, (len(self.x),))
        self.model = Wired(self.forward, self.task.model)
        self.regression = self.rng.choice([F.mse_loss, F.l1_loss, F.smooth_l1_loss, F.soft_margin_loss])

    def choose_optimizers(self) -> None:
        o, self.clips, self.accumulates = torch.optim, self.chance(0.2), self.chance(0.1)
        kind, options = self.rng.choice([
            (o.SGD, {}), (o.SGD, {"momentum": 0.9}), (o.Adam, {}), (o.AdamW, {}), (o.RMSprop, {}),
            (o.Adam, {"foreach": True}), (o.AdamW, {"fused": True}),
            (o.SGD, {"momentum": 0.9, "foreach": True}),
        ])  # fmt: skip
        if "slow-optimizer" in self.plan.faults:
            kind, options = self.rng.choice([o.Adam, o.AdamW, o.RMSprop, o.Adagrad]), {}
        models = (self.model, self.task.critic)
        self.optimizers = [kind(each.parameters(), lr=1e-4, **options) for each in models if each]

    def add_work(self, variant: Variant, place: str, amount: int) -> None:
        prepared = variant.prepare(amount)
        self.work[place].append(lambda x: variant.work(x, amount, prepared))

    def draw_fault_cost_s(self) -> float:
        """Draws the time that a planted fault should add to a step: 0.4 to 5 times the healthy step."""
        return self.step_s * math.exp(self.rng.uniform(math.log(0.4), math.log(5)))

    def plant(self, rule: str) -> None:
        if rule == "anomaly-mode":
            torch.autograd.set_detect_anomaly(True)
        elif rule == "missing-no-grad":
            self.plant_missing_no_grad()
        elif rule == "slow-optimizer":
            self.plant_parameters()
        elif rule == "float64" and self.chance(0.75):
            for model in filter(None, (self.model, self.task.critic, self.teacher)):
                model.double()
            self.x, self.y = (
                each.double() if each.is_floating_point() else each for each in (self.x, self.y)
            )
            self.choose_optimizers()
        elif rule in VARIANTS:
            self.plant_work(self.rng.choice(VARIANTS[rule]))

    def plant_missing_no_grad(self) -> None:
        """Leaves autograd on in a teacher model, in validation, or in a job that only does inference."""
        self.graph_mode = contextlib.nullcontext
        draw = self.rng.random()
        self.teacher = copy.deepcopy(self.task.model) if draw < 0.35 else None
        self.trains = draw < 0.85 or len(self.plan.faults) > 1  # Other faults need a training step.
        self.validates = self.trains and not self.teacher

    def plant_work(self, variant: Variant) -> None:
        """Times a small amount of the work, and scales that up to the cost that the fault should have."""
        place, amounts = self.rng.choice(variant.places), variant.amounts
        probe_amount = min(3 * amounts.start, amounts.stop)
        prepared = variant.prepare(probe_amount)
        probe_s = seconds_of(lambda: variant.work(self.features, probe_amount, prepared))
        if place == "sample":
            probe_s *= self.batch
        amount = probe_amount * self.draw_fault_cost_s() / probe_s
        self.add_work(variant, place, int(min(max(amount, amounts.start), amounts.stop)))

    def plant_parameters(self) -> None:
        """Slows the optimizer down, with many small parameters or with one large embedding table."""
        if self.chance(0.5):
            count = int(min(max(self.draw_fault_cost_s() / 50e-6, 60), 300))
            extra = nn.ParameterList(torch.zeros(self.rng.choice([1, 8, 64])) for _ in range(count))
            self.work["forward"].append(lambda x: torch.cat(tuple(extra.parameters())))
        else:
            extra = nn.Embedding(int(min(max(self.draw_fault_cost_s() / 3e-7, 8000), 80_000)), 32)
            self.work["forward"].append(lambda x: extra(torch.arange(len(x))))
        self.model.extra = extra
        self.optimizers[0].add_param_group({"params": list(extra.parameters())})

    def make_batches(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Draws a way of loading. Samples are fetched singly only if a planted fault needs that, or if it
        costs less than a step, so that a healthy job is not slowed by its loader."""
        by_sample = bool(self.work["sample"]) or (self.batch * 15e-6 < self.step_s and self.chance(0.6))
        order = [[(i * self.batch + j) % len(self.x) for j in range(self.batch)] for i in range(64)]
        workers = int("data-loading" in self.plan.faults and bool(self.work["sample"]) and self.chance(0.15))
        workers |= not self.plan.faults and self.chance(0.1)
        if by_sample:
            loader = DataLoader(
                Samples(self), batch_sampler=order, collate_fn=self.collate, num_workers=workers
            )
        elif self.chance(0.4):
            loader = DataLoader(
                Samples(self), None, sampler=order, collate_fn=self.finish, num_workers=workers
            )
        elif self.chance(0.5):
            loader = (self.finish((self.x[: self.batch], self.y[: self.batch])) for _ in order)
        else:
            picks = (torch.randint(len(self.x), (self.batch,)) for _ in order)
            loader = (self.finish((self.x[each], self.y[each])) for each in picks)
        yield from loader

    def collate(self, samples: list[tuple[Tensor, Tensor]]) -> Any:
        return self.finish(torch.utils.data.default_collate(samples))

    def finish(self, batch: Any) -> Any:
        self.run_extra_work("batch", self.features)
        return batch

    def run_extra_work(self, place: str, features: Tensor) -> None:
        for work in self.work[place]:
            result = work(features)
            if isinstance(result, Tensor) and result.requires_grad:
                self.penalties.append(result)

    def forward(self, x: Tensor, model: nn.Module) -> Tensor:
        out = model(x)
        self.run_extra_work("forward", out)
        return out

    def loss_of(self, x: Tensor, y: Tensor, out: Tensor) -> Tensor:
        loss = F.cross_entropy(out, y) if self.task.classes else self.regression(out, y)
        if self.task.penalty:
            loss = loss + self.task.penalty(x, out)
        if self.teacher:
            loss = loss + F.mse_loss(out, self.missing_no_grad_or_not(self.teacher, x).clone())
        if critic := self.task.critic:
            self.optimizers[1].zero_grad()
            (F.softplus(critic(out.detach())).mean() + F.softplus(-critic(y)).mean()).backward()
            self.optimizers[1].step()
            loss = F.softplus(-critic(out)).mean()
        self.run_extra_work("loss", out)
        penalties, self.penalties = self.penalties, []
        return sum((1e-6 * each.mean() for each in penalties), loss)

    def missing_no_grad_or_not(self, model: nn.Module, x: Tensor) -> Tensor:
        """Runs inference. The name holds the rule's, so that runs.py finds these tokens."""
        with self.graph_mode():
            return model(x).detach()

    def train_on(self, x: Tensor, y: Tensor) -> None:
        if self.plan.view == "gpu":
            x, y = upload(x), upload(y)
        self.run_extra_work("prepare", self.features)
        self.optimizers[0].zero_grad()
        for _ in range(1 + self.accumulates):
            out = self.model(x)
            self.loss_of(x, y, out).backward()
        if self.clips:
            nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizers[0].step()
        self.run_extra_work("after", out.detach())

    def validate(self, passes: int) -> None:
        self.model.eval()
        for _ in range(passes):
            self.missing_no_grad_or_not(self.task.model, self.x[: self.batch]).argmax(1).float().mean().item()
        self.model.train()

    def run(self, steps: int, end_step: Callable[[], object] = int) -> None:
        for step, (x, y) in enumerate(itertools.islice(self.batches, steps)):
            if self.trains:
                self.train_on(x, y)
            if not self.trains or (self.validates and step % 3 == 2):
                self.validate(self.rng.randint(4, 12) if self.trains else 1)
            end_step()
