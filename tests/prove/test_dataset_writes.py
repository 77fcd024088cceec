"""A line that may change the dataset later is found, and the lines of an ordinary script are not."""

import sys

import pytest

from hotstep._trial import dataset_writes

PRELUDE = """
import argparse, random, torch
from torch.utils.data import ConcatDataset, Dataset, Subset
NOISE, config, CACHE = 0.1, argparse.Namespace(size=8, rate=1), {}
def load(i):
    CACHE[i] = i
    return CACHE[i] * NOISE * config.size
class Crop:
    width = 4
    def __call__(self, x):
        return x * self.width
class Samples(Dataset):
    epoch = 0
    def __init__(self):
        self.data, self.transform, self.seen = [1, 2], Crop(), {}
    def __len__(self):
        return 2
    def __getitem__(self, i):
        self.seen[i] = True
        return self.transform(load(self.data[i])) + self.epoch
    def _reload(self):
        self.data = [3, 4]
    def resample(self):
        self._reload()
    def describe(self):
        return len(self.data)
class Meter:
    def resample(self):
        self.epoch = 1
data, other, meter, model = Samples(), Samples(), Meter(), torch.nn.Linear(1, 1)
whole = ConcatDataset([Subset(data, [0])])
"""


@pytest.fixture
def found(tmp_path, monkeypatch):
    """Runs a script until step(), and returns the text of the line that is found."""

    def run(script):
        def step():
            raise StopIteration(dataset_writes.find(job.whole, sys._getframe(1)))

        path, job = tmp_path / "job.py", type(sys)("job")
        path.write_text(PRELUDE + script)
        vars(job).update(__file__=str(path), step=step)
        monkeypatch.setitem(sys.modules, "job", job)
        with pytest.raises(StopIteration) as stop:
            exec(compile(path.read_text(), path, "exec"), vars(job))
        place = stop.value.value
        return place and path.read_text().splitlines()[place[1] - 1].strip()

    return run


def in_last_epoch(line):
    return f"for epoch in range(9):\n step()\n if epoch == 8:\n  {line}\n"


@pytest.mark.parametrize(
    "line",
    [
        "data.epoch = epoch",
        "Samples.epoch += 1",
        "whole.datasets[0].dataset.transform.width = 2",
        "whole.datasets[0].indices.append(1)",
        "data.data[0] = 5",
        "random.shuffle(data.data)",
        "setattr(data, 'epoch', 1)",
        "data.resample()",
        "NOISE = 0",
        "config.size *= 2",
    ],
)
def test_a_write_in_the_last_epoch_is_found(found, line):
    assert found(in_last_epoch(line)) == line


@pytest.mark.parametrize(
    "line",
    [
        "other.epoch = epoch",
        "other.data.append(1)",
        "meter.resample()",
        "data.describe()",
        "config.rate = 2",
        "for weight in model.parameters(): weight.data.mul_(0.5)",
    ],
)
def test_a_write_to_something_else_is_not(found, line):
    assert found(in_last_epoch(line)) is None


def test_a_function_counts_if_it_is_called_from_the_loop(found):
    advance = "def advance(samples):\n samples.epoch = 1\n"
    assert found(advance + in_last_epoch("advance(data)")) == "samples.epoch = 1"


def test_code_that_has_run_for_good_does_not_count(found):
    script = """
def prepare(samples):
    samples.epoch = 1
def train(split):
    prepare(data)
    data.resample()
    data.data = sorted(data.data, key=lambda x: -x)
    for epoch in range(9):
        model.train()
        step()
train("train")
"""
    assert found(script) is None


def test_a_hook_that_a_library_may_call_counts(found):
    hook = "class Stage(dict):\n def on_epoch_start(self, trainer):\n  trainer.dataset.epoch = 1\n"
    assert found(hook + in_last_epoch("pass")) == "trainer.dataset.epoch = 1"


def test_a_callback_made_during_setup_counts(found):
    line = "callbacks = [lambda: data.resample()]"
    assert found(line + "\n" + in_last_epoch("pass")) == line


def test_a_variable_that_will_be_rebound_counts(found):
    assert found("for each in (other, data):\n each.epoch = 1\n step()") == "each.epoch = 1"
