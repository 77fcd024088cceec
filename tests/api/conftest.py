import gc
import runpy
import textwrap

import pytest

import hotstep
from support import UNCLOCKED_RULES, marked_lines, unclocked

PRELUDE = """\
import time
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset
import hotstep

torch.manual_seed(0)
X, Y = torch.randn(256, 16), torch.randn(256, 1)
x, y = X[:32], Y[:32]
loader = DataLoader(TensorDataset(X, Y), batch_size=32)
model = nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

def update(loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""


@pytest.fixture
def record(tmp_path, monkeypatch, request):
    """Runs PRELUDE and a script under profile(). The result also has `.line`, the script's marked lines."""
    import torch

    def run(script):
        source = PRELUDE + textwrap.dedent(script)
        (tmp_path / "script.py").write_text(source)
        with hotstep.profile() as profile:
            variables = runpy.run_path(str(tmp_path / "script.py"), run_name="__main__")
        profile.line, profile.variables = marked_lines(source), variables
        return profile

    monkeypatch.chdir(tmp_path)
    torch.optim.SGD([torch.ones(1)], lr=0)  # The first optimizer imports for seconds.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # On a busy machine, waiting for a second thread swamps small operators.
    if not request.node.get_closest_marker("timing"):
        gc.freeze()  # Searches of the heap pass over pytest and torch. Timed tests meet a heap of real size.
    yield run
    gc.unfreeze()
    torch.set_num_threads(threads)


@pytest.fixture
def judge(record):
    """Runs a script with FAULT true, for its one finding at the marked lines; and then false, for none."""

    def warnings(rule, script, fault):
        profile = record(f"FAULT = {fault}" + textwrap.dedent(script))
        findings = unclocked(profile.findings) if rule in UNCLOCKED_RULES else profile.findings
        return profile.line, [each for each in findings if each.severity != "note"]

    def run(rule, script):
        lines, found = warnings(rule, script, True)
        assert [(each.rule, each.file, each.line) for each in found] == [(rule, "script.py", lines["at"])]
        assert "related" not in lines or lines["related"] in [place.line for place in found[0].related]
        assert warnings(rule, script, False)[1] == []
        return found[0]

    return run
