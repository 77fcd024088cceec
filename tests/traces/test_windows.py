"""GPU figures of constructed recordings, whose windows cover only some of the steps."""

import struct

import pytest

from support import call, kernel, report, span, trace_text

# From src/log/format.h.
RECORD_SPAN, RECORD_WINDOW, WINDOW_MAIN, NONE = 3, 7, 4, 0xFFFFFFFF
FETCH, FORWARD, BACKWARD, OPTIMIZER = range(4)

STEPS, STEP_US, FETCH_US = 40, 110_000, 80_000
PHASES = [
    (FETCH, 0, FETCH_US),
    (FORWARD, 80_000, 10_000),
    (BACKWARD, 90_000, 15_000),
    (OPTIMIZER, 105_000, 5000),
]


def start_of(step):
    return (step + 1) * STEP_US


def write_recording(folder, windows, events_of, phases=PHASES):
    """`windows` are ranges of steps, and `events_of` gives a step's trace events. Times are microseconds."""
    log = struct.pack("<8sIIq8x", b"HOTSTEP\n", 1, 1, 0)
    for step in range(STEPS):
        for kind, offset, takes in phases:
            times = (start_of(step) + offset) * 1000, takes * 1000
            log += struct.pack("<4BIqqII", RECORD_SPAN, kind, 0, kind == FORWARD, NONE, *times, 0, 32)
    for number, steps in enumerate(windows, 1):
        times = start_of(steps.start) * 1000, start_of(steps.stop) * 1000
        log += struct.pack("<4BIqqq", RECORD_WINDOW, WINDOW_MAIN, 0, 0, number, *times, 0)
        events = [event for step in steps for event in events_of(step)]
        (folder / f"node-1.window{number}.json").write_text(trace_text(events))
    (folder / "node-1.hslog").write_bytes(log)
    return folder


def one_kernel(takes):
    def events_of(step):
        at = start_of(step) + FETCH_US
        return [
            span("aten::linear", at, 20),
            call("cudaLaunchKernel", at + 2, 5, step + 1),
            kernel("k", at + 10, takes, step + 1),
        ]

    return events_of


@pytest.mark.parametrize("windows", [[range(3, 6)], [range(3, 6), range(33, 36)]], ids=["one", "two"])
@pytest.mark.parametrize(("kernel_us", "is_hidden"), [(29_000, False), (109_000, True)])
def test_fetches_between_windows_do_not_count_as_hidden(tmp_path, windows, kernel_us, is_hidden):
    findings = report(write_recording(tmp_path, windows, one_kernel(kernel_us)))["findings"]
    savings = [each["saving"] for each in findings if each["rule"] == "data-loading"]
    assert [saving > 0.5 for saving in savings] == ([] if is_hidden else [True])


@pytest.mark.parametrize(("read_at", "subject"), [(85_100, "GradScaler"), (84_000, "the loop")])
def test_a_read_in_the_optimizers_span_after_unscaling_is_the_scalers(tmp_path, read_at, subject):
    def events_of(step):
        at, number = start_of(step), 2 * step + 1
        return [
            span("aten::_amp_foreach_non_finite_check_and_unscale_", at + 83_000, 20),
            call("cudaLaunchKernel", at + 83_002, 5, number),
            kernel("k", at + 83_010, 21_000, number),
            span("aten::item", at + read_at, 104_020 - read_at),
            call("cudaStreamSynchronize", at + read_at + 2, 104_015 - read_at, number + 1),
            span("aten::add", at + 104_100, 10),
        ]

    phases = [(FORWARD, 0, 40_000), (BACKWARD, 40_000, 40_000), (OPTIMIZER, 85_000, 25_000)]
    findings = report(write_recording(tmp_path, [range(3, 9)], events_of, phases))["findings"]
    (finding,) = [each for each in findings if each["rule"] == "scalar-sync"]
    assert finding["message"].startswith(subject)
