"""Runs the zoo, and prints how often hotstep's advice is right. docs/accuracy.md gives the method."""

import argparse
import contextlib
import json
import math
import os
import statistics
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from cases import GPU, HALVES, all_cases

# The rules whose fix can be timed.
SPEED_RULES = {
    "data-loading", "worker-restart", "tensor-from-list", "missing-no-grad", "python-loop", "tiny-batch",
    "scalar-sync", "growing-cat", "slow-optimizer", "float64", "anomaly-mode", "unfused-attention",
    "recompiles", "checkpoint-stall", "gc-stall", "thread-oversubscription", "throttled", "step-drift",
    "straggler", "exposed-communication", "unpinned-memory", "repeated-transfer", "conv-config",
    "tensor-cores-unused", "launch-bound",
}  # fmt: skip
FAIR_FACTOR = 1.5  # An estimated speed-up counts as right within this factor of the measured one.


@dataclass
class Verdict:
    """How hotstep did on one case."""

    name: str
    rule: str | None = None  # The labelled fault; None for a healthy script.
    is_found: bool = False  # It is a warning or an error among the first three findings.
    is_placed: bool = False  # And that finding points at a labelled line.
    place: str = ""
    others: list = field(default_factory=list)  # The other rules that warned of the faulty script.
    alarms: list = field(default_factory=list)  # The rules that warned of the healthy script, or the twin.
    estimated: float = 1  # The speed-up that the finding promises.
    measured: float | None = None  # The twin's real speed-up.

    @property
    def error(self):
        """The factor, 1 or more, by which the estimate is off."""
        return math.exp(abs(math.log(self.estimated / self.measured)))

    def __str__(self):
        words = [f"{self.name:38} {self.rule or 'healthy':24}"]
        if self.is_placed:
            words.append("found")
        elif self.is_found:
            words.append(f"WRONG LINE {self.place}")
        elif self.rule:
            words.append("MISSED")
        if self.measured:
            words.append(
                f"{self.estimated:.2f}x for {self.measured:.2f}x" + " OFF" * (self.error > FAIR_FACTOR)
            )
        words += [f"also {rule}" for rule in self.others] + [f"FALSE ALARM {rule}" for rule in self.alarms]
        return " ".join(words).rstrip()


def warned_of(findings):
    return [each["rule"] for each in findings if each["severity"] != "note"]


def speedup(faulty, fixed, repeats):
    """Returns the median ratio of `repeats` pairs of runs, reusing any saved earlier. The two scripts
    alternate, so that a busy machine slows both."""
    saved = faulty.folder / "speedups.json"
    ratios = json.loads(saved.read_text()) if saved.exists() else []
    ratios += [faulty.seconds() / fixed.seconds() for _ in range(repeats - len(ratios))]
    saved.write_text(json.dumps(ratios))
    return statistics.median(ratios)


def judge(case, work, repeats=0):
    """Runs a case and its twin under `work`, and returns a Verdict. With `repeats`, also times the fix."""
    script = case.script(work)
    findings = script.findings()
    if not case.is_faulty:
        return Verdict(case.name, alarms=warned_of(findings))
    twin = case.script(work, fixed=True)
    verdict = Verdict(case.name, script.rule, alarms=warned_of(twin.findings()))
    verdict.others = [rule for rule in warned_of(findings) if rule != script.rule]
    if hit := next((each for each in findings[:3] if warned_of([each]) == [script.rule]), None):
        verdict.is_found = True
        verdict.is_placed = (hit["file"], hit["line"]) in script.lines
        verdict.place = f"{hit['file']}:{hit['line']}"
        verdict.estimated = 1 / (1 - (hit["saving"] or 0))
    if repeats and script.rule in SPEED_RULES:
        verdict.measured = speedup(script, twin, repeats)
    return verdict


def ratio(flags):
    return f"{sum(flags)} of {len(flags)} ({sum(flags) / len(flags):.0%})" if flags else "-"


def figures(verdicts):
    faulty, timed = [each for each in verdicts if each.rule], [each for each in verdicts if each.measured]
    return {
        "Fault among the first three findings": ratio([each.is_found for each in faulty]),
        "And at the right line": ratio([each.is_placed for each in faulty]),
        "Healthy scripts and twins with a warning": ratio([bool(each.alarms) for each in verdicts]),
        "Faulty scripts with another warning too": ratio([bool(each.others) for each in faulty]),
        f"Speed-up estimated within {FAIR_FACTOR}x": ratio(
            [each.is_found and each.error <= FAIR_FACTOR for each in timed]
        ),
        "Median error of that estimate": f"{statistics.median(each.error for each in timed):.2f}x"
        if timed
        else "-",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="parts of names, such as first/ or lstm")
    parser.add_argument("--repeats", type=int, default=3, help="timed pairs of runs for each speed fault")
    parser.add_argument(
        "--keep", type=Path, help="a folder in which to keep the runs, and find those made before"
    )
    parser.add_argument("--gpu", action="store_true", help="run the GPU's scripts instead")
    args = parser.parse_args()
    verdicts = []
    with contextlib.nullcontext(args.keep) if args.keep else tempfile.TemporaryDirectory() as work:
        for case in all_cases([GPU] if args.gpu else HALVES):
            if any(part in case.name for part in args.only or [""]):
                try:
                    verdicts.append(judge(case, work, args.repeats))
                    print(verdicts[-1], flush=True)
                except PermissionError as error:
                    print(f"{case.name:38} skipped: it needs a control group ({error})")
    columns = {
        f"{half.title()} half": figures([each for each in verdicts if each.name.startswith(half)])
        for half in (() if args.gpu else HALVES)
    }
    columns[f"On a {os.environ['HOTSTEP_GPU']} GPU" if args.gpu else "All"] = figures(verdicts)
    print(f"\n| | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for measure in figures(verdicts):
        print(f"| {measure} | {' | '.join(column[measure] for column in columns.values())} |")


if __name__ == "__main__":
    main()
