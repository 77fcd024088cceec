"""`hotstep diff` on traces whose every time is known."""

import json
import random

import pytest

from support import FIXTURES, by_name, call, hotstep, kernel, note, refusal, span


def training(
    fetch=2000, forward=3000, backward=4000, steps=24, noise=0.01, machine=1.0, seed=0, op="aten::mm"
):
    events, now, chance = [], 0, random.Random(seed)
    for step in range(steps):
        start = now
        for name, make, us in (
            ("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", note, fetch),
            (op, span, forward),
            ("autograd::engine::evaluate_function: MmBackward0", span, backward),
            ("Optimizer.step#SGD.step", note, 1000),
        ):
            events.append(make(name, now + 1, round(us * machine * chance.lognormvariate(0, noise))))
            now += events[-1]["dur"] + 2
        events.append(note(f"ProfilerStep#{step}", start, now - start))
    return events


@pytest.fixture
def diff(write_trace):
    def compare(before, after, *words, status=0, text=False):
        paths = write_trace(before, "before.json"), write_trace(after, "after.json")
        done = hotstep("diff", *paths, *words, *(() if text else ("--format", "json")), status=status)
        return done.stdout if text else json.loads(done.stdout)

    return compare


def test_a_slowdown_is_measured_and_traced_to_its_phase_and_operator(diff):
    answer = diff(training(), training(forward=5000, seed=1), "--fail-over", "10%", status=1)
    assert answer["verdict"] == "slower" and answer["gate"] == {"allowed": 0.1, "tripped": True}
    assert answer["interval"][0] < 1.2 < answer["interval"][1] < 1.3
    assert by_name(answer["phases"])["forward"]["change_us"] == pytest.approx(2000, rel=0.05)
    assert answer["operators"][0]["name"] == "aten::mm"
    assert answer["operators"][0]["change_us"] == pytest.approx(2000, rel=0.05)


def test_the_gate_lets_a_smaller_slowdown_and_any_speed_up_through(diff):
    assert diff(training(), training(forward=5000), "--fail-over", 30)["verdict"] == "slower"
    assert diff(training(forward=8000), training(), "--fail-over", 0)["verdict"] == "faster"


def test_runs_of_other_lengths_are_compared_by_the_step(diff):
    answer = diff(training(steps=10), training(steps=40, seed=1), "--fail-over", 0)
    assert answer["verdict"] == "no-change" and abs(answer["operators"][0]["change_us"]) < 100


def test_drift_between_processes_is_no_change_but_all_being_much_slower_is(diff):
    assert diff(training(), training(machine=1.06), "--fail-over", 2)["verdict"] == "no-change"
    assert diff(training(), training(machine=1.2))["verdict"] == "slower"


def test_a_faster_machine_does_not_hide_a_slower_phase(diff):
    answer = diff(training(), training(fetch=4000, machine=0.9))
    assert (answer["ratio"], answer["drift"]) == pytest.approx((1.2, 0.9), abs=0.01)


def test_noise_alone_is_seldom_a_change(diff):
    runs = [training(noise=0.2, machine=random.Random(seed).gauss(1, 0.05), seed=seed) for seed in range(40)]
    assert sum(diff(runs[i], runs[i + 1])["verdict"] != "no-change" for i in range(0, 40, 2)) <= 1


def test_a_wide_interval_is_not_worded_as_no_change(diff):
    assert "too uneven to tell" in diff(training(), training(steps=3, noise=1.5), text=True)
    assert "no change beyond the noise" in diff(training(), training(seed=1), text=True)


def test_findings_come_and_go(diff):
    quick, starved = training(fetch=100), training(fetch=30000)
    assert [each["rule"] for each in diff(quick, starved)["new_findings"]] == ["data-loading"]
    assert "Gone: data-loading" in diff(starved, quick, text=True)
    assert diff(starved, starved)["new_findings"] == []


def test_a_trace_without_steps_is_compared_whole_and_by_its_kernels(diff):
    def work(us):
        return [span("aten::relu", 0, 20), call("cudaLaunchKernel", 5, 5, 1), kernel("relu", 30, us, 1)]

    answer = diff(work(1000), work(3000))
    assert answer["ratio"] == pytest.approx(3) and answer["before"]["steps"] is None
    assert (answer["kernels"][0]["name"], answer["kernels"][0]["change_us"]) == ("relu", 2000)
    assert "shows no noise" in answer["warnings"][0]


def test_names_stay_text(diff):
    text = diff(training(), training(forward=9000, op="aten::\x1b[2Jmm"), text=True)
    assert "\x1b" not in text and "[2Jmm" in text


@pytest.mark.parametrize(
    "name", ["run-v1", "run-v1-full", "run-v1-faults", "run-v1-graph", "ranks", "traces/gpu.json"]
)
def test_nothing_differs_from_itself(name):
    answer = json.loads(hotstep("diff", *[FIXTURES / name] * 2, "--fail-over", 0, "--format", "json").stdout)
    rows = [row for key in ("phases", "lines", "modules", "operators", "kernels") for row in answer[key]]
    assert answer["ratio"] == 1 and rows and not any(row["change_us"] for row in rows)


def test_bad_calls_are_refused(write_trace):
    steps, whole = write_trace(training()), write_trace([span("aten::relu", 0, 20)], "whole.json")
    assert "BEFORE and AFTER" in refusal("diff", steps)
    assert "missing.json" in refusal("diff", steps, "missing.json")
    assert "whole.json has no steps" in refusal("diff", steps, whole)
    assert "no operator or kernel" in refusal("diff", write_trace([note("idle", 0, 20)], "empty.json"), steps)
    for word in ("-1", "nan", "ten", "5%%", ""):
        assert "takes a percentage" in refusal("diff", steps, steps, "--fail-over", word)
