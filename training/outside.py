"""Refits the last layer to jobs that the generator did not make, and counts its questions on others.

    outside.py fit FOLDER      after train.py and `make`; `make` then builds the new weights in
    outside.py count FOLDER

FOLDER keeps the zoo's runs. The fit has the zoo's first half and lessons/. The count has its second half, and
any further run folders or traces of healthy jobs that follow.
"""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "zoo"))

from cases import HOTSTEP, all_cases
from network import CLASSES, POOLED, RULES
from train import WEIGHTS

LESSONS = Path(__file__).with_name("lessons")
VERY_LIKELY = 0.9  # As in diagnose/classifier_findings.c.
FILE_HEADER_BYTES, LAYER_HEADER_BYTES, NAME_BYTES = 16, 12, 32
ROW_BYTES = NAME_BYTES + 4 * (POOLED + len(CLASSES) + 1)


def zoo_runs(work: Path, half: str) -> Iterator[tuple[Path, str]]:
    """Yields each run of that half with its label, recording it if need be."""
    for case in all_cases([half]):
        for fixed in [False, True] if case.is_faulty else [False]:
            script = case.script(work, fixed)
            script.findings()
            yield script.folder / "run", script.rule if script.rule and not fixed else "healthy"


def as_bare_trace(run: Path) -> list[Path]:
    return sorted(run.glob("*.json"), key=lambda each: each.stat().st_size)[-1:]


def fit(work: Path) -> None:
    with tempfile.TemporaryDirectory() as project:
        store = Path(shutil.copytree(LESSONS, Path(project, ".hotstep")))
        for run, label in zoo_runs(work.resolve(), "first"):
            # A fault may lie outside the one window that stands for a bare trace.
            for path in [run, *as_bare_trace(run) * (label == "healthy")] * (label in CLASSES):
                subprocess.run([HOTSTEP, "learn", path, "--is", label], cwd=project, capture_output=True)
        print(f"Fitted to {len(list(store.glob('*.lesson')))} lessons.")
        start = FILE_HEADER_BYTES + LAYER_HEADER_BYTES
        rows = (store / "last-layer.bin").read_bytes()[start : start + len(CLASSES) * ROW_BYTES]
    weights = bytearray(WEIGHTS.read_bytes())
    start = weights.index(rows[:NAME_BYTES])
    weights[start : start + len(rows)] = rows
    weights[FILE_HEADER_BYTES - 4 : FILE_HEADER_BYTES] = zlib.crc32(weights[FILE_HEADER_BYTES:]).to_bytes(
        4, "little"
    )
    WEIGHTS.write_bytes(weights)


def count(work: Path, healthy: list[Path]) -> None:
    """A question is a class that the model finds very likely, and whose rule has no finding."""
    asked: Counter[str] = Counter()
    right: Counter[str] = Counter()
    runs = [*zoo_runs(work, "second"), *((path, "healthy") for path in healthy)]
    labelled = [(path, label) for run, label in runs for path in [run, *as_bare_trace(run)]]
    for path, label in labelled:
        report = json.loads(subprocess.check_output([HOTSTEP, "report", "--format", "json", path]))
        measured = {each["rule"] for each in report["findings"] if each["confidence"] != "suspected"}
        for each in report["model"]:
            if each["rule"] in set(RULES) - measured and each["probability"] >= VERY_LIKELY:
                asked[each["rule"]] += 1
                right[each["rule"]] += each["rule"] == label
    print(f"On {len(labelled)} runs and traces:\n\n| Class | Questions | Right |\n|---|---|---|")
    for rule in sorted(asked):
        print(f"| `{rule}` | {asked[rule]} | {right[rule]} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["fit", "count"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("healthy", type=Path, nargs="*")
    args = parser.parse_args()
    if args.action == "fit":
        fit(args.folder)
    else:
        count(args.folder, args.healthy)


if __name__ == "__main__":
    main()
