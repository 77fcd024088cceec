"""The benchmark of `hotstep diff`: how often it calls noise a change, and how often it finds a real one."""

import itertools
import json
import subprocess
import time
from pathlib import Path

from measure import HOTSTEP, check

SCRIPT = Path(__file__).resolve().with_name("planted_slowdown.py")
KINDS, PLACES = ("mlp", "cnn", "transformer"), ("fetch", "forward", "other")
SECONDS_PER_KIND = 100


def record(run, *args):
    subprocess.run([HOTSTEP, "run", "-o", run, SCRIPT, *args], capture_output=True, check=True)
    return run


def record_rounds(kind):
    """Returns the first, second and planted run of each round. It records three rounds, and then more
    while another fits in the time. The planted place changes after every three."""
    rounds, start = [], time.monotonic()
    for number in itertools.count():
        if number >= 3 and (time.monotonic() - start) * (number + 1) / number > SECONDS_PER_KIND:
            return rounds
        place, name = PLACES[(KINDS.index(kind) + number // 3) % len(PLACES)], f"{kind}{number}"
        rounds.append((record(f"{name}a", kind), record(f"{name}b", kind), record(f"{name}p", kind, place)))


def diff(before, after):
    command = [HOTSTEP, "diff", "--format", "json", *before, "--", *after]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def is_caught(answer):
    return answer["verdict"] == "slower" and "# planted" in answer["lines"][0]["source"]


def drift(folder):
    """hotstep diff on one run a side and on three, with and without a planted slowdown of 20%."""
    recorded = {kind: record_rounds(kind) for kind in KINDS}
    for count in (1, 3):
        print(f"  {count} a side:")
        alarms, caught = [], []
        for kind, rounds in recorded.items():
            # Each stretch of `count` rounds is one comparison, so those of three share runs.
            sides = [tuple(zip(*rounds[i : i + count], strict=True)) for i in range(len(rounds) - count + 1)]
            same = [diff(first, second) for first, second, _ in sides]
            alarms += [each["verdict"] != "no-change" for each in same]
            caught += [is_caught(diff(second, planted)) for _, second, planted in sides]
            times = [each["after"]["step_us"] / each["before"]["step_us"] for each in same]
            print(f"    {kind}: the same script took {min(times):.2f} to {max(times):.2f} times as long")
        check(f"  share of {len(alarms)} called a change", sum(alarms) / len(alarms), at_most=0.1)
        check(f"  share of {len(caught)} caught at their line", sum(caught) / len(caught), at_least=0.8)
