"""Bad calls and bad files get one line that names the cause, and status 2."""

import gzip
import json
import zipfile
import zlib

import pytest

from support import FIXTURES, hotstep, refusal, span, top, trace_text

TRACE = FIXTURES / "traces" / "gpu.json"


@pytest.mark.parametrize("command", ["report", "top"])
@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b" \n", "empty"),
        (gzip.compress(b""), "empty"),
        (b"epoch,loss\n1,0.5\n", "not JSON"),
        (bytes(range(256)) * 999, "not JSON"),
        (b'{"lr": 0.1}', 'no "traceEvents"'),
        (b"[1, 2, 3]", 'no "traceEvents"'),
        (b'[{"lr": 0.1}]', "no trace events"),
        (b'{"traceEvents": []}', "no trace events"),
        (b'{"traceEvents": [{"ph": "X", "na', "cut off"),
        (b'[{"ph": "X", "cat": "v8", "name": "gc", "ts": 1, "dur": 1}]', "another tool"),
        (b"\x1f\x8b\x08 not really gzip at all, whatever it says", "gzip"),
        ('{"traceEvents": []}'.encode("utf-16"), "UTF-16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_foreign_files(tmp_path, command, content, words):
    (tmp_path / "x.json").write_bytes(content)
    line = refusal(command, tmp_path / "x.json")
    assert words in line and "x.json" in line


def test_paths_that_hold_nothing(tmp_path):
    assert "No such file" in refusal("report", tmp_path / "absent\nfile")
    assert "holds no trace" in refusal("report", tmp_path)
    zipfile.ZipFile(tmp_path / "model.pt", "w").open("data", "w").close()
    assert "checkpoint" in refusal("report", tmp_path / "model.pt")
    (tmp_path / "config.json").write_text("{}")
    assert "config.json" in refusal("report", tmp_path)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["reprot"], "explain, learn, watch, system or completion"),
        (["report"], "needs a PATH"),
        (["report", TRACE, "--format", "csv"], "text, json, sarif, lines or html"),
        (["report", TRACE, "--fail-on", "note"], "warning or error"),
        (["report", TRACE, "-o", TRACE], "overwrite"),
        (["report", TRACE, "-o", "/dev/full"], "No space"),
        (["top", TRACE, "--by", "layer"], "module"),
        (["top", TRACE, "--sort", "name"], "self_cpu_us"),
        (["top", TRACE, "--limit", "-1"], "whole number"),
        (["top", TRACE, "--limit"], "needs a value"),
        (["top", TRACE, "--colour"], "unknown option --colour"),
        (["top", TRACE, TRACE], "one PATH"),
    ],
)
def test_bad_calls(words, said):
    assert said in refusal(*words)


def with_argument(value):
    return trace_text([span("a", 1, 1, args={"x": "VALUE"})]).replace('"VALUE"', value)


def test_nesting_has_a_limit(tmp_path):
    (tmp_path / "deep.json").write_text(with_argument("[" * 500 + "]" * 500))
    assert len(top(tmp_path / "deep.json")) == 1
    for text in (with_argument("[" * 100_000), '{"a":' * 100_000, "[" * 100_000):
        (tmp_path / "deep.json").write_text(text)
        line = refusal("top", tmp_path / "deep.json")
        assert "deeper than 512" in line or text[0] == "["


def test_strings_have_a_limit(tmp_path):
    (tmp_path / "long.json").write_text(with_argument(json.dumps("x" * (15 << 20))))
    assert len(top(tmp_path / "long.json")) == 1
    (tmp_path / "long.json").write_text(with_argument(json.dumps("x" * (17 << 20))))
    assert "16 MiB" in refusal("top", tmp_path / "long.json")


def test_threads_have_a_limit(write_trace):
    assert "65535 threads" in refusal("top", write_trace([span("a", 1, 1, tid=tid) for tid in range(66_000)]))


@pytest.mark.parametrize(
    "filling", [b" ", json.dumps(span("a", 1, 1)).encode() + b","], ids=["blanks", "events"]
)
def test_a_gzip_bomb_is_refused(tmp_path, filling):
    packer = zlib.compressobj(wbits=31)
    head = packer.compress(b'{"traceEvents": [') + packer.flush(zlib.Z_FULL_FLUSH)
    body = packer.compress(filling * ((8 << 20) // len(filling))) + packer.flush(zlib.Z_FULL_FLUSH)
    (tmp_path / "bomb.json.gz").write_bytes(head + body * 500)
    assert "gzip bomb" in refusal("report", tmp_path / "bomb.json.gz")


def test_a_very_deep_tree_is_fine(write_trace):
    depth = 100_000
    path = write_trace([span(f"f{i % 2}", 1 + i, 2 * (depth - i)) for i in range(depth)])
    assert sum(row["self_cpu_us"] for row in top(path)) == 2 * depth
    hotstep("report", path)
