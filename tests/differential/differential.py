"""Runs a job with and without hotstep, and compares its output, its status and its files.

differential.py FIRST COUNT [--cold]   generated scripts with those seeds; --cold imports torch afresh in each
differential.py -- COMMAND...          any job that prints the same twice, in a copy of the working folder
"""

import concurrent.futures
import contextlib
import difflib
import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1]))

import preloaded
from generate import generate
from support import EXECUTABLE

TIMEOUT_SECONDS = 300
# The time and the pid in the log lines of torch and of Kineto.
LOG_PREFIX = re.compile(r"^(\[?[IWE]\d{4} [\d:.]+( \d+)?|[A-Z]+:[\d-]+ [\d:]+ [\d:]+) ")
# Warnings in the report that mean that hotstep met something that it could not handle.
FAILURES = ("stopped early", "could not be", "this version of torch lacks")


class Outcome(NamedTuple):
    lines: list[str]  # The status, both streams, and each file's digest.
    status: int


def _digests(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.suffix != ".pyc")
    return [
        f"file {path.relative_to(folder)} {hashlib.sha256(path.read_bytes()).hexdigest()}" for path in files
    ]


def _run(launcher, command, scratch):
    """Both runs use one path, since tracebacks show it. A shell keeps the job's stderr apart from hotstep's."""
    work = scratch / "work"
    shutil.copytree(scratch / "source", work, symlinks=True)
    words = [*launcher, "sh", "-c", 'exec "$@" > ../stdout 2> ../stderr', "sh", *command]
    environment = os.environ | {"PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1"}
    options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "start_new_session": True}
    with subprocess.Popen(words, cwd=work, env=environment, **options) as job:
        try:
            status = job.wait(TIMEOUT_SECONDS)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
    status = status if status >= 0 else 128 - status
    texts = {name: (scratch / name).read_text(errors="replace") for name in ("stdout", "stderr")}
    streams = [
        f"{name} {LOG_PREFIX.sub('', line)}" for name, text in texts.items() for line in text.splitlines()
    ]
    outcome = Outcome([f"status {status}", *streams, *_digests(work)], status)
    shutil.rmtree(work)
    return outcome


class Comparison(NamedTuple):
    plain: Outcome
    differences: list[str]  # Empty if there are none, and the recording is whole.
    report: dict


def compare(source, command, steps=None):
    """Runs `command` in copies of the folder `source`. `steps` is how many hotstep must count."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "source").symlink_to(Path(source).resolve())
        plain = _run([], command, scratch)
        recorded = _run([EXECUTABLE, "run", "-o", scratch / "run", "--"], command, scratch)
        report = json.loads(
            subprocess.check_output([EXECUTABLE, "report", scratch / "run", "--format", "json"])
        )
    differences = list(
        difflib.unified_diff(plain.lines, recorded.lines, "plain", "hotstep", n=1, lineterm="")
    )
    differences += [each for each in report["warnings"] if any(words in each for words in FAILURES)]
    counts = [rank["steps"]["count"] for rank in report["ranks"] if rank["steps"]]
    if steps is not None and steps not in counts:
        differences.append(f"the script took {steps} steps, and hotstep counted {counts}")
    return Comparison(plain, differences, report)


def compare_script(source, python, steps=None):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(source)
        return compare(folder, [python, "train.py"], steps)


def check_generated(script, python):
    """The script's differences. One that fails before its end has tested too little, so that counts as well."""
    plain, differences, _ = compare_script(script.source, python, script.steps)
    if not any("'graph_break'" in line for line in plain.lines):
        return [
            f"the script fails without hotstep, with status {plain.status}",
            *[each for each in plain.lines if each.startswith("stderr")][-3:],
        ]
    return differences


def _check_seeds(seeds, python):
    failures = 0
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(lambda seed: check_generated(generate(seed), python), seeds)
        for seed, differences in zip(seeds, results, strict=True):
            if differences:
                failures += 1
                print(f"seed {seed}:", *sorted(generate(seed).features))
                print(*(f"    {line[:2000]}" for line in differences[:20]), sep="\n", flush=True)
    print(f"{failures} of {len(seeds)} scripts differ")
    return failures


def main(arguments):
    if arguments[:1] == ["--"]:
        plain, differences, report = compare(".", arguments[1:])
        print(*differences, sep="\n")
        counts = [rank["steps"] and rank["steps"]["count"] for rank in report["ranks"]]
        print(
            f"status {plain.status}, {len(plain.lines)} lines compared, {len(differences)} differ; steps {counts}"
        )
        return bool(differences)
    seeds = range(int(arguments[0]), int(arguments[0]) + int(arguments[1]))
    if "--cold" in arguments:
        return bool(_check_seeds(seeds, sys.executable))
    with tempfile.TemporaryDirectory() as folder, preloaded.serving(Path(folder)) as python:
        return bool(_check_seeds(seeds, str(python)))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
