"""The line tracer: through the trace hook before Python 3.12, and through sys.monitoring from then on."""

import collections
import runpy
import subprocess
import sys

import pytest

from jobs import TRAINING, training
from support import by_name, hotstep, marked_lines, top

pytestmark = pytest.mark.usefixtures("inside")
HAS_MONITORING = sys.version_info >= (3, 12)
CONTROL_FLOW = """
def numbers():
    for number in range(4):
        try:
            yield number
        except KeyError:
            yield -1  # <- thrown
def fail(depth):
    if depth:
        fail(depth - 1)
    raise ValueError  # <- raised
def work():
    total = 0
    for number in numbers():
        total += number  # <- summed
    generator = numbers()
    next(generator)
    generator.throw(KeyError)
    try:
        fail(2)
    except ValueError:
        total += 1  # <- caught
    while total: total -= 1  # <- one-line-loop
    return sorted(range(3), key=negate)
def negate(number):
    return -number  # <- called-back
for _ in range(6):
    work()
    step()
"""


def python_line_counts(path):
    """How often each line runs in all, by Python's own sys.settrace."""
    counts = collections.Counter()

    def trace(frame, event, _):
        counts[frame.f_lineno] += event == "line" and frame.f_code.co_filename == path
        return trace

    sys.settrace(trace)
    try:
        runpy.run_path(path, {"step": lambda: None})
    finally:
        sys.settrace(None)
    return counts


def test_lines_are_counted_as_python_counts_them(tmp_path):
    (tmp_path / "alone.py").write_text("\n" * TRAINING.count("\n") + CONTROL_FLOW)
    expected = python_line_counts("alone.py")
    hotstep("run", "-o", "run", "--window", "2:3", training(CONTROL_FLOW))
    counted = {row["line"]: row["calls"] for row in top("run", "--by", "line")}
    lines = marked_lines(TRAINING + CONTROL_FLOW)
    # The window holds three of the six steps.
    assert {name: 2 * counted[line] for name, line in lines.items()} == {
        name: expected[line] for name, line in lines.items()
    }
    functions = by_name(top("run", "--by", "function"))
    assert [functions[name]["calls"] for name in ("work", "fail", "negate")] == [3, 9, 9]


@pytest.mark.parametrize("tool", ["coverage", "pdb"])
def test_a_tracing_tool_keeps_working(tool):
    training("for i in range(8):\n    step()\n    if i == 3:\n        print('in the window')")
    line = TRAINING.count("\n") + 4
    if tool == "coverage":
        done = hotstep("run", "-o", "run", "-m", "coverage", "run", "--include=train.py", "train.py")
        assert (
            subprocess.check_output([sys.executable, "-m", "coverage", "report", "--format=total"])
            == b"100\n"
        )
    else:
        commands = f"import torch\nb {line}\nc\np i + 100\nc\nq\n"
        done = hotstep("run", "-o", "run", "-m", "pdb", "train.py", input=commands.encode())
        assert "103" in done.stdout
    assert "8 steps" in done.stderr and "aten::linear" in by_name(top("run"))
    # There is one trace hook, but sys.monitoring serves several tools.
    assert ("a debugger or coverage tool was tracing" not in done.stderr) == HAS_MONITORING
    traced = [row["source"] for row in top("run", "--by", "line") if row["calls"]]
    assert ("loss.backward()" in traced) == HAS_MONITORING


@pytest.mark.skipif(not HAS_MONITORING, reason="this Python has no sys.monitoring")
@pytest.mark.parametrize("taken", [[], [3], [3, 4]])
def test_a_free_tool_id_is_used_and_given_back(taken):
    script = training(f"""
        for tool in {taken}:
            sys.monitoring.use_tool_id(tool, "theirs")
        for i in range(9):
            step()
            if i == 2:
                print(*map(sys.monitoring.get_tool, (3, 4)), sys.gettrace())
        print(*map(sys.monitoring.get_tool, (3, 4)))""")
    during, after = hotstep("run", "-o", "run", "--window", "2:3", script).stdout.splitlines()
    theirs = ["theirs"] * len(taken)
    assert during.split() == [*[*theirs, "hotstep", "None"][:2], "None"]
    assert after.split() == [*theirs, "None", "None"][:2]
    assert any(row["calls"] for row in top("run", "--by", "line")) == (len(taken) < 2)
    assert {row["file"] for row in top("run", "--by", "line")} <= {"train.py"}


@pytest.mark.skipif(not HAS_MONITORING, reason="only newer Pythons warn")
def test_a_fork_finds_no_thread_of_hotsteps():
    """From 3.12 on, Python warns if a process that has several threads forks."""
    script = training("""
        for i in range(9):
            step()
            if os.fork() == 0:
                os._exit(0)
            os.wait()""")
    alone = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    assert "multi-threaded" not in hotstep("run", "-o", "run", script, env=alone).stderr
