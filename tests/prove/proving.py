"""Runs `hotstep prove`, and looks at what it leaves behind."""

import difflib
import json
import os
from pathlib import Path

import psutil

from support import hotstep


def prove(*words, **options):
    done = hotstep("prove", "--ignore", "tiny-batch", "--format", "json", *words, **options)
    return json.loads(done.stdout)


def write_diff(*edits, script="train.py", name="edit.diff"):
    """Writes the diff that makes these replacements, given as old, new, old, new. Returns its name."""
    before = after = Path(script).read_text()
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert after.count(old) == 1, old
        after = after.replace(old, new)
    lines = (text.splitlines(keepends=True) for text in (before, after))
    Path(name).write_text("".join(difflib.unified_diff(*lines, f"a/{script}", f"b/{script}")))
    return name


def trial_of(*edits, options=(), job=("train.py",)):
    (trial,) = prove(*options, "--patch", write_diff(*edits), *job)["trials"]
    return trial


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def job_processes():
    """The other processes that are running in the test's folder."""
    return [
        each
        for each in psutil.process_iter(["cwd"])
        if each.info["cwd"] == os.getcwd() and each.pid != os.getpid()
    ]
