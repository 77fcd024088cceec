"""Formats, sorting, gates, standard input, and text that must stay text."""

import contextlib
import csv
import fcntl
import gzip
import io
import json
import os
import pty
import struct
import subprocess
import termios
import time

import pytest

from support import EXECUTABLE, FIXTURES, environment, hotstep, report, span, top

TRACE = FIXTURES / "traces" / "gpu.json"


def drained(end):
    screen = b""
    with open(end, "rb", buffering=0) as stream, contextlib.suppress(OSError):  # A terminal ends in an error.
        while piece := stream.read(1 << 16):
            screen += piece
    return screen.decode()


def on_terminal(*words, columns=80, **env):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    with subprocess.Popen(
        [EXECUTABLE, *words], stdout=theirs, env=environment(**{"TERM": "xterm", "NO_COLOR": ""} | env)
    ):
        os.close(theirs)
        return drained(ours)


@pytest.mark.parametrize("name", ["gpu.json.report", "gpu.json.top"])
def test_text(name):
    """HOTSTEP_UPDATE=1 rewrites the expected text."""
    trace, command = name.rsplit(".", 1)
    got = hotstep(command, FIXTURES / "traces" / trace).stdout
    if os.environ.get("HOTSTEP_UPDATE"):
        (FIXTURES / "expected" / f"{name}.txt").write_text(got)
    assert got == (FIXTURES / "expected" / f"{name}.txt").read_text()


@pytest.mark.parametrize("by", ["op", "shape", "kernel", "module", "function", "line"])
def test_every_numeric_key_sorts(by):
    path = TRACE if by == "kernel" else FIXTURES / "run-v1"
    rows = top(path, "--by", by)
    assert len(rows) > 1
    for key in [key for key, value in rows[0].items() if isinstance(value, int | float)]:
        values = [row[key] or 0 for row in top(path, "--by", by, "--sort", key)]
        assert values == sorted(values, reverse=True)
    assert top(path, "--by", by, "--limit", 1) == rows[:1]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input(pack):
    piped = hotstep("top", "-", "--format", "json", "--limit", 0, input=pack(TRACE.read_bytes()))
    assert json.loads(piped.stdout)["rows"] == top(TRACE)


def test_the_gate_and_the_output_file(tmp_path):
    assert (
        hotstep(
            "report", TRACE, "--fail-on", "warning", "--format=json", "-o", tmp_path / "r", status=1
        ).stdout
        == ""
    )
    assert json.loads((tmp_path / "r").read_text()) == report(TRACE)
    hotstep("report", TRACE, "--fail-on", "error")


def test_csv_has_the_same_numbers_and_no_formulas(write_trace):
    names = ["=cmd|' /C calc'!A0", "+1", "-1", "@SUM(A1)", "\t=1", " =1", 'a,"b"\nc']
    path = write_trace([span(name, 10 * i, 1.5) for i, name in enumerate(names, 1)])
    rows = list(csv.DictReader(io.StringIO(hotstep("top", path, "--format", "csv").stdout)))
    assert {row["name"] for row in rows} == {"'" + name.replace("\t", "\\x09") for name in names[:-1]} | {
        'a,"b"\\x0ac'
    }
    assert {(row["cpu_us"], row["flops"]) for row in rows} == {("1.5", "")}


@pytest.mark.parametrize(
    "words", [["top"], ["top", "--format", "csv"], ["top", "--format", "json"], ["report"]]
)
def test_escapes_in_names_do_not_reach_the_terminal(write_trace, words):
    out = hotstep(*words, write_trace([span("\x1b]0;owned\x07\x1b[2J\x9b31m\x7f\r", 1, 1)])).stdout
    assert "owned" in out and not set(out) & set("\x1b\x07\x9b\x7f\r")


@pytest.mark.parametrize("by", ["op", "shape", "kernel", "module", "function", "line"])
@pytest.mark.parametrize("columns", [40, 80])
def test_a_table_fits_a_narrow_terminal(by, columns):
    path = TRACE if by in ("op", "kernel") else FIXTURES / "run-v1"
    lines = on_terminal("top", path, "--by", by, "--limit", "0", columns=columns, NO_COLOR="1").splitlines()
    assert max(map(len, lines)) <= columns and lines[0].startswith("share") and "name" in lines[0]


def test_a_narrow_table_keeps_what_it_is_sorted_by():
    out = on_terminal("top", TRACE, "--sort", "device_us", columns=30, NO_COLOR="1")
    assert out.split()[:2] == ["device", "name"] and "a wider terminal" in out


def test_colour_is_for_terminals_only():
    assert "\x1b[" in on_terminal("report", TRACE)
    assert "\x1b[" not in on_terminal("report", TRACE, NO_COLOR="1")
    assert "\x1b[" not in hotstep("report", TRACE).stdout


@pytest.mark.parametrize("terminal", [True, False])
def test_a_long_read_shows_progress_on_a_terminal_only(terminal):
    ours, theirs = pty.openpty() if terminal else os.pipe()
    with subprocess.Popen(
        [EXECUTABLE, "top", "-"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=theirs
    ) as reader:
        reader.stdin.write(b" " * (1 << 20))  # More than a pipe holds, so the read has begun.
        time.sleep(0.4)
        reader.stdin.write(TRACE.read_bytes())
    os.close(theirs)
    assert ("reading 1.0" in drained(ours)) == terminal and reader.returncode == 0


def test_the_first_format_of_run_folder_still_opens():
    answer = report(FIXTURES / "run-v1")
    (rank,) = answer["ranks"]
    assert (rank["steps"]["count"], rank["evaluation"]["count"], answer["warnings"]) == (8, 2, [])
    assert {(finding["rule"], finding["file"], finding["source"]) for finding in answer["findings"]} >= {
        ("data-loading", "train.py", "loader = DataLoader(Slow(), batch_size=1)"),
        ("missing-no-grad", "train.py", "model(x)"),
    }
    assert {row["name"] for row in top(FIXTURES / "run-v1", "--by", "module")} == {"Sequential", "0"}


def test_a_stored_run_with_every_type_of_record_opens_whole():
    """Its GPU was a fake. The next test has the records of CUDA graphs."""
    answer = report(FIXTURES / "run-v1-full")
    (rank,), (node,) = answer["ranks"], answer["nodes"]
    assert (answer["job"]["signal"], node["host"], node["gpus"][0]["load"]) == (15, "node", 0.87)
    (warning,) = answer["warnings"]
    assert "gave no kernels" in warning  # It has CUDA events, and a window with the host's operators alone.
    assert (
        rank["steps"]["count"],
        rank["clock"],
        rank["stall"]["line"],
        rank["allocator"]["peak_reserved_bytes"],
    ) == (16, "gpu", 17, 4000)
    assert rank["run"]["checkpoints_us"] > 0 and rank["health"]["nonfinite"]["step"] == 14
    assert (rank["models"][0]["parameters"], rank["optimizers"][0]["groups"][0]["momentum"]) == (5, 0.9)
    assert answer["findings"][1]["related"][0]["source"] == "time.sleep(0.03)"


def test_a_stored_run_that_replays_a_cuda_graph_opens_whole():
    """On the simulated GPU: two plain steps and 21 replays, of 5.827 ms each by torch's own events."""
    answer = report(FIXTURES / "run-v1-graph")
    (rank,) = answer["ranks"]
    assert rank["steps"]["count"] == 23
    assert rank["steps"]["graph_replay_us"] == pytest.approx(5827, rel=0.01)
    # The neighbour's card, which was full and hot, is not held against the job.
    assert [finding["rule"] for finding in answer["findings"]] == ["tensor-cores-unused"]
