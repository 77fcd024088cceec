import json
import os
import pty
import subprocess

import pytest
import readers
from readers import folded, go_pprof, slices

from support import EXECUTABLE, FIXTURES, allocation, by_name, call, hotstep, kernel, note, refusal, span, top

HOSTILE = "</script><img src=x onerror=alert(1)>;a\x1b[2J\n&\uffff"
# The work is so much waiting, since a shared machine computes at no steady speed.
TWO_TO_ONE = """\
import time, torch
model = torch.nn.Linear(2, 2)
def work(seconds):
    until = time.perf_counter() + seconds
    time.sleep(seconds - 0.01)
    while time.perf_counter() < until:
        pass
def heavy():
    work(0.2)
def light():
    work(0.1)
for _ in range(5):
    model(torch.ones(2))
    heavy()
    light()
"""
LAYERS = """\
import torch
class Twice(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x * 2
    @staticmethod
    def backward(context, gradient):
        return gradient + gradient
model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh())
for _ in range(8):
    Twice.apply(model(torch.ones(64, 64))).sum().backward()
"""
LAUNCHES = [
    note("ProfilerStep#1", 0, 200),
    span("aten::linear", 10, 50),
    span("aten::addmm", 20, 30),
    call("cudaLaunchKernel", 25, 5, 1),
    allocation(22, 4096, 1, 4096, device=0),
    allocation(70, 64, 2, 64),
    kernel("gemm", 40, 70, 1),
    kernel("stray", 120, 9, 99),
    span("autograd::engine::evaluate_function: MmBackward0", 100, 60, tid=2),
]


@pytest.fixture(scope="module")
def two_to_one(record):
    return record(TWO_TO_ONE, "--window", "1:3")


@pytest.mark.timing
@pytest.mark.parametrize("format", ["folded", "svg", "speedscope", "pprof", "chrome"])
def test_work_in_the_ratio_of_two_to_one_shows_so(two_to_one, format):
    stacks = getattr(readers, format)(two_to_one)
    heavy, light = (
        sum(value for stack, value in stacks.items() if any(frame.startswith(name) for frame in stack))
        for name in ("heavy", "light")
    )
    assert heavy / (heavy + light) == pytest.approx(2 / 3, abs=0.05)


@pytest.mark.timing
def test_the_page_shows_that_ratio_too(two_to_one, visit):
    page = visit((two_to_one / "report.html").read_text())
    heavy, light = (
        page.locator(".flame div", has_text=name).first.bounding_box()["width"]
        for name in ("heavy:", "light:")
    )
    assert heavy / (heavy + light) == pytest.approx(2 / 3, abs=0.05)


def test_a_loop_over_one_layer_is_widest_in_its_product(record):
    run = record(
        "import torch\nlayer, x = torch.nn.Linear(1024, 1024), torch.ones(1024, 1024)\nfor _ in range(6):\n    layer(x)"
    )
    product = ("aten::linear", "aten::addmm")
    stacks = folded(run, "--value", "cpu")
    assert max(stacks, key=stacks.get) == ("<module> (train.py:4)", "Linear", *product)
    for read in (folded, readers.svg, readers.speedscope, readers.pprof):
        stacks = read(run, "--frames", "ops")
        assert max(stacks, key=stacks.get) == ("PYTORCH_DeviceType.CPU", *product)
    assert "<module> train.py:4" in go_pprof(run, "-top", "-lines")


def test_backward_work_is_under_its_module_and_nothing_counts_twice(record):
    run = record(LAYERS)
    stacks = folded(run, "--value", "cpu")
    assert any(
        stack[1:4] == ("Sequential", "0 (Linear)", "[backward]") and stack[-1] == "aten::mm"
        for stack in stacks
    )
    assert any(stack[-2:] == ("Twice.backward (train.py:8)", "aten::add") for stack in stacks)
    events = list(slices(run))
    elapsed = sum(each["dur"] for each in events if each["track"] == "Your code" and len(each["stack"]) == 1)
    assert sum(row["self_cpu_us"] for row in top(run)) < sum(stacks.values()) <= elapsed + 1
    assert {"forward", "backward", "step 8"} <= {each["name"] for each in events}
    assert sum(folded(run, "--value", "memory").values()) == sum(
        row["self_cpu_bytes"] for row in top(run, "--by", "line")
    )


