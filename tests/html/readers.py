"""Each gives {stack: value} of a trace or a run, by way of one format. Times are microseconds."""

import json
import re
import shutil
import subprocess
from collections import Counter
from xml.etree import ElementTree

import pytest

from support import hotstep

SVG = "{http://www.w3.org/2000/svg}"


def folded(path, *words):
    lines = hotstep("export", path, "--to", "folded", *words).stdout.split("\n")[:-1]
    return {tuple(stack.split(";")): int(value) for stack, value in (line.rsplit(" ", 1) for line in lines)}


def speedscope(path, *words):
    file = json.loads(hotstep("export", path, "--to", "speedscope", *words).stdout)
    (profile,), frames = file["profiles"], file["shared"]["frames"]
    assert profile["endValue"] == sum(profile["weights"])
    unit = {"nanoseconds": 1000, "bytes": 1}[profile["unit"]]
    pairs = zip(profile["samples"], profile["weights"], strict=True)
    return {tuple(frames[index]["name"] for index in stack): weight / unit for stack, weight in pairs}


def go_pprof(path, *options, words=()):
    if not shutil.which("go"):
        pytest.skip("pprof is not tested, for lack of `go tool pprof`; Debian's package is golang-go")
    hotstep("export", path, "--to", "pprof", *words, "-o", file := path.parent / "profile.pb.gz")
    done = subprocess.run(["go", "tool", "pprof", *options, file], capture_output=True, text=True, check=True)
    assert done.stderr == ""
    return done.stdout


def pprof(path, *words):
    stacks = Counter()
    for block in go_pprof(path, "-traces", "-unit=ns", words=words).split("-----------+" + "-" * 55 + "\n")[
        1:-1
    ]:
        value, frames = re.search(r"^ *(\d+)\w*   (.*)", block, re.MULTILINE | re.DOTALL).groups()
        stacks[tuple(frame.strip() for frame in reversed(frames.splitlines()))] += int(value) / 1000
    return +stacks


def svg(path, *words):
    """By the geometry alone, as shares of the whole."""
    boxes = []
    for group in ElementTree.fromstring(hotstep("export", path, "--to", "svg", *words).stdout).iter(
        SVG + "g"
    ):
        box = [float(group.find(SVG + "rect").get(key)) for key in ("y", "x", "width")]
        boxes.append((*box, group.find(SVG + "title").text.rpartition(" (")[0]))
    (_, _, whole, _), *boxes = sorted(boxes)
    stacks, rows = Counter(), sorted({y for y, *_ in boxes})
    for y, x, width, _ in boxes:
        stack = tuple(
            name for top, left, wide, name in boxes if top <= y and left < x + width / 2 < left + wide
        )
        assert len(stack) == rows.index(y) + 1
        stacks[stack] += width / whole
        stacks[stack[:-1]] -= width / whole
    return {stack: share for stack, share in stacks.items() if share > 1e-3}


def slices(path):
    """A Chrome trace's, each with its stack. Perfetto drops any that crosses another, so none may."""
    events = json.loads(hotstep("export", path, "--to", "chrome").stdout)["traceEvents"]
    names = {each["tid"]: each["args"]["name"] for each in events if each["name"] == "thread_name"}
    open_on = {tid: [] for tid in names}
    for each in (each for each in events if each["ph"] == "X"):
        around, start = open_on[each["tid"]], round(each["ts"] * 1000)
        each |= {"track": names[each["tid"]], "end": start + round(each["dur"] * 1000)}
        around[:] = [outer for outer in around if outer["end"] > start]
        assert start >= 0 and all(each["end"] <= outer["end"] for outer in around)
        around.append(each)
        yield each | {"stack": tuple(outer["name"] for outer in around)}


def chrome(path):
    stacks = Counter()
    for each in slices(path):
        if each["track"] == "Your code":
            stacks[each["stack"]] += each["dur"]
            stacks[each["stack"][:-1]] -= each["dur"]
    return +stacks
