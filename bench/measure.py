"""Timing commands, and holding figures against their targets."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

HOTSTEP = str(Path(sys.executable).with_name("hotstep"))
MB = 1e6
missed = []


def check(what, ratio, at_least=float("-inf"), at_most=float("inf"), stretch=False):
    met = at_least <= ratio <= at_most
    target = f">= {at_least:g}" if at_least > 0 else f"<= {at_most:g}"
    verdict = "met" if met else "MISSED"
    print(f"  {what}: {ratio:.3g}  ({'stretch' if stretch else 'target'} {target}: {verdict})")
    if not met and not stretch:
        missed.append(what)


def timed(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def seconds(*commands, rounds=15):
    """The median time of each whole command, taken in turns, after a round that fills the page cache."""
    times = [
        [
            timed(lambda c=command: subprocess.run(c, stdout=subprocess.DEVNULL, check=True))
            for command in commands
        ]
        for _ in range(rounds + 1)
    ]
    return [statistics.median(column) for column in zip(*times[1:], strict=True)]


def peak_bytes(*command):
    # A child starts with its parent's peak, so a bare interpreter stands between; it only adds a floor.
    report = (
        "import os, sys; child = os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]); "
        "print(os.wait4(child, 0)[2].ru_maxrss, file=sys.stderr)"
    )
    done = subprocess.run(
        [sys.executable, "-S", "-c", report, *command],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        check=True,
    )
    return int(done.stderr.split()[-1]) * 1024
