"""Scripts for `hotstep run`, and jobs that run while a test looks on."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import textwrap
import time

from support import EXECUTABLE, environment, report

# A third of such a job's time would go on Python's collections among the objects of torch, from import to exit.
QUICK_IMPORT = "import gc; gc.disable(); import {}; gc.freeze(); gc.enable()\n"
# On a shared machine, waiting for a second thread would swamp such small operators.
TRAINING = (
    QUICK_IMPORT.format("os, sys, time, torch, torch._dynamo")
    + """\
torch.manual_seed(0), torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Dropout(), torch.nn.BatchNorm1d(8))
optimizer = torch.optim.Adam(model.parameters())
def step(x=None):
    optimizer.zero_grad()
    loss = model(torch.randn(32, 8) if x is None else x).square().mean()
    loss.backward()
    optimizer.step()
    return loss.item()
"""
)
# The same with no optimizer, which saves importing torch._dynamo. For tests of the process, and not of its steps.
MANUAL_TRAINING = (
    QUICK_IMPORT.format("os, sys, time, torch")
    + """\
torch.set_num_threads(1)
model = torch.nn.Linear(8, 8)
def step():
    loss = model(torch.randn(32, 8)).square().mean()
    loss.backward()
    model.weight.data -= 0.01 * model.weight.grad
    model.zero_grad()
"""
)


def write(source, name="train.py"):
    with open(name, "w") as file:
        file.write(source if source.startswith(TRAINING) else textwrap.dedent(source))
    return name


def training(rest):
    return write(TRAINING + textwrap.dedent(rest))


def manual_training(rest):
    return write(MANUAL_TRAINING + textwrap.dedent(rest))


def python():
    """The Python that the test's jobs run under."""
    return os.environ.get("PYTHON_EXEC", sys.executable)


def steps(folder="run"):
    return report(folder)["ranks"][0]["steps"]["count"]


def milliseconds(series):
    return {phase: share * series["mean_us"] / 1000 for phase, share in series["phases"].items()}


def eventually(look, seconds=60):
    """The first answer of `look` that is true."""
    deadline = time.monotonic() + seconds
    while not (answer := look()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return answer


@contextlib.contextmanager
def running(*words, **options):
    """`hotstep run` in a process group of its own, none of which outlives the block."""
    with subprocess.Popen(
        [EXECUTABLE, "run", *map(str, words)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=environment(**options.pop("env", {})),
        start_new_session=True,
        **options,
    ) as run:
        try:
            yield run
        finally:
            run.terminate()  # torchrun's ranks are in groups of their own.
            with contextlib.suppress(subprocess.TimeoutExpired):
                run.wait(5)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


# Source that makes the simulated NVML list this process on card 0, with 30 MiB.
USE_CARD_0 = (
    "import ctypes; ctypes.CDLL('libnvidia-ml.so.1').machine_add_used_bytes(0, ctypes.c_int64(30 << 20))\n"
)
