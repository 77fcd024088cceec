"""Runs the patcher's commands in this process, on the files of the working folder."""

import io
import json
import os
import re
import shlex
import sys
import textwrap
from pathlib import Path
from unittest import mock

from hotstep._fixes.main import main


def call(*arguments, request=None):
    """Returns the command's output."""
    scratch = Path("scratch").absolute()
    scratch.mkdir(exist_ok=True)
    (scratch / "root").write_text(os.getcwd())
    stdin = io.TextIOWrapper(io.BytesIO(json.dumps(request).encode()))
    stdout = io.TextIOWrapper(io.BytesIO())
    with mock.patch.multiple(sys, stdin=stdin, stdout=stdout):
        main(str(scratch), *map(str, arguments))
    return stdout.buffer.getvalue()


def _lists(output):
    """The lists of words in a reply, and then its last field if that is no list."""
    fields = [os.fsdecode(field) for field in output.split(b"\0")[:-1]]
    while fields and fields[0].isdigit():
        count = int(fields[0])
        yield fields[1 : count + 1]
        fields = fields[count + 1 :]
    yield from fields


def stage(patches, job="python train.py", folder="scratch/run"):
    """Returns the command and the environment."""
    return tuple(_lists(call("stage", patches, Path(folder).absolute(), *shlex.split(job))))


def describe(old, new):
    """Returns the arguments, the environment, the dropped switches and the diff."""
    return tuple(_lists(call("describe", old, new)))


def give(kind, text):
    """Returns the patch's bit and its title."""
    number, title, _ = call("give", kind, text).decode().split("\0")
    return 1 << int(number), title


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(text).lstrip("\n"))


def propose(name, job="python train.py", base=0, **fields):
    """Asks for a fix of the lines that end in `#1`. Returns (bit, title) pairs; a refusal has the bit 0."""
    lines = [
        {"file": str(path), "line": number, "source": ""}
        for path in sorted(Path().rglob("*.py"))
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if re.search("#1$", line) and path.parts[0] != "scratch"
    ]
    defaults = {
        "id": 0,
        "name": name,
        "current": 0,
        "wanted": 2,
        "threads": 0,
        "by_trainer": False,
        "loop": [],
    }
    request = [defaults | {"lines": lines} | fields]
    reply = call("propose", base, *shlex.split(job), request=request).decode().split("\0")
    return [
        (0 if n == "-1" else 1 << int(n), title) for n, title in zip(reply[1::5], reply[4::5], strict=True)
    ]
