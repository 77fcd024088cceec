"""Benchmarks of the cost table: its accuracy, what its samples cost, and a day's run."""

import itertools
import json
import statistics
import struct
import subprocess
from pathlib import Path

from measure import HOTSTEP, MB, check, median_seconds
from recorder import size_of, stepper

TIMED_LINES = Path(__file__).with_name("timed_lines.py")
RECORD_BYTES, STACK_SAMPLES = 32, 24  # See log/format.h.


def run_timed_lines(run, *options):
    done = subprocess.run([HOTSTEP, "run", "-o", run, *options, TIMED_LINES], capture_output=True, check=True)
    report = json.loads(subprocess.check_output([HOTSTEP, "report", run, "--format", "json"]))
    return json.loads(done.stdout), report["ranks"][0]


def lines(folder):
    """Each line that takes 5% of a run, beside the script's own clock; and the cost of what is always on."""
    worst = []
    for number in range(3):
        own, rank = run_timed_lines(f"run{number}")
        measured = {str(each["line"]): each["us"] / 1e6 for each in rank["hotspots"]}
        large = {line: s for line, s in own["lines"].items() if s >= 0.05 * rank["run"]["total_us"] / 1e6}
        errors = {line: measured.get(line, 0) / seconds - 1 for line, seconds in large.items()}
        print("  ", *(f"line {line}: {error:+.1%}" for line, error in errors.items()), sep="  ")
        worst.append(max(map(abs, errors.values())))
    check("the worst line's error, in the median run", statistics.median(worst), at_most=0.1)
    own, rank = run_timed_lines("plain", "--no-window")
    sampler, recorder = (
        us / rank["run"]["total_us"] for us in (own["sampler_seconds"] * 1e6, rank["run"]["hotstep_us"])
    )
    check("the recorder's time / the run", recorder, at_most=0.01)
    check("the sampler's time on another core / the run", sampler, at_most=0.01)
    check("both together", sampler + recorder, at_most=0.01, stretch=True)


def samples_in(seconds):
    """By the schedule of sample/sampler.c, if a sample cost nothing."""
    age, count = 0.0, 0
    while age < seconds:
        age, count = age + min(0.05, max(0.001, age / 4000)), count + 1
    return count


def resample(log, count):
    """Rewrites a log of stack samples to hold `count`, of the same stacks and over the same time."""
    data, kept, times, words, at = log.read_bytes(), [], [], [], RECORD_BYTES
    while at < len(data):
        kind, word, first = struct.unpack_from("<B3xIq", data, at)
        size = RECORD_BYTES * (
            1 + (kind == 1) * -(-(first & 0xFFFFFFFF) // RECORD_BYTES)
        )  # A text's bytes follow it.
        if kind == STACK_SAMPLES:
            times.append(first)
            words.append(word)
        else:
            kept.append(data[at : at + size])
        at += size
    gap, word = (times[-1] - times[0]) // count, itertools.cycle(words)
    added = (
        struct.pack("<BB2xIq4I", STACK_SAMPLES, 3, next(word), start, gap, next(word), 2 * gap, next(word))
        for start in range(times[0], times[-1] - 3 * gap, 3 * gap)
    )
    log.write_bytes(b"".join([data[:RECORD_BYTES], *kept, *added]))


def day(folder):
    """A simulated day of ten steps a second: that many real steps, with a day's number of stack samples."""
    with stepper("hotstep", 1) as (take, _):
        for _ in range(86):
            take(10_000)
        take(4_000)
    (run,) = Path("hotstep-runs").iterdir()
    resample(next(run.glob("*.hsstacks")), samples_in(86_400))
    report = json.loads(subprocess.check_output([HOTSTEP, "report", run, "--format", "json"]))
    check("warnings in the report", len(report["warnings"]), at_most=0)
    check("MB in the run folder", size_of(run) / MB, at_most=200)
    check("seconds for the report", median_seconds([HOTSTEP, "report", run], rounds=5)[0], at_most=2)
