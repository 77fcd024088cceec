"""The model in the report, and teaching it."""

import shutil
import struct
import zlib
from pathlib import Path

import pytest

from support import FIXTURES, hotstep, note, refusal, report, span

pytestmark = pytest.mark.sanitized
TRACES = FIXTURES / "model"
LAYER = Path(".hotstep/last-layer.bin")
KNOWN = {"sound": "healthy", "loop": "python-loop", "one-sample": "tiny-batch"}


def trace(name):
    return TRACES / f"{name}.json.gz"


def probabilities(path):
    return {each["rule"]: each["probability"] for each in report(path)["model"]}


def first(name):
    return next(iter(probabilities(trace(name))))


def teach(rule, count=5):
    return [hotstep("learn", trace(f"sorting{number}"), "--is", rule).stdout for number in range(count)][-1]


@pytest.mark.parametrize(("name", "rule"), KNOWN.items())
def test_it_knows_a_fault_by_its_look(name, rule):
    seen = probabilities(trace(name))
    assert first(name) == rule and list(seen.values()) == sorted(seen.values(), reverse=True)
    assert len(seen) == 13 and all(0 <= each <= 1 for each in seen.values())


def test_agreement_raises_confidence():
    (finding,) = [each for each in report(trace("loop"))["findings"] if each["rule"] == "python-loop"]
    assert (finding["severity"], finding["confidence"]) == ("warning", "corroborated")


def test_alone_it_only_asks_and_only_what_it_was_taught():
    assert (
        probabilities(trace("judged"))["missing-no-grad"] > 0.9 and report(trace("judged"))["findings"] == []
    )
    hotstep("learn", trace("judged"), "--is", "missing-no-grad")
    (finding,) = report(trace("judged"))["findings"]
    assert (finding["severity"], finding["confidence"]) == ("note", "suspected")
    assert finding["rule"] == "missing-no-grad" and finding["message"].endswith("?")
    hotstep("report", trace("judged"), "--fail-on", "warning")
    assert "no-grad" not in hotstep("report", trace("judged"), "--ignore", "missing-no-grad").stdout


def foreign(write_trace, names):
    steps = [note(f"ProfilerStep#{step}", 100 * step, 100) for step in range(6)]
    calls = [span(name, 100 * step + 9 * i, 8) for step in range(6) for i, name in enumerate(names)]
    return write_trace(steps + calls)


@pytest.mark.parametrize(
    ("names", "reason"),
    [(["aten::add"], "too few"), (["aten::add", "aten::mul", *["lab::solve"] * 8], "unlike any")],
)
def test_it_abstains(write_trace, names, reason):
    answer = report(foreign(write_trace, names))
    assert answer["model"] == [] and reason in answer["model_abstains"]


def test_what_was_taught_is_no_longer_strange(write_trace):
    path = foreign(write_trace, ["aten::add", "aten::mul", *["lab::solve"] * 8])
    hotstep("learn", path, "--is", "launch-bound")
    assert probabilities(path)["launch-bound"] > 0.5


@pytest.mark.parametrize("rule", ["python-loop", "gc-stall"])
def test_five_lessons_catch_a_sixth_and_forget_nothing(rule):
    before = {name: probabilities(trace(name)) for name in [*KNOWN, "sorting5"]}
    assert before["sorting5"].get(rule, 0) < 0.5
    assert "5 lessons" in teach(rule)
    assert first("sorting5") == rule and {name: first(name) for name in KNOWN} == KNOWN
    (asked,) = [each for each in report(trace("sorting5"))["findings"] if each["rule"] == rule]
    assert asked["severity"] == "note" and "taught" in asked["detail"]
    assert "5 lessons" in hotstep("learn", "--reset").stdout and not LAYER.parent.exists()
    assert {name: probabilities(trace(name)) for name in before} == before


def test_a_second_label_replaces_the_first_and_healthy_silences_a_question():
    hotstep("learn", trace("judged"), "--is", "float64,scalar-sync")
    assert "1 lesson " in hotstep("learn", trace("judged"), "--is", "healthy").stdout
    assert first("judged") == "healthy" and report(trace("judged"))["findings"] == []


def test_the_project_is_found_from_below(monkeypatch, tmp_path):
    (tmp_path / "deep" / "down").mkdir(parents=True)
    monkeypatch.chdir("deep/down")
    teach("gc-stall", 1)
    assert (tmp_path / LAYER).exists() and "gc-stall" in probabilities(trace("sound"))


def resealed(file, at, new):
    body = file[16:at] + new + file[at + len(new) :]
    return file[:12] + struct.pack("<I", zlib.crc32(body)) + body


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda file: b"", "damaged"),
        (lambda file: file[:-9], "damaged"),
        (lambda file: file[:999] + b"ouch" + file[1003:], "damaged"),
        (lambda file: resealed(file, 60, struct.pack("<f", float("nan"))), "damaged"),
        (lambda file: resealed(file, 20, struct.pack("<I", 1 << 30)), "damaged"),
        (lambda file: file[:8] + struct.pack("<I", 9) + file[12:], "format 9"),
    ],
)
def test_damaged_weights_get_a_warning_and_the_built_in_model(damage, words):
    built_in = report(trace("sorting5"))
    teach("gc-stall", 1)
    taught = report(trace("sorting5"))
    LAYER.write_bytes(damage(LAYER.read_bytes()))
    answer = report(trace("sorting5"))
    assert answer["model"] == built_in["model"] != taught["model"]
    assert any(words in each and "last-layer.bin" in each for each in answer["warnings"])
    hotstep("learn")
    assert report(trace("sorting5")) == taught


def test_a_layer_for_other_weights_is_fitted_again_from_its_lessons():
    teach("gc-stall", 1)
    taught = report(trace("sorting5"))
    LAYER.write_bytes(resealed(LAYER.read_bytes(), 16, b"else"))
    assert report(trace("sorting5")) == taught
    next(LAYER.parent.glob("*.lesson")).unlink()
    assert "another version's model" in report(trace("sorting5"))["warnings"][0]


def test_a_damaged_lesson_is_left_out_and_other_files_are_left_alone():
    teach("gc-stall", 2)
    (lesson := min(LAYER.parent.glob("*.lesson"))).write_bytes(lesson.read_bytes()[:-1])
    (LAYER.parent / "notes.txt").write_text("mine")
    done = hotstep("learn")
    assert "1 lesson " in done.stdout and lesson.name in done.stderr
    hotstep("learn", "--reset")
    assert [each.name for each in LAYER.parent.iterdir()] == ["notes.txt"]


def test_the_first_formats_still_open():
    """The fixture's layer is for earlier weights, so it is fitted again on loading."""
    shutil.copytree(FIXTURES / "school-v1", LAYER.parent)
    assert first("sorting5") == "gc-stall" and report(trace("sorting5"))["warnings"] == []
    assert "5 lessons" in hotstep("learn").stdout and first("sorting5") == "gc-stall"


@pytest.mark.parametrize(
    ("words", "answer"),
    [
        ([trace("loop")], "--is RULE"),
        (["--is", "healthy"], "needs a RUN"),
        ([trace("loop"), "--is", "pyton-loop"], "did you mean python-loop?"),
        ([trace("loop"), "--is", "healthy", "--is", "float64"], "either"),
        ([trace("loop"), "--reset"], "takes no RUN"),
        (["nowhere", "--is", "healthy"], "nowhere"),
        ([FIXTURES / "traces" / "call_stacks.json", "--is", "healthy"], "cannot learn from it"),
    ],
)
def test_refusals(words, answer):
    assert answer in refusal("learn", *words) and not LAYER.parent.exists()
