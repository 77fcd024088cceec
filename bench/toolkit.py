"""Benchmarks of the toolkit against TrainSense and torch, and of the cost of health sampling."""

import json
import statistics
import subprocess
from pathlib import Path

import torch
from torch import nn

import hotstep
from hotstep._torch.tensor_stats import measure
from measure import HOTSTEP, check, timed
from recorder import quiet_run_command, stepper


def time_alternately(*functions, rounds=100):
    """Returns each function's median time in seconds."""
    times = [[timed(function) for function in functions] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def gradients(folder):
    """The statistics of 25 million float32 gradients."""
    import TrainSense

    model = nn.Sequential(*(nn.Linear(1000, 1000, bias=False) for _ in range(25)))
    for weight in model.parameters():
        weight.grad = torch.randn_like(weight)
    ours, theirs = time_alternately(
        hotstep.GradientAnalyzer(model).summary, TrainSense.GradientAnalyzer(model).summary
    )
    print(f"  summary(): TrainSense {theirs * 1000:.0f} ms, hotstep {ours * 1000:.1f} ms")
    check("TrainSense / hotstep", theirs / ours, at_least=10)
    for dtype in (torch.float32, torch.float64, torch.bfloat16, torch.float16):
        values = torch.randn(25_000_000).to(dtype)
        kernel, one_sum = time_alternately(lambda values=values: measure([values]), values.sum)
        print(f"  {dtype}: the kernel {kernel * 1000:.1f} ms, torch.sum {one_sum * 1000:.1f} ms")
        if dtype is torch.float32:
            check("the kernel / torch.sum", kernel / one_sum, at_most=1.5)


def region(folder):
    """An empty profile_context, among 100,000 live objects."""
    profiler = hotstep.GPUMemoryProfiler("cpu")
    alive = [[number] for number in range(100_000)]

    def empty():
        with profiler.profile_context():
            pass

    times = [timed(empty) * 1000 for _ in range(1000)]
    print(f"  the first takes {times[0]:.2f} ms, with {len(alive):,} objects")
    check("ms for the median", statistics.median(times), at_most=1)


WIDE = """import torch
model = torch.nn.Sequential(*(torch.nn.Linear(1000, 1000) for _ in range(25)))
optimizer = torch.optim.SGD(model.parameters(), lr=0)
for _ in range(300):
    optimizer.zero_grad()
    model(torch.ones(1, 1000)).sum().backward()
    optimizer.step()
"""


def health(folder):
    """The cost of sampling losses and gradients in the two worst cases, by the recorder's own clock."""
    with stepper("hotstep", 1) as (take, _):
        take(100_000)
    Path("wide.py").write_text(WIDE)
    subprocess.run(quiet_run_command("-o", "wide", "wide.py"), check=True)
    for name, run in (("tiny steps", next(Path("hotstep-runs").iterdir())), ("25 million weights", "wide")):
        (rank,) = json.loads(subprocess.check_output([HOTSTEP, "report", run, "--format", "json"]))["ranks"]
        cost_us, samples = rank["health"]["cost_us"], rank["health"]["layers"][0]["samples"]
        print(
            f"  {name}: {samples} samples, {100 * cost_us / rank['run']['training_us']:.2f}% of the training"
        )
        check("  percent of the run", 100 * cost_us / rank["run"]["total_us"], at_most=1)
