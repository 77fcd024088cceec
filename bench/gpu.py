"""Measures hotstep on a GPU. `make test-gpu` runs this after the tests; docs/benchmarks.md gives the method.

On a real GPU the status is 1 if a target is missed. On the simulated one the figures say little about
hardware, and no target counts.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import HOTSTEP, check, missed
from proofs import ROOT, cases, hotstep_json, print_trial

sys.path.append(str(ROOT / "tests"))

import preloaded

JOB = str(Path(__file__).resolve().with_name("gpu_steps.py"))
MIN_SECONDS_FOR_A_PATCH = 15


@contextlib.contextmanager
def stepper(*command):
    """Starts the job, and yields `take(workload, steps)`, which returns the mean step's seconds."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as job:

        def take(workload, steps):
            print(workload, steps, file=job.stdin, flush=True)
            return float(job.stdout.readline())

        yield take


def turns(plain, recorded, workload, steps, rounds):
    """Pairs of (plain, recorded) times, taken in alternating order after a round of warm-up."""
    pairs = []
    for number in range(rounds + 1):
        order = (plain, recorded) if number % 2 else (recorded, plain)
        seconds = {take: take(workload, steps) for take in order}
        pairs.append((seconds[plain], seconds[recorded]))
    return pairs[1:]


def median_ratio(pairs):
    return statistics.median(recorded / plain for plain, recorded in pairs)


def overhead(python, rounds):
    """What hotstep adds to a step, and what CUPTI adds after a window."""
    with (
        stepper(python, JOB) as plain,
        stepper(HOTSTEP, "run", "-o", "overhead", "--no-window", "--", python, JOB) as recorded,
    ):
        busy = turns(plain, recorded, "busy", 10, rounds)
        print(
            f"  a step that the GPU bounds takes {statistics.median(pair[0] for pair in busy) * 1000:.1f} ms"
        )
        check("hotstep adds to that, in %", 100 * (median_ratio(busy) - 1), at_most=0.5)
        added_s = statistics.median(b - a for a, b in turns(plain, recorded, "tiny", 100, rounds))
        print(f"  to a step that the host bounds, it adds {added_s * 1e6:.0f} us")
        check("that is, in % of 20 ms", 100 * added_s / 0.02, at_most=0.5)
        before = median_ratio(turns(plain, recorded, "launching", 10, rounds))
        recorded("window", 6)
        after = median_ratio(turns(plain, recorded, "launching", 10, rounds))
    assert hotstep_json("report", "--format", "json", "overhead")["ranks"][0]["devices"], (
        "the window has no kernels"
    )
    print(f"  after a window, a step that launches bound takes {100 * (after / before - 1):+.1f}% longer")


def phases(python):
    """hotstep's phases beside torch's own CUDA events."""
    command = [HOTSTEP, "run", "-o", "phases", "--", python, JOB]
    printed = subprocess.run(command, input="phases 40\n", capture_output=True, text=True, check=True).stdout
    steps = hotstep_json("report", "--format", "json", "phases")["ranks"][0]["steps"]
    for phase, torchs_s in zip(("forward", "backward"), map(float, printed.split()), strict=True):
        ours_s = steps["phases"][phase] * steps["mean_us"] / 1e6
        check(
            f"{phase} differs from {torchs_s * 1000:.2f} ms, in %",
            100 * abs(ours_s / torchs_s - 1),
            at_most=3,
        )


def patches(python, deadline):
    """What each GPU patch gains on a job of the zoo."""
    by_name = {case.source.stem: case for case in cases.all_cases([cases.GPU])}
    for name in cases.GPU_PATCH_CASES:
        seconds_left = int(deadline - time.monotonic())
        if seconds_left < MIN_SECONDS_FOR_A_PATCH:
            print(f"  {name}: not measured, for lack of time")
            continue
        script = by_name[name].script(Path.cwd())
        command = [
            HOTSTEP,
            "prove",
            "--format",
            "json",
            "--budget",
            str(seconds_left),
            "--",
            python,
            script.entry,
        ]
        done = subprocess.run(command, cwd=script.folder, capture_output=True, text=True)
        trials = json.loads(done.stdout)["trials"] if done.stdout else []
        for trial in trials:
            print_trial(name, trial)
        if not trials:
            print(f"  {name}: no patch was tried: {done.stderr.strip()[-200:]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20, help="pairs of turns for each overhead")
    parser.add_argument(
        "--until", type=int, help="seconds since 1970 by which to end; patches that do not fit are skipped"
    )
    args = parser.parse_args()
    deadline = time.monotonic() + (args.until - time.time() if args.until is not None else 3600)
    print(f"On a {os.environ['HOTSTEP_GPU']} GPU:")
    with tempfile.TemporaryDirectory() as scratch, preloaded.serving(Path(scratch)) as python:
        os.chdir(scratch)
        os.environ["SIMULATED_GPU_STATE"] = os.path.abspath("machine")
        for benchmark, *arguments in ((overhead, args.rounds), (phases,), (patches, deadline)):
            print(benchmark.__doc__, flush=True)
            benchmark(str(python), *arguments)
    return bool(missed) and os.environ["HOTSTEP_GPU"] == "real"


if __name__ == "__main__":
    sys.exit(main())
