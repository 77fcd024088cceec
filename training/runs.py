"""Loads the runs that generate.py recorded, tokenized by the engine itself."""

from __future__ import annotations

import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt

from hotstep import _engine
from network import CLASSES, RULES, TOKEN, Tokens


@dataclass
class Run:
    path: Path
    family: str
    view: str  # See Plan.view.
    tokens: Tokens
    labels: npt.NDArray[np.float32]  # (classes,)
    planted: npt.NDArray[np.bool_]  # (classes, tokens): most of the token's time is in that fault's code.
    warned: set[str]  # The rules that gave a warning or an error.


def read_run(folder: Path) -> Run:
    plan = json.loads((folder / "plan.json").read_text())
    results = _engine.load(os.fsencode(folder / "run"), 0)
    packed, op_events = _engine.timeline(results)
    tokens = np.frombuffer(packed, TOKEN)
    labels = [rule in plan["faults"] for rule in RULES] + [not plan["faults"]]
    # The extra column takes the events whose token is -1: those that were left out.
    planted_minus_other_ns = np.zeros((len(CLASSES), len(tokens) + 1))
    for rule in plan["faults"]:
        for token, ns, functions in op_events:
            is_planted = rule.replace("-", "_") in functions
            planted_minus_other_ns[CLASSES.index(rule), token] += ns if is_planted else -ns
    findings = json.loads(_engine.render(results, "json"))["findings"]
    warned = {each["rule"] for each in findings if each["severity"] != "note"}
    return Run(
        folder / "run",
        plan["family"],
        plan["view"],
        tokens,
        np.array(labels, "f4"),
        planted_minus_other_ns[:, :-1] > 0,
        warned,
    )


def read_runs(folder: Path) -> list[Run]:
    """Loads every finished run in `folder` that has any tokens."""
    with ThreadPoolExecutor() as pool:
        runs = pool.map(read_run, sorted(each for each in folder.iterdir() if each.name.isdigit()))
        return [run for run in runs if len(run.tokens)]
