"""The planned length of a job, asked at its first step, is the number of steps that it goes on to take."""

import sys
from types import SimpleNamespace

import pytest

from hotstep._trial.job_length import planned_steps

PRELUDE = """
import argparse, itertools, torch
from torch.utils.data import DataLoader
args = argparse.Namespace(epochs=3, sizes={"batch": 4})
loader = DataLoader(range(10), batch_size=2)
"""


def first_answer_and_steps(tmp_path, script, **names):
    """step() is compiled as library code, whose frames do not count."""
    answers = []
    ask = {"answers": answers, "sys": sys, "planned_steps": planned_steps}
    step = eval("lambda: answers.append(answers or planned_steps(sys._getframe()))", ask)
    path = tmp_path / "job.py"
    path.write_text(PRELUDE + script)
    exec(compile(path.read_text(), path, "exec"), {"step": step, **names})
    return answers[0], len(answers)


KNOWN = {
    "functions": "def train(data):\n for i, x in enumerate(data, 1):\n  step()\nfor e in range(1, args.epochs + 1):\n train(loader)",
    "zip": "for x in zip(loader, reversed([1, 2, 3])):\n step()",
    "subscript": "for i in range(0, len(loader.dataset), args.sizes['batch']):\n step()",
    "islice": "for x in itertools.islice(itertools.cycle(loader), 7):\n step()",
    "split": "for rows in torch.randperm(10).split(4):\n step()",
    "tqdm": "from tqdm import tqdm, trange\nfor e in trange(2):\n bar = tqdm(loader)\n for x in bar:\n  step()",
    "comprehension": "def train():\n data = loader\n return [step() for x in data]\nfor e in [1, 2]:\n train()",
    "comprehension as an argument": "def train(data):\n for x in data:\n  step()\ntrain([x for x in loader])",
    "while": "n = 1\nwhile n <= 9:\n step()\n n += 2",
    "while over epochs": "n = 0\nwhile n < 10:\n for x in loader:\n  step()\n  n += 1",
    "else": "for e in range(4):\n pass\nelse:\n for x in loader:\n  step()",
    "accumulation": "for e in range(3):\n for i, x in enumerate(loader):\n  if (i + 1) % 2 == 0:\n   step()",
    "last batch": "for e in range(3):\n for i, x in enumerate(loader):\n  if (i + 1) % 2 == 0 or i == 4:\n   step()",
}


@pytest.mark.parametrize("script", KNOWN.values(), ids=KNOWN)
def test_the_plan_is_what_the_job_goes_on_to_do(tmp_path, script):
    planned, steps = first_answer_and_steps(tmp_path, script)
    assert planned == steps


UNKNOWN = {
    "generator": "items = (x for x in range(3))\nfor x in items:\n step()",
    "while": "items = [1, 2, 3]\nwhile items:\n items.pop()\n step()",
    "call": "sizes = [3]\nfor x in range(sizes.pop()):\n sizes.append(9)\n step()",
    "property": "class Plan:\n @property\n def size(self): return 3\nplan = Plan()\nfor x in range(plan.size):\n step()",
}


@pytest.mark.parametrize("script", UNKNOWN.values(), ids=UNKNOWN)
def test_nothing_is_called_or_consumed_to_learn_a_length(tmp_path, script):
    assert first_answer_and_steps(tmp_path, script) == (None, 3)


LIGHTNING = {"max_epochs": 4, "num_training_batches": 9, "accumulate_grad_batches": 2}


@pytest.mark.parametrize(
    ("module", "method", "fields", "expected"),
    [
        ("lightning.pytorch.trainer.trainer", "fit", {**LIGHTNING, "max_steps": -1}, 20),
        ("pytorch_lightning.trainer.trainer", "fit", {**LIGHTNING, "max_steps": 7}, 7),
        ("transformers.trainer", "train", {"state": SimpleNamespace(max_steps=11)}, 11),
    ],
)
def test_a_trainer_gives_its_own_figure(tmp_path, module, method, fields, expected):
    library = {"__name__": module}
    exec(f"def {method}(self, step): step()", library)
    names = {"run": library[method], "trainer": SimpleNamespace(**fields)}
    assert (
        first_answer_and_steps(tmp_path, "for fold in range(2):\n run(trainer, step)", **names)[0]
        == 2 * expected
    )
