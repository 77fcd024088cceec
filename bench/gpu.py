"""Measures hotstep on a GPU. `make test-gpu` runs this; docs/benchmarks.md gives the method.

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
MIN_SECONDS_FOR_A_PATCH, MAX_SECONDS_FOR_A_PATCH = 15, 90
# Jobs of the GPU's zoo, or of gpu_patches/. The one that compiles comes last, since it takes longest.
PATCH_JOBS = (
    "aerial_tiles",
    "leaf_segmenter",
    "climate_emulator",
    "galaxy_morphology",
    "speaker_embedding",
    "multi_assay_model",
    "residual_mlp",
)


@contextlib.contextmanager
def stepper(*command):
    """Starts the job, and yields `take(workload, steps)`, which returns the mean step's seconds."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(command, text=True, stderr=errors, **pipes) as job,
    ):

        def take(workload, steps):
            print(workload, steps, file=job.stdin, flush=True)
            if answer := job.stdout.readline():
                return float(answer)
            errors.seek(0)
            sys.exit(f"the job ended early:\n{errors.read()}")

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
    print(f"  after a window, a launch-bound step changes by {100 * (after / before - 1):+.1f}%")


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


def patch_jobs():
    """Returns a fresh copy of one job for each patch that needs a GPU."""
    own = [cases.Case(path) for path in (ROOT / "bench" / "gpu_patches").glob("*.py")]
    by_name = {case.source.stem: case for case in (*own, *cases.all_cases([cases.GPU]))}
    return [by_name[name].script(Path.cwd()) for name in PATCH_JOBS]


def patches(python, deadline):
    """What each GPU patch gains."""
    for script in patch_jobs():
        seconds = min(MAX_SECONDS_FOR_A_PATCH, int(deadline - time.time()))
        if seconds < MIN_SECONDS_FOR_A_PATCH:
            print(f"  {script.entry}: not measured, for lack of time")
            continue
        command = [HOTSTEP, "prove", "--format", "json", "--budget", str(seconds), "--", python, script.entry]
        done = subprocess.run(command, cwd=script.folder, capture_output=True, text=True)
        trials = json.loads(done.stdout)["trials"] if done.stdout else []
        for trial in trials:
            print_trial(script.entry, trial)
        if not trials:
            print(f"  {script.entry}: no patch was tried: {done.stderr.strip()[-200:]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=("overhead", "phases", "patches"))
    parser.add_argument("--rounds", type=int, default=20, help="pairs of turns for each overhead")
    parser.add_argument(
        "--until", type=int, default=2**40, help="seconds since 1970 at which to stop patching"
    )
    args = parser.parse_args()
    print(f"On a {os.environ['HOTSTEP_GPU']} GPU:")
    with tempfile.TemporaryDirectory() as scratch, preloaded.serving(Path(scratch)) as python:
        os.chdir(scratch)
        os.environ["SIMULATED_GPU_STATE"] = os.path.abspath("machine")
        for benchmark, *arguments in ((overhead, args.rounds), (phases,), (patches, args.until)):
            if benchmark.__name__ in args.names:
                print(benchmark.__doc__, flush=True)
                benchmark(str(python), *arguments)
    return bool(missed) and os.environ["HOTSTEP_GPU"] == "real"


if __name__ == "__main__":
    sys.exit(main())
