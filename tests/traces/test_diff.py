"""`hotstep diff` on traces whose every time is known."""

import json
import random
import shutil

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
    assert answer["interval"][0] < 1.2 < answer["interval"][1] < 1.35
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


def answer_to(*words, **options):
    return json.loads(hotstep("diff", *words, "--format", "json", **options).stdout)


@pytest.fixture
def runs(write_trace, tmp_path, monkeypatch):
    """Writes a trace for each machine speed, as PREFIX1.json and so on, and returns their names."""
    monkeypatch.chdir(tmp_path)

    def write(prefix, *machines, **options):
        return [
            write_trace(training(machine=machine, noise=0, **options), f"{prefix}{number}.json").name
            for number, machine in enumerate(machines, 1)
        ]

    return write


def test_only_one_run_a_side_is_called_rough(runs):
    a, b = runs("a", 1, 1.01), runs("b", 1.3, 1.31)
    assert answer_to(a[0], b[0])["rough"] and not answer_to(*a, "--", *b)["rough"]
    for form in ("text", "json", "html"):
        assert "a1 a2 a3 -- b1 b2 b3" in hotstep("diff", a[0], b[0], "--format", form).stdout
        assert "interval is rough" not in hotstep("diff", *a, "--", *b, "--format", form).stdout
    assert "30% slower (roughly " in hotstep("diff", a[0], b[0]).stdout
    assert "over 2 pairs of runs" in hotstep("diff", *a, "--", *b).stdout
    assert "over 1 run before and 2 after" in hotstep("diff", a[0], "--", *b).stdout


def test_every_way_to_name_several_runs_gives_one_answer(runs, tmp_path):
    a, b = runs("a", 1, 1.3, 0.8), runs("b", 1.2, 1.55, 0.97)
    for folder, names in (("old", a), ("new", b)):
        for number, name in zip((2, 9, 10) if folder == "old" else (1, 2, 3), names, strict=True):
            (tmp_path / folder / str(number)).mkdir(parents=True)
            shutil.copy(name, tmp_path / folder / str(number))
    gate = ("--fail-over", 10)
    expected = answer_to(*a, "--", *b, *gate, status=1)
    assert expected["before"]["runs"] == expected["after"]["runs"] == 3
    for words in (
        (a[0], *gate, *a[1:], "--", *b),
        (*a, "--", b[0], *gate, *b[1:]),
        ("--after", *b, *gate, "--before", *a),
        ("--before", a[0], "--after", b[0], "--before", *a[1:], "--after", *b[1:], *gate),
        (",".join(a), ",".join(b), *gate),
        ("old", "new/", *gate),
    ):
        assert answer_to(*words, status=1) == expected


def test_a_folder_is_several_runs_only_if_it_holds_runs(tmp_path):
    for name in ("first", "second"):
        shutil.copytree(FIXTURES / "run-v1", tmp_path / name)
    (tmp_path / "notes").mkdir()
    (tmp_path / "answer.json").write_text("{}")
    answer = answer_to(tmp_path, FIXTURES / "run-v1")
    assert (answer["before"]["runs"], answer["after"]["runs"], answer["ratio"]) == (2, 1, 1)
    assert answer_to(FIXTURES / "ranks", FIXTURES / "ranks")["before"]["runs"] == 1


def test_odd_names_are_still_one_run_each(runs):
    (comma,), (dash,) = runs("lr=1,wd=", 1), runs("-b", 1.5)
    for words in (("--", comma, dash), (comma, "--", dash), (comma, f"./{dash}", "--")):
        assert answer_to(*words)["ratio"] == pytest.approx(1.5, abs=0.01)


def test_equal_numbers_of_runs_are_paired_in_order(runs):
    a, b = runs("a", 1, 1.5, 0.7), runs("b", 1.1, 1.65, 0.77)
    paired, shuffled = answer_to(*a, "--", *b), answer_to(*a, "--", *reversed(b))
    assert (paired["verdict"], shuffled["verdict"]) == ("slower", "no-change")
    assert paired["ratio"] == shuffled["ratio"] == pytest.approx(1.1, abs=0.001)


def test_the_spread_of_several_runs_decides_for_unequal_numbers(runs):
    steady, uneven, slow = runs("a", 1, 1.01, 0.99), runs("u", 1, 1.25, 0.8), runs("b", 1.2, 1.21)
    for after in (slow, slow[:1]):
        assert answer_to(*steady, "--", *after)["verdict"] == "slower"
        assert answer_to(*after, "--", *steady)["verdict"] == "faster"
        assert answer_to(*uneven, "--", *after, "--fail-over", 5)["verdict"] == "no-change"
        assert answer_to(*after, "--", *uneven)["verdict"] == "no-change"


def test_phases_are_means_and_operators_are_the_median_runs(runs):
    a, b = runs("a", 1.1, 1, 1.5), runs("b", 1, 1.5, 1.1, forward=6000)
    answer = answer_to(*a, "--", *b)
    forward, operator = by_name(answer["phases"])["forward"], answer["operators"][0]
    assert (forward["before_us"], forward["after_us"]) == pytest.approx((3600, 7200), abs=5)
    assert (operator["before"]["cpu_us"], operator["after"]["cpu_us"]) == (3300, 6600)
    assert answer["before"]["steps"] == 3 * 24


def test_a_warning_about_any_run_is_shown(runs, tmp_path):
    a, b = runs("a", 0.9, 1, 1.1), runs("b", 1)
    (tmp_path / a[0]).write_text((tmp_path / a[0]).read_text()[:-40])
    assert any(each.startswith(a[0]) for each in answer_to(*a, "--", *b)["warnings"])


def test_bad_lists_of_runs_are_refused(runs, write_trace, tmp_path):
    a, b = runs("a", 1, 1), runs("b", 1, 1)
    for words in ((*a, *b), (*a, b[0]), ("--before", *a), ("--after", *b), (a[0], "--", a[1], "--", *b)):
        assert "a1 a2 -- b1 b2" in refusal("diff", *words)
    (tmp_path / "link.json").symlink_to(a[0])
    for again in (a[0], f"./{a[0]}", "link.json"):
        assert "the same run" in refusal("diff", *a, again, "--", *b)
    assert "missing.json: " in refusal("diff", f"{a[0]},missing.json", b[0])
    assert "is a pipe" in refusal("diff", "-", a[0], "--", *b, input=b"[]")
    assert "would overwrite" in refusal("diff", *a, "--", *b, "-o", b[1])
    whole = write_trace([span("aten::relu", 0, 20)], "whole.json")
    assert "whole.json has no steps" in refusal("diff", whole, *a, "--", *b)