def test_each_weight_of_a_trace_lands_on_its_own_stack(write_trace):
    trace, product = write_trace(LAUNCHES), ("ProfilerStep*", "aten::linear", "aten::addmm")
    assert folded(trace) == {
        product[:1]: 200 - 50 - 60,
        product[:2]: 20,
        product: 25,
        (*product, "cudaLaunchKernel"): 5,
        ("[backward]", "autograd::engine::evaluate_function: MmBackward0"): 60,
    }
    assert folded(trace, "--value", "device") == {(*product, "gemm"): 70, ("[no operator]", "stray"): 9}
    assert folded(trace, "--value", "memory") == {product: 4096, product[:1]: 64}
    cuda = "PYTORCH_DeviceType.CUDA"
    assert folded(trace, "--value", "device", "--frames", "ops") == {
        (cuda, *product[1:], "gemm"): 70,
        (cuda, "stray"): 9,
    }
    assert readers.pprof(trace) == readers.speedscope(trace) == folded(trace)


def test_pprof_has_the_types_and_labels_that_back_ends_look_for(write_trace):
    raw = go_pprof(
        write_trace(LAUNCHES, deviceProperties=[{"id": 0, "name": "H100"}]),
        "-raw",
        words=("--value", "device"),
    )
    assert "cpu-time/nanoseconds gpu-time/nanoseconds[dflt] alloc-space/bytes" in raw
    for label in ("gpu device name:[H100]", "thread name:[MainThread]", "thread id:[2]"):
        assert label in raw


def test_a_chrome_trace_is_repaired(write_trace):
    events = [
        note("a", 0, 50),
        note("b", 30, 50),
        kernel("k", 10, 20),
        kernel("l", 20, 20),
        span("aten::relu", 5, 10),
    ]
    tracks = {each["name"]: each["track"] for each in slices(write_trace(events))}
    assert tracks == {
        "a": "Main thread",
        "aten::relu": "Main thread",
        "b": "Main thread (2)",
        "k": "Stream 7",
        "l": "Stream 7 (2)",
    }
    assert list(slices(FIXTURES / "traces" / "damaged.json")) and list(slices(FIXTURES / "ranks"))


def test_public_traces_keep_their_totals_and_read_back(corpus, tmp_path):
    for name, expected in json.loads((corpus / "public" / "expected.json").read_text()).items():
        if (
            (trace := corpus / "public" / name).is_file()
            and trace.stat().st_size < 100_000
            and expected.get("device")
        ):
            assert list(slices(trace))
            hotstep("export", trace, "--to", "chrome", "-o", tmp_path / "again.json")
            kernels = by_name(top(trace, "--by", "kernel"))
            assert by_name(top(tmp_path / "again.json", "--by", "kernel")) == kernels
            width = sum(
                value
                for stack, value in readers.speedscope(trace, "--value", "device").items()
                if stack[-1] in kernels
            )
            assert width == pytest.approx(sum(row["device_us"] for row in kernels.values()))
    assert (tmp_path / "again.json").exists()


@pytest.mark.parametrize("read", [folded, readers.svg, readers.speedscope, readers.pprof])
def test_a_hostile_name_stays_one_frame_of_text(write_trace, read):
    ((name,),) = read(write_trace([span(HOSTILE, 0, 50)]))
    assert name.replace("；", ";").startswith("</script><img src=x onerror=alert(1)>;a\\x1b[2J\\x0a&")  # noqa: RUF001


def test_a_stack_of_any_depth_is_cut_and_loses_no_time(write_trace):
    stacks = folded(write_trace([span(f"aten::{depth}", depth, 10_000 - 2 * depth) for depth in range(4000)]))
    assert max(map(len, stacks)) == 256 and sum(stacks.values()) == 10_000


def test_bad_calls_are_refused_and_nothing_is_lost(write_trace, tmp_path):
    trace, kept = write_trace([span("aten::relu", 0, 5)]), tmp_path / "kept"
    kept.write_text("earlier")
    assert "--to" in refusal("export", trace)
    assert "speedscope" in refusal("export", trace, "--to", "png")
    assert "no GPU kernels" in refusal("export", trace, "--to", "svg", "--value", "device", "-o", kept)
    assert "profile_memory" in refusal("export", trace, "--to", "folded", "--value", "memory")
    for format in ("chrome", "pprof"):
        assert "overwrite" in refusal("export", trace, "--to", format, "-o", trace)
        assert "No space" in refusal("export", trace, "--to", format, "-o", "/dev/full")
        assert "No such" in refusal("export", trace, "--to", format, "-o", tmp_path / "no" / "file")
        assert "not a torch.profiler trace" in refusal("export", __file__, "--to", format, "-o", kept)
    assert kept.read_text() == "earlier"
    ends = pty.openpty()
    done = subprocess.run(
        [EXECUTABLE, "export", trace, "--to", "pprof"], stdout=ends[1], stderr=subprocess.PIPE
    )
    for end in ends:
        os.close(end)
    assert done.returncode == 2 and b"-o" in done.stderr
