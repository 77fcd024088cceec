"""One training job, drawn by chance: a family, a way to feed and update it, some habits, and its faults."""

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

from families import ATTENDING, FAMILIES, WITH_HEAVY_SAMPLES, Sizes, Wired
from faults import SPELLINGS, Spelling
from network import RULES
from simulator import upload


@dataclass
class Plan:
    """What is known of a run before it is made. It depends on its seed alone."""

    seed: int
    family: str
    faults: list[str]
    view: str  # "recording", "trace" or "gpu".

    @classmethod
    def draw(cls, seed: int) -> Plan:
        rng, family = Random(seed), list(FAMILIES)[seed % len(FAMILIES)]
        rules = [rule for rule in RULES if rule != "unfused-attention" or family in ATTENDING]
        faults = rng.sample(rules, rng.choices([0, 1, 2, 3], [25, 53, 18, 4])[0])
        on_gpu = "repeated-transfer" in faults or rng.random() < 0.12
        return cls(seed, family, sorted(faults), "gpu" if on_gpu else rng.choice(["recording", "trace"]))


def seconds_of(work: Callable[[], object]) -> float:
    times = []
    for _ in range(2):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


class Samples:
    def __init__(self, job: Job) -> None:
        self.job = job

    def __getitem__(self, index: int | list[int]) -> tuple[Tensor, Tensor]:
        self.job.do("sample", self.job.features)
        return self.job.x[index], self.job.y[index]


class Job:
    def __init__(self, plan: Plan) -> None:
        torch.manual_seed(plan.seed)
        self.plan, self.rng = plan, Random(f"job {plan.seed}")
        self.work: dict[str, list[Callable[[Tensor], object]]] = defaultdict(list)
        self.penalties: list[Tensor] = []
        self.teacher: nn.Module | None = None
        self.graph_mode: Callable[[], Any] = self.rng.choice([torch.no_grad, torch.inference_mode])
        self.validates, self.trains = self.chance(0.25), not self.chance(0.06) or bool(plan.faults)
        self.build()
        self.choose_optimizers()
        self.step_s = seconds_of(lambda: self.train_on(self.x[: self.batch], self.y[: self.batch]))
        for habit in self.rng.sample(SPELLINGS["habit"], self.rng.randrange(4)):
            self.add(habit, self.rng.choice(habit.places), self.rng.choice(habit.doses))
        for rule in plan.faults:
            self.plant(rule)
        if "missing-no-grad" not in plan.faults and self.chance(0.15):
            self.teacher = copy.deepcopy(self.task.model)
        self.batches = self.feed()

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def build(self) -> None:
        faults = self.plan.faults
        heavy = self.plan.family in WITH_HEAVY_SAMPLES and "tiny-batch" not in faults and self.chance(0.15)
        self.task = FAMILIES[self.plan.family](Sizes(self.rng, "unfused-attention" in faults, heavy))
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

    def add(self, spelling: Spelling, place: str, dose: int) -> None:
        prepared = spelling.prepare(dose)
        self.work[place].append(lambda x: spelling.work(x, dose, prepared))

    def cost_s(self) -> float:
        """What a planted fault is to add to a step."""
        return self.step_s * math.exp(self.rng.uniform(math.log(0.4), math.log(5)))

    def plant(self, rule: str) -> None:
        if rule == "anomaly-mode":
            torch.autograd.set_detect_anomaly(True)
        elif rule == "missing-no-grad":
            self.graph_mode, way = contextlib.nullcontext, self.rng.random()
            self.teacher = copy.deepcopy(self.task.model) if way < 0.35 else None
            self.validates, self.trains = 0.35 <= way < 0.85, way < 0.85 or len(self.plan.faults) > 1
            self.validates |= self.trains and not self.teacher
        elif rule == "slow-optimizer":
            self.plant_parameters()
        elif rule == "float64" and self.chance(0.75):
            for model in filter(None, (self.model, self.task.critic, self.teacher)):
                model.double()
            self.x, self.y = (
                each.double() if each.is_floating_point() else each for each in (self.x, self.y)
            )
            self.choose_optimizers()
        elif rule in SPELLINGS:
            self.plant_work(self.rng.choice(SPELLINGS[rule]))

    def plant_work(self, spelling: Spelling) -> None:
        place, doses = self.rng.choice(spelling.places), spelling.doses
        trial = min(3 * doses.start, doses.stop)
        prepared = spelling.prepare(trial)
        trial_s = seconds_of(lambda: spelling.work(self.features, trial, prepared))
        trial_s *= self.batch if place == "sample" else 1
        self.add(spelling, place, int(min(max(trial * self.cost_s() / trial_s, doses.start), doses.stop)))

    def plant_parameters(self) -> None:
        """Many small ones, or one large table."""
        if self.chance(0.5):
            count = int(min(max(self.cost_s() / 50e-6, 60), 300))
            extra = nn.ParameterList(torch.zeros(self.rng.choice([1, 8, 64])) for _ in range(count))
            self.work["forward"].append(lambda x: torch.cat(tuple(extra.parameters())))
        else:
            extra = nn.Embedding(int(min(max(self.cost_s() / 3e-7, 8000), 80_000)), 32)
            self.work["forward"].append(lambda x: extra(torch.arange(len(x))))
        self.model.extra = extra
        self.optimizers[0].add_param_group({"params": list(extra.parameters())})

    def feed(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Samples come one by one only where a sound script would have them so."""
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
        self.do("batch", self.features)
        return batch

    def do(self, place: str, features: Tensor) -> None:
        for work in self.work[place]:
            if isinstance(result := work(features), Tensor) and result.requires_grad:
                self.penalties.append(result)

    def forward(self, x: Tensor, model: nn.Module) -> Tensor:
        out = model(x)
        self.do("forward", out)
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
        self.do("loss", out)
        penalties, self.penalties = self.penalties, []
        return sum((1e-6 * each.mean() for each in penalties), loss)

    def missing_no_grad_or_not(self, model: nn.Module, x: Tensor) -> Tensor:
        with self.graph_mode():
            return model(x).detach()

    def train_on(self, x: Tensor, y: Tensor) -> None:
        if self.plan.view == "gpu":
            x, y = upload(x), upload(y)
        self.do("prepare", self.features)
        self.optimizers[0].zero_grad()
        for _ in range(1 + self.accumulates):
            out = self.model(x)
            self.loss_of(x, y, out).backward()
        if self.clips:
            nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizers[0].step()
        self.do("after", out.detach())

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
