"""hotstep.load(), and its results as data."""

import gc
import json
import re
import subprocess
import sys

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hotstep
import jobs
from support import FIXTURES, ROOT, report, span, top

TRACE = FIXTURES / "traces" / "gpu.json"


def test_it_answers_as_the_program_does():
    profile = hotstep.load(TRACE)
    assert json.loads(profile.report("json")) == report(TRACE)
    assert profile.table(by="shape", sort="calls") == top(TRACE, "--by", "shape", "--sort", "calls")
    assert profile.findings[0].rule == profile.findings[0]["rule"] == "data-loading"
    assert "data-loading" in str(profile) and "aten::addmm" in str(profile.table(limit=3))


def test_errors_are_pythons(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        hotstep.load(tmp_path / "absent")
    with pytest.raises(ValueError, match="not JSON"):
        hotstep.load(__file__)
    for arguments in ({"by": "layer"}, {"sort": "speed"}, {"limit": -1}):
        with pytest.raises(ValueError, match=str(*arguments.values())):
            hotstep.load(TRACE).table(**arguments)


def test_reading_does_not_import_torch():
    code = "import hotstep, sys; hotstep.step(); hotstep.load(sys.argv[1]).report(); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, TRACE], check=True)


@pytest.mark.parametrize("by", ["op", "kernel", "module", "line"])
def test_tables_reach_arrow_whole(by):
    table = hotstep.load(FIXTURES / "run-v1").table(by)
    arrow = pa.table(table)
    arrow.validate(full=True)
    assert arrow.to_pylist() == table


def test_events_are_the_traces_own():
    trace = json.loads(TRACE.read_text())
    events = pa.table(hotstep.load(TRACE).events)
    events.validate(full=True)
    base = trace["baseTimeNanoseconds"]
    expected = [
        (each["name"], base + each["ts"] * 1000, each["dur"] * 1000)
        for each in trace["traceEvents"]
        if each["ph"] == "X"
    ]
    assert sorted(
        zip(*events.select(["name", "start_ns", "dur_ns"]).to_pydict().values(), strict=True)
    ) == sorted(expected)
    allocations = pa.table(hotstep.load(TRACE).allocations)
    assert allocations["bytes"].to_pylist() == [
        each["args"]["Bytes"] for each in trace["traceEvents"] if each["ph"] == "i"
    ]


def test_sql_agrees_with_the_table():
    profile = hotstep.load(FIXTURES / "ranks")
    events = profile.events  # noqa: F841 (DuckDB finds it by name.)
    sums = duckdb.sql(
        "SELECT name, sum(dur_ns) / 1000 FROM events WHERE kind = 'kernel' GROUP BY name"
    ).fetchall()
    assert dict(sums) == {row.name: row.device_us for row in profile.table("kernel")}
    launches = "SELECT DISTINCT c.rank, c.name FROM events k JOIN events c ON k.rank = c.rank AND k.parent = c.id WHERE k.kind = 'kernel'"
    assert sorted(duckdb.sql(launches).fetchall()) == [(0, "cudaLaunchKernel"), (1, "cudaLaunchKernel")]


def test_a_long_stream_outlives_its_profile(write_trace):
    reader = pa.RecordBatchReader.from_stream(
        hotstep.load(write_trace([span(f"n{i % 7}", i, 1) for i in range(1, 150_001)]))
    )
    gc.collect()
    batches = list(reader)
    del reader
    assert len(batches) > 1
    assert pa.Table.from_batches(batches)["name"].to_pylist() == [f"n{i % 7}" for i in range(1, 150_001)]


def test_a_rank_that_vanishes_is_an_error(write_trace, tmp_path):
    paths = [write_trace([span("a", 1, 1)], f"rank{rank}.json") for rank in range(2)]
    profile = hotstep.load(tmp_path)
    paths[1].unlink()
    with pytest.raises(OSError, match="rank1"):
        pa.table(profile.events)


@pytest.mark.unsanitized
@pytest.mark.preloaded
def test_the_documented_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "trace.json").symlink_to(TRACE)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL)
    (tmp_path / "examples.py").write_text("\n".join(examples))
    subprocess.run([jobs.python(), "examples.py"], check=True)
    assert pq.read_table("events.parquet").equals(pa.table(hotstep.load(TRACE).events))
