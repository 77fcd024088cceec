"""`prove` on a GPU."""

import json

import pytest

from gpu_jobs import script
from jobs import python
from support import hotstep

pytestmark = pytest.mark.preloaded


@pytest.mark.timing
def test_a_patch_is_timed_on_the_gpus_clock():
    """The host's own time is the same with and without the patch, since it never waits for the GPU."""
    job = script("""
        with torch.device("cuda"):
            model, batch = nn.Sequential(*(nn.Linear(4096, 4096) for _ in range(3))), torch.randn(4096, 4096)
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
        for _ in range(30):
            update(model, optimizer, batch)""")  # fmt: skip
    done = hotstep("prove", "--format", "json", "--", python(), job)
    trials = [each for each in json.loads(done.stdout)["trials"] if each["rule"] == "tensor-cores-unused"]
    assert trials[0]["verdict"] == "faster" and trials[0]["speedup"] > 2
