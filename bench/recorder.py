"""Benchmarks of the recorder's overhead: on a step, a whole run, a huge step and a very long run."""

import contextlib
import json
import os
import socket
import statistics
import subprocess
import sys
from pathlib import Path

import psutil

from measure import HOTSTEP, MB, check, median_seconds, peak_bytes, timed
from page import check_page

HERE = Path(__file__).resolve().parent
LAUNCHERS = {
    "plain": [sys.executable, "SCRIPT"],
    "hotstep": [HOTSTEP, "run", "SCRIPT"],
    "torch.profiler": [sys.executable, "SCRIPT"],
    "TraceML": [str(Path(sys.executable).with_name("traceml")), "run", "SCRIPT", "--args"],
}


@contextlib.contextmanager
def stepper(tool, depth):
    """Starts tiny_steps.py under `tool`, and yields (take, pid). `take(n)` has the job run n steps, and
    returns their mean time in seconds."""
    command = [HERE / "tiny_steps.py" if word == "SCRIPT" else word for word in LAUNCHERS[tool]]
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("steps.socket")
        server.listen()
        server.settimeout(120)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([*command, os.path.abspath("steps.socket"), tool, str(depth)], **quiet):
            connection, _ = server.accept()
            os.unlink("steps.socket")
            pid = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)
            with connection, connection.makefile() as replies:

                def take(steps):
                    connection.sendall(b"%d\n" % steps)
                    return float(replies.readline())

                yield take, pid


def measure_overheads(depth, rounds=40, steps=200):
    """Starts one job for each tool, all on one core, and times them in rotating order. Returns the median
    seconds that each tool adds to a step; under "plain", the step's own time."""
    core = min(os.sched_getaffinity(0))
    with contextlib.ExitStack() as jobs:
        take_steps = {}
        for tool in LAUNCHERS:
            take_steps[tool], pid = jobs.enter_context(stepper(tool, depth))
            os.sched_setaffinity(pid, {core})
            take_steps[tool](steps)  # Warms up, and gets past hotstep's window.
        tools = list(take_steps)
        turns = [
            {
                tool: take_steps[tool](steps)
                for tool in tools[start % len(tools) :] + tools[: start % len(tools)]
            }
            for start in range(rounds)
        ]
    added = {tool: statistics.median(turn[tool] - turn["plain"] for turn in turns) for tool in tools}
    return added | {"plain": statistics.median(turn["plain"] for turn in turns)}


def step(folder):
    """What each tool adds to a tiny step, outside hotstep's window."""
    sets, students_t = 6, 2.571  # For a 95% interval.
    for depth in (1, 100):
        results = [measure_overheads(depth) for _ in range(sets)]
        mean = {tool: statistics.mean(result[tool] for result in results) * 1e6 for tool in LAUNCHERS}
        print(f"  {depth} modules: a plain step takes {mean['plain']:.0f} us")
        for tool in list(LAUNCHERS)[1:]:
            margin = students_t * statistics.stdev(result[tool] for result in results) * 1e6 / sets**0.5
            print(f"    {tool} adds {mean[tool]:.0f} us, give or take {margin:.0f}")
        print(f"    TraceML / hotstep: {mean['TraceML'] / mean['hotstep']:.1f}")
        check("  hotstep adds, in us", mean["hotstep"], at_most=20)


def quiet_run_command(*args):
    """Returns the command line of `hotstep run ARGS` with standard error discarded."""
    return ["sh", "-c", '"$@" 2>/dev/null', "sh", HOTSTEP, "run", *map(str, args)]


def whole(folder):
    """What recording adds to a whole run of each example, report included."""
    for example in sorted((HERE.parent / "examples").glob("lstm_*.py")):
        alone, recorded = median_seconds([sys.executable, example], quiet_run_command(example), rounds=5)
        print(f"  {example.name}: {alone:.2f} s alone, {recorded:.2f} s under hotstep run")
        check("  seconds added", recorded - alone, at_most=2)


HUGE_STEPS = {
    "a Python loop": "sum(weight * 2 + 1 for _ in range(150_000)).sum()",
    "one call of a GRU": "recurrent(torch.ones(25_000, 1, 2))[0].sum()",
}


def huge(folder):
    """Four steps of over a million operators each, forward and backward."""
    for name, loss in HUGE_STEPS.items():
        Path("huge.py").write_text(
            "import torch\nrecurrent = torch.nn.GRU(2, 2)\nweight = recurrent.weight_hh_l0\n"
            "optimizer = torch.optim.SGD(recurrent.parameters(), lr=0)\n"
            f"for _ in range(4):\n    {loss}.backward()\n    optimizer.step()\n"
        )
        peaks = []
        times = [
            timed(lambda command=command, peaks=peaks: peaks.append(peak_bytes(*command)))
            for command in ([sys.executable, "huge.py"], [HOTSTEP, "run", "-o", name, "huge.py"])
        ]
        print(
            f"  {name}: {times[0]:.1f} s and {peaks[0] / MB:.0f} MB alone, {times[1]:.1f} s and "
            f"{peaks[1] / MB:.0f} MB under hotstep run; the folder has {size_of(Path(name)) / MB:.1f} MB"
        )
        check("  time / time alone", times[1] / times[0], at_most=1.5)
        check("  memory / memory alone", peaks[1] / peaks[0], at_most=1.5)


def size_of(run):
    return sum(file.stat().st_size for file in run.iterdir())


def million(folder):
    """A million steps."""
    with stepper("hotstep", 1) as (take, pid):
        resident = []
        for _ in range(100):
            take(10_000)
            resident.append(psutil.Process(pid).memory_info().rss)
    (run,) = Path("hotstep-runs").iterdir()
    result = json.loads(subprocess.check_output([HOTSTEP, "report", run, "--format", "json"]))
    (report_s,) = median_seconds([HOTSTEP, "report", run], rounds=5)
    check("steps in the report", result["ranks"][0]["steps"]["count"], at_least=1e6, at_most=1e6)
    check("MB that the job grew by after 10,000 steps", (max(resident) - resident[0]) / MB, at_most=5)
    check("MB in the run folder", size_of(run) / MB, at_most=200)
    check("seconds for the report", report_s, at_most=1)
    check_page(run)
