"""The ranges that --nvtx gives Nsight."""

import json

import pytest
import torch

from jobs import training
from support import hotstep

pytestmark = pytest.mark.usefixtures("inside")


@pytest.mark.preloaded
def test_nvtx_marks_steps_and_phases():
    script = training("""
        import json
        said, names = [], []
        def start(name):
            said.append(name + " (")
            names.append(name)
            return len(names) - 1
        vars(torch.cuda.nvtx).update(range_start=start, range_end=lambda handle: said.append(") " + names[handle]), mark=len)
        for x in torch.utils.data.DataLoader(torch.ones(7 * 4, 8), 4):
            step(x)
        print(json.dumps(said))""")  # fmt: skip
    said = json.loads(hotstep("run", "-o", "run", "--nvtx", script).stdout)
    phases = [
        mark
        for phase in ("data_fetch", "optimizer", "forward", "backward", "optimizer")
        for mark in (f"{phase} (", f") {phase}")
    ]
    expected = [mark for step in range(2, 8) for mark in (f"step {step} (", *phases, f") step {step}")]
    assert said[0] == "step 1 (" and said[said.index("step 2 (") :][: len(expected)] == expected


@pytest.mark.skipif(torch.version.cuda is not None, reason="this build of torch has NVTX")
@pytest.mark.preloaded
def test_nvtx_in_a_build_without_it():
    done = hotstep("run", "-o", "run", "--nvtx", training("for _ in range(4): step()"))
    assert "lacks NVTX" in done.stderr and "4 steps" in done.stderr
