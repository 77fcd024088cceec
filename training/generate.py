"""Records the runs that the classifier is trained on. Run it again to resume where it stopped."""

from __future__ import annotations

import argparse
import contextlib
import gzip
import json
import multiprocessing
import os
import shutil
import sys
import traceback
import warnings
from dataclasses import asdict
from pathlib import Path
from random import Random

os.environ |= {"OMP_NUM_THREADS": "1", "KINETO_LOG_LEVEL": "6", "TORCH_CPP_LOG_LEVEL": "ERROR"}

import torch

from families import FAMILIES
from hotstep._recorder import session
from simulator import simulate
from workload import Job, Plan


def record(job: Job, folder: Path) -> None:
    """Records the job as `hotstep run` would."""
    recorder = session.Session(str(folder), session.RecordOptions())
    job.run(9)
    recorder.finish()


def trace(job: Job, folder: Path) -> None:
    """Traces the job with torch.profiler. Its options and its step marks vary, as they do among users."""
    rng, path = Random(f"trace {job.plan.seed}"), folder / "trace.json"
    options = {"record_shapes": rng.random() < 0.8, "profile_memory": rng.random() < 0.6}
    # These faults are invisible in a trace that lacks shapes or memory.
    options["record_shapes"] |= bool({"float64", "tiny-batch"} & set(job.plan.faults))
    options["profile_memory"] |= "growing-cat" in job.plan.faults
    options["with_stack"] = job.plan.view != "gpu" and rng.random() < 0.08
    schedule = (lambda step: torch.profiler.ProfilerAction.RECORD) if rng.random() < 0.6 else None
    job.run(1)
    with torch.profiler.profile(schedule=schedule, **options) as profiler:
        job.run(rng.choice([3, 4, 6]), profiler.step)
    profiler.export_chrome_trace(str(path))
    if job.plan.view == "gpu":
        content = json.loads(path.read_text())
        simulate(content, rng)
        path.write_text(json.dumps(content))


def generate_run(task: tuple[Path, int]) -> bool:
    """Makes the run for a (folder, seed) in a process of its own, and returns whether that worked. The run is
    renamed to `folder` only once it is complete."""
    folder, seed = task
    plan = Plan.draw(seed)
    draft = folder.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    (draft / "run").mkdir(parents=True)
    multiprocessing.current_process().daemon = False  # A daemon cannot start DataLoader workers.
    try:
        job = Job(plan)
        with contextlib.closing(job.batches):
            if plan.view == "recording":
                record(job, draft / "run")
            else:
                trace(job, draft / "run")
    except Exception:
        print(f"{plan} failed:\n{traceback.format_exc()}", file=sys.stderr)
        return False
    for path in (draft / "run").glob("*.json"):
        path.write_bytes(gzip.compress(path.read_bytes(), 1))
    (draft / "plan.json").write_text(json.dumps(asdict(plan)))
    draft.rename(folder)
    return True


def warm_up() -> None:
    """Triggers torch's lazy imports and set-up once, so that every forked process inherits them."""
    for family in FAMILIES:
        Job(Plan(1, family, [], "trace"))
    with torch.profiler.profile():
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=2400)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    tasks = [(path, seed) for seed in range(args.runs) if not (path := args.folder / f"{seed:05}").exists()]
    warm_up()
    with multiprocessing.get_context("fork").Pool(args.jobs, maxtasksperchild=1) as pool:
        failures = 0
        for done, succeeded in enumerate(pool.imap_unordered(generate_run, tasks), 1):
            failures += not succeeded
            if done % 100 == 0 or done == len(tasks):
                print(f"{done} of {len(tasks)} runs, {failures} failed", flush=True)
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
