"""Each kind of damage, in both of torch's layouts and on one line, in several places."""

import gzip
import json

import pytest

from support import by_name, call, hotstep, kernel, note, report, span, top

BASE = 7_000_000_000_000
EVENTS = [
    span("aten::linear", BASE, 50),
    span("aten::addmm", BASE + 10, 30, args={"Input Dims": [[4], [2, 4]], "extra": "ARG"}),
    note("NAME", BASE + 60, 5),
    span("aten::relu", BASE + 70, 8),
    call("cudaLaunchKernel", BASE + 72, 4, 9),
    kernel("relu_kernel", BASE + 80, 12, 9),
    span("aten::last", BASE + 95, 1, args={"extra": "LAST"}),
]
CLEAN = {"aten::linear": 20, "aten::addmm": 30, "aten::relu": 4, "cudaLaunchKernel": 4, "aten::last": 1}


def lines(trace):
    return json.dumps(trace).replace(', "ts"', ',\n    "ts"').replace('}}, {"ph"', '}\n  },\n  {\n    "ph"')


@pytest.fixture(
    params=[json.dumps, lines, lambda trace: json.dumps(trace, indent=2)], ids=["compact", "old", "new"]
)
def text(request):
    return request.param(
        {"note": "HEAD", "traceEvents": EVENTS, "tail": "TAIL", "distributedInfo": {"rank": 3}}
    ).encode()


@pytest.fixture
def read(tmp_path):
    def read(data, name="NAME"):
        path = tmp_path / "trace.json"
        path.write_bytes(data)
        answer = report(path)
        assert {row["name"]: row["self_cpu_us"] for row in top(path)} == CLEAN | {name: 5}
        assert [(device["span_us"], device["busy_us"]) for device in answer["ranks"][0]["devices"]] == [
            (12, 12)
        ]
        return answer

    return read


@pytest.mark.parametrize(
    "name",
    [
        'ZZ"q"',
        '{"a": "b", "pid": 3}',
        'x "a", "pid": 3',
        '{"device": "cpu", "dtype": "float32"}(12): run',
        'a", "b',
        'one " quote',
        'say "a"} now',
        '"',
        r"C:\Users\me\new\train.py(12): main",
        r"torch\nn\functional.py(12): relu",
        "ends in\\",
    ],
)
def test_names_that_were_not_escaped(read, text, name):
    assert read(text.replace(b"NAME", name.encode()), name)["warnings"]


@pytest.mark.parametrize("name", ['a"b\\c', "tab\there", "é😀", "C:\\new\\train.py(1): f"])
def test_names_that_were_escaped(read, text, name):
    assert read(text.replace(b'"NAME"', json.dumps(name).encode()), name)["warnings"] == []


def test_bytes_that_are_not_text(read, text):
    assert read(text.replace(b"NAME", b'@"\xff\x00\x01(0): f'), '@"\ufffd\ufffd\x01(0): f')["warnings"]


@pytest.mark.parametrize("place", [b'"ARG"', b'"LAST"', b'"HEAD"', b'"TAIL"'])
@pytest.mark.parametrize(
    "value",
    [
        b"",
        b"inf",
        b"-nan",
        b"N/A",
        b"1,,",
        b'"a"b"',
        b'"a/"b"',
        b'["a "b" c", "d"]',
        b'"C:\\dir\\"',
        b"[1, [2",
        b'[a, b"]',
        b'"{"a": "b", "traceEvents": [{"d": "e"}]}"',
        b"no quotes here",
    ],
)
def test_values_that_are_not_json(read, text, place, value):
    answer = read(text.replace(place, value))
    assert answer["ranks"][0]["rank"] == 3
    # In the header, and in an array, quotes that pair up are skipped unnoticed.
    assert answer["warnings"] or value.startswith((b'["', b'"{'))


def test_a_broken_event_costs_only_itself(read, text):
    junk = b'{"ph": "X", "name": "lost", "ts": 102.9, tid": 0, "dur": 1},\n'
    at = text.rindex(b"{", 0, text.index(b"aten::relu"))
    assert read(text[:at] + junk + text[at:])["warnings"] == ["skipped 1 event that could not be read"]


@pytest.mark.parametrize(
    "save",
    [
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: b"\n\n  " + data + b"\n\0\0\0",
        lambda data: data.replace(b"ARG", b"a\tb\x00c"),
        lambda data: data.replace(b"TAIL", b"fit-[Strategy]]}.json"),
        lambda data: data.replace(b'"HEAD"', b'{"traceEvents": [1]}'),
        lambda data: json.dumps(json.loads(data), sort_keys=True, separators=(",", ":")).encode(),
        lambda data: json.dumps(json.loads(data)["traceEvents"][::-1]).encode(),
        gzip.compress,
        lambda data: gzip.compress(data[:100]) + gzip.compress(b"") + gzip.compress(data[100:]) + bytes(9),
    ],
)
def test_ways_of_saving_change_nothing(read, text, save):
    assert read(save(text))["warnings"] == []


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: gzip.compress(data)[:-8], "checksum"),
        (lambda data: gzip.compress(data)[:-8] + bytes(8), "corrupt"),
        (lambda data: gzip.compress(data) + b"\x1f\x8b\x08 another rank wrote here", "gzip"),
        (lambda data: data + data, "more than one trace"),
        (lambda data: b"[W1 init.cpp] a job's output\n" + data, "damaged field"),
        (lambda data: json.dumps(EVENTS).encode()[:-1], "never closed"),
    ],
)
def test_damaged_containers(read, text, damage, words):
    assert words in " ".join(read(damage(text))["warnings"])


