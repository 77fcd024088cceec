"""Benchmarks of the recorder's worst pauses: a window on a huge model, and reading a long source file."""

import json
import statistics
import subprocess
from pathlib import Path

from measure import HOTSTEP, check

ROUNDS = 3
MIB = 1 << 20
LOOP = """
import json, resource, time, torch
from torch import nn
torch.set_num_threads(1)
{job}
times = []
for _ in range(7):
    start = time.perf_counter()
    step()
    times.append(time.perf_counter() - start)
print(json.dumps([times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024]))
"""
BLOCKS = """
model = nn.Sequential(*[nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.ReLU()) for _ in range({})])
optimizer = torch.optim.SGD(model.parameters(), 1e-6)
def step():
    optimizer.zero_grad()
    model(torch.ones(4, 8)).sum().backward()
    optimizer.step()
"""
CLOSURE = """
cell, inputs = nn.LSTMCell(1, 48), torch.randn(160, 64, 1)
optimizer = torch.optim.LBFGS(cell.parameters(), 1e-3, max_iter=8, tolerance_grad=0, tolerance_change=0)
def closure():
    optimizer.zero_grad()
    state = None
    for x in inputs:
        state = cell(x, state)
    loss = state[0].square().mean()
    loss.backward()
    return loss
def step():
    optimizer.step(closure)
"""
FUNCTION = "def f{}(a, b):\n    c = [a + k for k in range(b)]\n    for k in c: a += k\n    return a\n"


def _run(*options):
    """The seconds of each step by the job's own clock, and its peak memory."""
    command = [HOTSTEP, "run", *options, "job.py"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def window(folder):
    """The most that a window adds to one step and to peak memory, beside the same job under --no-window."""
    jobs = {"1,000 modules": BLOCKS.format(250), "10,000 modules": BLOCKS.format(2500), "LBFGS": CLOSURE}
    for name, job in jobs.items():
        Path("job.py").write_text(LOOP.format(job=job))
        pairs = [(_run(), _run("--no-window")) for _ in range(ROUNDS)]
        stalls = [max(map(float.__sub__, with_[0], without[0])) for with_, without in pairs]
        added_bytes = [with_[1] - without[1] for with_, without in pairs]
        check(f"{name}: seconds", statistics.median(stalls), at_most=0.5)
        check(f"{name}: MiB", statistics.median(added_bytes) / MIB, at_most=100)


def source(folder):
    """The loop's time in a script of 2,000 lines, and in one of 20,000."""
    seconds = []
    for lines in 2000, 20000:
        filler = "".join(map(FUNCTION.format, range(lines // 4)))
        Path("job.py").write_text(filler + LOOP.format(job=BLOCKS.format(1)))
        seconds.append(statistics.median(sum(_run()[0]) for _ in range(ROUNDS)))
        print(f"  {lines:,} lines: {seconds[-1]:.2f} s")
    check("time / time on a tenth", seconds[1] / seconds[0], at_most=12)
