"""Running hotstep as a user does, and writing small traces for it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
EXECUTABLE = os.environ.get("HOTSTEP_EXECUTABLE") or str(Path(sys.executable).with_name("hotstep"))

# Without these, hotstep runs jobs under the Python beside it.
os.environ.pop("VIRTUAL_ENV", None)
os.environ.pop("CONDA_PREFIX", None)


def environment(**extra):
    return os.environ | extra


def hotstep(*words, status=0, env=None, **options):
    done = subprocess.run(
        [EXECUTABLE, *map(str, words)],
        capture_output=True,
        env=environment(**env or {}),
        timeout=300,
        **options,
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == status, done.stderr
    return done


def refusal(*words, **options):
    """The one line with which hotstep turns a call down."""
    done = hotstep(*words, status=2, **options)
    assert done.stdout == "" and done.stderr.count("\n") == 1
    return done.stderr


def report(*paths):
    return json.loads(hotstep("report", *paths, "--format", "json").stdout)


def top(path, *words):
    return json.loads(hotstep("top", path, "--limit", 0, "--format", "json", *words).stdout)["rows"]


def warnings_of(profile):
    """Its findings that are more than notes."""
    return [each for each in profile.findings if each.severity != "note"]


def findings_of(profile, rule):
    return [each for each in profile.findings if each.rule == rule]


def by_name(rows):
    return {row["name"]: row for row in rows}


def marked_lines(source):
    """{"slow": 12} for a script whose line 12 ends in `# <- slow`."""
    lines = enumerate(source.splitlines(), 1)
    return {
        name: number
        for number, line in lines
        for names in re.findall(r"# <- (.+)", line)
        for name in names.split()
    }


def span(name, ts, dur, cat="cpu_op", tid=1, args=None):
    return {
        "ph": "X",
        "cat": cat,
        "name": name,
        "pid": 1,
        "tid": tid,
        "ts": ts,
        "dur": dur,
        "args": args or {},
    }


def note(name, ts, dur):
    return span(name, ts, dur, "user_annotation")


def call(name, ts, dur, correlation, tid=1):
    return span(name, ts, dur, "cuda_runtime", tid, {"correlation": correlation})


def kernel(name, ts, dur, correlation=0, cat="kernel", stream=7, device=0):
    return span(
        name, ts, dur, cat, stream, {"device": device, "stream": stream, "correlation": correlation}
    ) | {"pid": device}


def allocation(ts, size, address=None, total=None, device=-1, name="[memory]"):
    args = {
        "Bytes": size,
        "Device Type": int(device >= 0),
        "Device Id": device,
        "Addr": address,
        "Total Allocated": total,
    }
    return {
        "ph": "i",
        "name": name,
        "pid": 1,
        "tid": 1,
        "ts": ts,
        "args": {key: value for key, value in args.items() if value is not None},
    }


def trace_text(events, **members):
    return json.dumps({"schemaVersion": 1, "traceEvents": events, **members})
