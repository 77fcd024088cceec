"""Helpers that time commands, and check figures against their targets."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

HOTSTEP = os.environ.get("HOTSTEP_EXECUTABLE") or str(Path(sys.executable).with_name("hotstep"))
MB = 1e6
missed = []  # The names of the targets that were missed so far.


def check(what, value, at_least=float("-inf"), at_most=float("inf"), stretch=False):
    """Prints a figure beside its target. Missing a `stretch` target does not fail the run."""
    met = at_least <= value <= at_most
    target = f">= {at_least:g}" if at_least > 0 else f"<= {at_most:g}"
    verdict = "met" if met else "MISSED"
    print(f"  {what}: {value:.3g}  ({'stretch' if stretch else 'target'} {target}: {verdict})")
    if not met and not stretch:
        missed.append(what)


def timed(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def median_seconds(*commands, rounds=15):
    """Returns each command's median wall time. The commands alternate, so that drift affects all alike,
    and a first round that fills the page cache is not counted."""
    times = [
        [
            timed(lambda c=command: subprocess.run(c, stdout=subprocess.DEVNULL, check=True))
            for command in commands
        ]
        for _ in range(rounds + 1)
    ]
    return [statistics.median(column) for column in zip(*times[1:], strict=True)]


def peak_bytes(*command):
    """Returns the command's peak resident memory."""
    # A child inherits its parent's ru_maxrss, and this process is large. So a bare interpreter starts the
    # command, which only sets a floor of a few megabytes.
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