def test_a_cut_anywhere_keeps_the_whole_events(tmp_path):
    text = json.dumps({"traceEvents": EVENTS})
    ends = [text.index(json.dumps(event)) + len(json.dumps(event)) for event in EVENTS[:4]]
    for length in range(ends[0], ends[-1] + 20, 7):
        (tmp_path / "cut.json").write_text(text[:length])
        answer = json.loads(hotstep("top", tmp_path / "cut.json", "--format", "json").stdout)
        assert len(answer["rows"]) == sum(end <= length for end in ends)
        assert "cut off" in answer["warnings"][0]


def test_a_cut_or_a_hole_among_the_kernels_is_no_idle_gpu(tmp_path):
    pairs = [
        [call("cudaLaunchKernel", 10 * i, 1, i), kernel("k", 10 * i + 2, 9, i)]
        for i in (1, 200, *range(2, 200))
    ]
    text = json.dumps({"traceEvents": sum(pairs, [])}).encode()  # noqa: RUF017
    for damaged, words in [(text[:9000], "cut off"), (text[:4096] + bytes(8192) + text[12288:], "zeros")]:
        (tmp_path / "t.json").write_bytes(damaged)
        answer = report(tmp_path / "t.json")
        assert answer["ranks"][0]["devices"][0]["idle_us"] is None
        assert words in answer["warnings"][0] and "GPU data is missing" in answer["warnings"][1]


def test_damaged_arguments_do_not_cost_a_kernel_its_operator(tmp_path, text):
    (tmp_path / "t.json").write_bytes(text.replace(b'"correlation"', b'"s": [a, b"], "correlation"'))
    assert by_name(top(tmp_path / "t.json"))["aten::relu"]["self_device_us"] == 12


def test_a_cut_before_the_kernels_is_no_idle_gpu(tmp_path, text):
    (tmp_path / "cut.json").write_bytes(text[: text.index(b"relu_kernel")])
    answer = report(tmp_path / "cut.json")
    assert answer["ranks"][0]["devices"] == []
    assert "GPU data is missing" in " ".join(answer["warnings"])


@pytest.mark.parametrize(
    "lost",
    [
        kernel("lost", 0, 0),
        kernel("lost", 0, 9),
        span("lost", 0, 3),
        span("lost", 1e300, 1),
        span("lost", None, 1),
    ],
)
def test_events_without_a_time_are_left_out(read, lost):
    assert "timestamp" in read(json.dumps([*EVENTS, lost]).encode())["warnings"][0]


def test_whole_numbers_may_have_a_point(write_trace):
    (row,) = top(
        write_trace([span("aten::mm", 1.0, 2.0, tid=1.0, args={"Input Dims": [[2.0, 3.0], [3.0, 4.0]]})]),
        "--by",
        "shape",
    )
    assert (row["shapes"], row["flops"]) == ([[2, 3], [3, 4]], 48)


def test_a_trace_may_start_at_zero(write_trace):
    assert set(by_name(top(write_trace([span("first", 0, 1), span("second", 5, 1)])))) == {"first", "second"}


@pytest.mark.parametrize("dur", [1.7e15, 9223372036854775, 18446744073709551])
def test_an_event_that_never_ended_is_clipped(write_trace, dur):
    path = write_trace([note("open", BASE - 4, dur), *EVENTS])
    assert by_name(top(path))["open"]["cpu_us"] == 100
    assert "clipped 1 event" in report(path)["warnings"][0]


def test_times_in_strings_keep_every_digit(write_trace):
    path = write_trace(
        [span("outer", "1712867402348628.123", "0.010"), span("inner", "1712867402348628.124", "0.009")]
    )
    assert by_name(top(path))["outer"]["self_cpu_us"] == 0.001


def test_crossing_ranges_never_overdraw_their_parent(write_trace):
    path = write_trace([note("step", 100, 100), span("a", 101, 90), span("b", 110, 89)])
    assert {row["name"]: row["self_cpu_us"] for row in top(path)} == {"step": 0, "a": 90, "b": 89}
    assert "crossing" in report(path)["warnings"][0]


def test_a_kernel_that_covers_its_successors_is_flagged(write_trace):
    launches = [call("cudaLaunchKernel", 10 + i, 1, i) for i in range(30)]
    answer = report(
        write_trace(
            [*launches, kernel("long", 50, 9000, 0), *(kernel("k", 50 + 9 * i, 5, i) for i in range(1, 30))]
        )
    )
    assert answer["ranks"][0]["devices"][0]["busy_us"] == 9000
    assert "running over" in answer["warnings"][0]
