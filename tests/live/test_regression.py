import json

import pytest

from jobs import training
from support import hotstep

LOOP = """
for _ in range(80):
    time.sleep(0.010)
    step()
"""


@pytest.mark.timing
@pytest.mark.preloaded
def test_a_planted_slowdown_is_traced_to_its_line_though_the_others_moved(inside):
    hotstep("run", "-o", "before", training(LOOP))
    hotstep("run", "-o", "after", training(LOOP.replace("):\n", "):\n\n    time.sleep(0.005)\n")))
    answer = json.loads(
        hotstep("diff", "before", "after", "--fail-over", 10, "--format", "json", status=1).stdout
    )
    planted, *others = answer["lines"]
    assert (planted["source"], planted["line"], planted["before"]) == ("time.sleep(0.005)", 14, None)
    assert all(abs(each["change_us"]) < planted["change_us"] / 2 for each in others)
    assert "train.py:14  time.sleep(0.005)" in hotstep("diff", "before", "after").stdout


@pytest.mark.preloaded
def test_a_change_of_threads_is_not_put_down_to_the_machine(inside):
    for name, threads in (("before", 1), ("after", 2)):
        hotstep("run", "-o", name, training(f"torch.set_num_threads({threads})" + LOOP))
    assert json.loads(hotstep("diff", "before", "after", "--format", "json").stdout)["drift"] == 1
    assert "by the clock alone" in hotstep("diff", "before", "after", env={"COLUMNS": "200"}).stdout
