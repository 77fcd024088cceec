"""The zoo's GPU jobs: one fault for each rule that needs a GPU, and the healthy jobs. `make score-gpu` runs them all."""

import os
from pathlib import Path

import pytest

import cases
from record import pack
from score import warned_of

pytestmark = [pytest.mark.preloaded, pytest.mark.timing]
CASES = {case.source.stem: case for case in cases.all_cases([cases.GPU])}
HEALTHY = [name for name, case in CASES.items() if not case.is_faulty]


@pytest.mark.parametrize("name", [*cases.GPU_RULE_CASES, *HEALTHY])
def test_only_the_labelled_fault_is_warned_of_and_at_its_line(name, tmp_path):
    script = CASES[name].script(tmp_path)
    if script.gpus > int(os.environ["HOTSTEP_GPU_COUNT"]):
        pytest.skip(f"it needs {script.gpus} GPUs")
    findings = script.findings()
    if folder := os.environ.get("HOTSTEP_GPU_RECORDINGS"):
        pack(Path(folder, name), script.folder / "run")
    assert warned_of(findings) == ([script.rule] if script.rule else [])
    assert not script.rule or (findings[0]["file"], findings[0]["line"]) in script.lines
