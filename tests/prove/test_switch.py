"""A switch exchanges the sides' functions in a running job, and is refused wherever that would not be exact."""

import sys
import textwrap

import pytest
from test_coverage import run_staged, stage

from hotstep._trial import coverage, switch

LOOP = """
for i in range(2):
    work()
    step()
"""


@pytest.fixture
def prepared(tmp_path, monkeypatch):
    """Runs a script up to its second step, and returns its module and the switch."""

    def run(text, sign="-", loop=LOOP):
        switches = []

        def step():
            switches.append(switch.prepare(sys._getframe()) if switches else coverage.end_setup())

        job = run_staged(stage(tmp_path, textwrap.dedent(text) + loop, sign), monkeypatch, step=step)
        return job, switches[1]

    return run


@pytest.mark.parametrize(("sign", "expected"), [("-", [1, 2, 1]), ("+", [2, 1, 2])])
def test_a_decorated_method_switches_with_its_helper_and_import(prepared, sign, expected):
    script = """
        import contextlib
        import math  #+
        def root(x=4):  #+
            return math.sqrt(x)  #+
        class Model:
            @contextlib.contextmanager(lambda: (yield))()
            def forward(self):
                return 1  #-
                return root()  #+
        work = Model().forward
    """
    job, prepared_switch = prepared(script, sign)
    results = []
    for is_other in (False, True, False):
        prepared_switch.select(is_other)
        results.append(job.work())
        assert not any("hotstep" in name for name in job.Model.forward.__wrapped__.__code__.co_names)
    assert results == expected


def test_a_closure_switches_while_its_outer_function_runs(prepared):
    script = """
        def main(scale):
            def work():
                return scale  #-
                return scale * 2  #+
            for i in range(2):
                work()
                step()
            return work
    """
    job, prepared_switch = prepared(script, loop="work = main(3)")
    prepared_switch.select(True)
    assert job.work() == 6


def test_a_function_that_ends_each_step_switches_if_it_differs_only_before_that(prepared):
    script = """
        def work():
            x = 1  #-
            x = 2  #+
            if len(calls) < 2:
                calls.append(step())
            return x
        calls = []
    """
    job, prepared_switch = prepared(script, loop="work(), work()")
    prepared_switch.select(True)
    assert job.work() == 2
    assert (
        prepared(script.replace("return x", "return x  #-\n            return 3  #+"), loop="work(), work()")[
            1
        ]
        is None
    )


def test_sides_that_differ_only_in_comments_get_a_switch_that_does_nothing(prepared):
    job, prepared_switch = prepared("def work():\n    # Faster. #+\n    return 1\n")
    prepared_switch.select(True)
    assert job.work() == 1


REFUSED = {
    "global": "SIZE = 1  #-\nSIZE = 2  #+\ndef work(): pass",
    "default": "def work(x=1):  #-\ndef work(x=2):  #+\n    return x",
    "running": "def work(): pass\ndef train():\n    for i in range(2):\n        i += 1  #+\n        step()\ntrain()",
    "generator": "def items():\n    yield 1\n    yield 2  #+\ndef work(): list(items())",
    "constructor": "class work:\n    def __init__(self):\n        x = 1  #+\n        x = 2",
    "set-up": "def build():\n    x = 1  #+\n    return 1\nbuild()\ndef work(): pass",
    "attribute": "def work():\n    work.cache = 1  #+\n    return 1",
    "item": "CACHE = {}\ndef keep():  #+\n    CACHE[0] = 1  #+\ndef work():\n    keep()  #+\n    return 1",
    "closure": "def make(a, b):\n    def work():\n        return a  #-\n        return b  #+\n    return work\nwork = make(1, 2)",
    "import": "import not_loaded  #+\ndef work(): pass",
    "rebound": "from math import floor as f  #-\nfrom math import ceil as f  #+\ndef work(): return f(0.5)",
}


@pytest.mark.parametrize("script", REFUSED.values(), ids=REFUSED)
def test_a_difference_that_code_objects_cannot_carry_is_refused(prepared, script):
    assert prepared(script)[1] is None


def test_a_changed_data_file_is_refused(prepared, tmp_path):
    stage(tmp_path, "size: 1  #-\nsize: 2  #+", name="config.yaml")
    assert prepared("def work(): pass")[1] is None


def test_a_file_that_the_job_wrote_is_no_difference(prepared, tmp_path):
    output = tmp_path / "scratch" / "1" / "files" / "model.pt"
    output.parent.mkdir(parents=True)
    output.write_text("weights")
    assert prepared("def work(): pass")[1] is not None
