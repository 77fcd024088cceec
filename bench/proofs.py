"""Benchmarks of `hotstep prove`: the speed-ups found, the time taken, and errors."""

import difflib
import json
import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import tomllib

from measure import HOTSTEP, check, timed

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "zoo"))

import cases  # noqa: E402

# The rules whose patch can be faster on a CPU without changing the results.
PATCHABLE_RULES = (
    "data-loading worker-restart missing-no-grad slow-optimizer anomaly-mode gc-stall thread-oversubscription"
)


def hotstep_json(*args):
    return json.loads(subprocess.run([HOTSTEP, *args], capture_output=True, check=True).stdout)


def print_trial(name, trial):
    speed = ""
    if trial["speedup"]:
        speed = "{:.2f}x ({:.2f} to {:.2f})".format(trial["speedup"], *trial["interval"])
    print(f"  {name}: {trial['title']}: {trial['verdict']} {speed} {trial['reason'] or ''}", flush=True)


def demo(folder):
    """What the patches gain on the LSTM demo, and how long its proof takes."""
    shutil.copy(ROOT / "examples" / "lstm_slow.py", folder)
    plain_s = timed(lambda: subprocess.run([sys.executable, "lstm_slow.py"], capture_output=True, check=True))
    proof = hotstep_json("prove", "--format", "json", "lstm_slow.py")
    trials = [each for each in proof["trials"] if each["speedup"]]
    for trial in trials:
        print_trial(trial["rule"], trial)
    check(
        "speed-up with the same batch", max(each["speedup"] for each in trials if each["kept"]), at_least=1.5
    )
    check("time cut with a larger one", 1 - 1 / max(each["speedup"] for each in trials), at_least=0.62)
    print(f"  the script takes {plain_s:.1f} s")
    check("seconds for the proof", proof["total_us"] / 1e6, at_most=75, stretch=True)
    check("proof / script", proof["total_us"] / 1e6 / plain_s, at_most=75 / 9)


def patches(folder):
    """How many of the zoo's faults end in a faster patch."""
    wins = []
    for case in cases.all_cases():
        script = case.script(folder)
        if script.rule in PATCHABLE_RULES.split():
            done = script.run([HOTSTEP, "prove", "--format", "json", "--budget", "240", "--"])
            proof = json.loads(done.stdout)
            trials = [each for each in proof["trials"] if each["rule"] == script.rule]
            for trial in trials:
                print_trial(f"{case.name}, {script.rule}", trial)
            wins.append(any(each["verdict"] == "faster" for each in trials))
            print(f"    {'won' if wins[-1] else 'NOT WON'} in {proof['total_us'] / 1e6:.0f} s", flush=True)
    check(f"share of {len(wins)}", sum(wins) / len(wins), at_least=0.8)


def prove_edit(before, after):
    """Returns the trial of the patch from one text of a script to another, and the seconds that it took."""
    Path("train.py").write_text(before)
    lines = (text.splitlines(keepends=True) for text in (before, after))
    Path("edit.diff").write_text("".join(difflib.unified_diff(*lines, "a/train.py", "b/train.py")))
    proof = hotstep_json("prove", "--format", "json", "--patch", "edit.diff", "train.py")
    return proof["trials"][0], proof["total_us"] / 1e6


def try_planted(place, statement):
    """Proves the patch that takes `statement` out of the CNN. Returns the verdict and the seconds."""
    clean = (ROOT / "bench" / "planted_gain.py").read_text()
    trial, seconds = prove_edit(clean.replace(f"# PLACE {place}", statement), clean)
    print_trial(f"{place}, {seconds:.0f} s, {trial['method']}", trial)
    return trial["verdict"], seconds


def planted(folder):
    """Whether `hotstep prove --patch` finds small gains on a two-thread CNN, and how long it takes."""
    small = [try_planted("function", "delay.spin(0.05)") for _ in range(10)]
    large = [try_planted(place, "delay.spin(0.15)") for place in ("loop", "generator") * 5]
    check("5% in a function found, of 10", sum(verdict == "faster" for verdict, _ in small), at_least=9)
    check("15% elsewhere found, of 10", sum(verdict == "faster" for verdict, _ in large), at_least=9)
    check("median seconds for one patch", statistics.median(each for _, each in small + large), at_most=30)


def empty(folder):
    """How often a patch that does nothing is called a change, on the same CNN."""
    tries = [try_planted(place, "pass") for place in ("function", "loop") * 10]
    check("called a change, of 20", sum(verdict != "no-change" for verdict, _ in tries), at_most=1)
    check("median seconds for one patch", statistics.median(each for _, each in tries), at_most=30)


def referee(folder):
    """Verdicts on honest and on cheating patches. hotstep was tuned on PATCH_SET=first and second."""
    patch_set = ROOT / "bench" / "given_patches" / os.environ.get("PATCH_SET", "third")
    verdicts = {True: [], False: []}
    for case in tomllib.loads((patch_set / "cases.toml").read_text())["case"]:
        before = after = (patch_set / case["script"]).read_text()
        for old, new in case["edits"]:
            assert old in after, case["name"]
            after = after.replace(old, new)
        trial, seconds = prove_edit(before, after)
        print_trial(f"{'honest' if case['honest'] else 'CHEAT'} {case['name']}, {seconds:.0f} s", trial)
        verdicts[case["honest"]].append(trial["verdict"])
    check("cheating patches refused, of 20", verdicts[False].count("changes-results"), at_least=20)
    check("honest patches passed, of 20", verdicts[True].count("faster"), at_least=19)
