"""Benchmarks of `hotstep prove`: the speed-ups found, the time taken, and errors."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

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
    print(f"  {name}: {trial['title']}: {trial['verdict']} {speed}{trial['reason'] or ''}", flush=True)


def demo(folder):
    """What the patches gain on the LSTM demo."""
    shutil.copy(ROOT / "examples" / "lstm_slow.py", folder)
    trials = [
        each
        for each in hotstep_json("prove", "--format", "json", "lstm_slow.py")["trials"]
        if each["speedup"]
    ]
    for trial in trials:
        print_trial(trial["rule"], trial)
    check(
        "speed-up with the same batch", max(each["speedup"] for each in trials if each["kept"]), at_least=1.5
    )
    check("time cut with a larger one", 1 - 1 / max(each["speedup"] for each in trials), at_least=0.62)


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


def patience(folder):
    """How long `hotstep prove` takes on a short script with one finding."""
    source = (ROOT / "bench" / "planted_slowdown.py").read_text()
    Path("train.py").write_text(
        source.replace("model, delay =", "torch.autograd.set_detect_anomaly(True)\nmodel, delay =")
    )
    plain = timed(lambda: subprocess.run([sys.executable, "train.py", "cnn"], check=True))
    proof = hotstep_json("prove", "--format", "json", "train.py", "cnn")
    for trial in proof["trials"]:
        print_trial(trial["rule"], trial)
    print(f"  the script takes {plain:.1f} s, and its proof {proof['total_us'] / 1e6:.0f} s")
    check("proof / script", proof["total_us"] / 1e6 / plain, at_most=120 / 5)
