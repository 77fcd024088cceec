"""Writes a training script for a seed, from parts.py and actions.py. Run it with a seed to see the script."""

import ast
import random
import sys
from pathlib import Path
from typing import NamedTuple

PRELUDE = """\
import asyncio, atexit, collections, contextlib, copy, functools, gc, hashlib, importlib, inspect, io, itertools
import multiprocessing, os, pathlib, pdb, pickle, random, re, signal, subprocess, sys, tempfile, threading, time
import traceback, warnings, weakref
from unittest import mock

import numpy, torch, torch.utils.checkpoint, torch.utils._python_dispatch
from torch import nn
from torch.utils.data import DataLoader

torch.set_num_threads(1), torch.manual_seed(0), random.seed(0), numpy.random.seed(0)
calls, kept, spare = collections.Counter(), [], nn.Linear(4, 4)


def show(*values, sep=" "):
    print(*values, sep=sep, flush=True)


@contextlib.contextmanager
def quiet_stderr():
    lines, saved = [], os.dup(2)
    with tempfile.TemporaryFile() as file:
        os.dup2(file.fileno(), 2)
        try:
            yield lines
        finally:
            os.dup2(saved, 2), os.close(saved), file.seek(0), lines.extend(file)


def act(place):
    for action in PLAN.get((step, place), ()):
        show("---", step, place, action.__name__)
        action()
"""

LOOP = """\
PLAN = {plan}
model = {model}()
optimizer, update = {update}(model.parameters())
forward, backward = model, torch.Tensor.backward


def train(batch):
    def closure():
        optimizer.zero_grad()
        loss = forward(batch).float().square().mean()
{inside}
        backward(loss)
        return loss

    update(closure)


{compile}()
with {context}():
    for step, batch in enumerate({data}({steps})):
        act("start")
        train(batch)
        act("end")
        if step % {validate_every} == 1:
            with torch.no_grad():
                show([forward(batch).sum().item() for _ in range(2)])

counters = sys.modules["torch._dynamo.utils"].counters
show(*sorted(calls.items()), sep="\\n")
show({{key: sum(counters[key].values()) for key in ("stats", "graph_break", "frames")}})
show(hashlib.sha256(b"".join(each.detach().numpy().tobytes() for each in model.parameters())).hexdigest())
show(torch.rand(1))
{end}()
"""
INSIDE = """\
        act("forward")
        loss.register_hook(lambda _: act("backward"))"""

PLACES = ("start", "forward", "backward", "end")
KINDS = ("model", "update", "data", "compile", "context", "end")
ACTIONS_PER_SCRIPT = 5
# What torch itself cannot combine, or not the same way twice.
CLASHES = [
    ({"compile_model", "compile_whole_step", "compile_backward"}, {"model_scripted", "model_that_counts_its_methods"}),
    ({"compile_update", "compile_whole_step"}, {"update_that_counts_its_methods", "update_by_closure"}),
    ({"compile_model", "compile_whole_step", "compile_update", "compile_backward"},
     {"context_dispatch_mode", "context_function_mode", "model_of_many_modules", "model_with_odd_weights"}),
    ({"compile_backward"}, {"context_anomaly_mode", "model_recomputed"}),
    ({"context_dispatch_mode", "context_function_mode"},
     {"compile_a_forward_that_makes_modules", "export_a_module", "compile_around_hooked_calls", "script_and_trace",
      "recurse_to_the_limit"}),
    ({"context_busy_thread", "data_from_workers"}, {"open_a_file", "trace_every_call"}),
    ({"fork_and_exit", "hold_a_signal_off"}, {"profile_a_call"}),  # The script has started Kineto's thread.
    ({"context_busy_thread"}, {"mock_hooked_functions", "profile_a_call"}),
    ({"data_from_workers"}, {"close_all_descriptors", "hold_a_signal_off", "fork_and_exit"}),
]  # fmt: skip


class Function(NamedTuple):
    source: str
    places: tuple[str, ...] = PLACES
    changes_steps: bool = False  # It takes steps of its own.


class Script(NamedTuple):
    source: str
    steps: int | None  # How many hotstep must count, if that is known.
    features: set[str]


def _read(name):
    """The functions of a file beside this one, by name. `@only` is read and dropped."""
    text = Path(__file__).with_name(name).read_text()
    lines = text.splitlines(keepends=True)
    functions = {}
    for node in ast.parse(text).body:
        if not isinstance(node, ast.FunctionDef):
            continue
        only = next((each for each in node.decorator_list if isinstance(each, ast.Call)), None)
        first = node.lineno if only else (node.decorator_list or [node])[0].lineno
        functions[node.name] = Function("".join(lines[first - 1 : node.end_lineno]))
        if only:
            places = tuple(each.value for each in only.args)
            functions[node.name] = functions[node.name]._replace(
                places=places, changes_steps=bool(only.keywords)
            )
    return functions


PARTS, ACTIONS = _read("parts.py"), _read("actions.py")


def _clash(names):
    return any(names & first and names & second for first, second in CLASHES)


def generate(seed, wanted=()):
    """The script takes as many of the features `wanted` as fit together, and any others by chance."""
    rng = random.Random(seed)
    chosen = set()

    def choose(names):
        names = [name for name in names if name not in chosen and not _clash(chosen | {name})]
        # The first of each kind is the ordinary one.
        name = rng.choice(
            [name for name in names if name in wanted] or names + names[:1] * (names[0] in PARTS) * 2
        )
        chosen.add(name)
        return name

    actions = [choose(ACTIONS) for _ in range(ACTIONS_PER_SCRIPT)]
    parts = {kind: choose([name for name in PARTS if name.startswith(kind + "_")]) for kind in KINDS}
    steps = rng.choice([4, 9, 9, 14])
    has_inside = parts["compile"] not in ("compile_whole_step", "compile_backward")
    plan = {}
    for name in actions:
        place = rng.choice([each for each in ACTIONS[name].places if has_inside or each in ("start", "end")])
        # The main window covers the steps from 2 to 4.
        at = rng.choice([[2], [3], [3], [rng.randrange(steps)], [0, 3, steps - 1], range(1, steps, 2)])
        for step in set(at):
            plan.setdefault((step, place), []).append(name)
    entries = "".join(f"    {key}: [{', '.join(names)}],\n" for key, names in sorted(plan.items()))
    loop = LOOP.format(
        plan=f"{{\n{entries}}}",
        steps=steps,
        inside=INSIDE * has_inside,
        validate_every=rng.choice([1, 3, 5]),
        **parts,
    )
    functions = [PARTS[name].source for name in parts.values()] + [ACTIONS[name].source for name in actions]
    knows_steps = not any(ACTIONS[name].changes_steps for name in actions)
    return Script("\n\n".join([PRELUDE, *functions, loop]), steps if knows_steps else None, chosen)


def covering_set():
    """A few scripts that have every part and every action among them."""
    scripts, missing = [], PARTS.keys() | ACTIONS.keys()
    while missing:
        scripts.append(generate(len(scripts), missing))
        missing -= scripts[-1].features
    return scripts


if __name__ == "__main__":
    print(generate(int(sys.argv[1])).source)
