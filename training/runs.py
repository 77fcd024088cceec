"""The generator's runs, as the engine tokenizes them."""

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
    view: str
    tokens: Tokens
    labels: npt.NDArray[np.float32]  # (classes,)
    planted: npt.NDArray[np.bool_]  # (classes, tokens): whether it is mostly in the fault's function.
    warned: set[str]  # By the rules.


def read_run(folder: Path) -> Run:
    plan = json.loads((folder / "plan.json").read_text())
    results = _engine.load(os.fsencode(folder / "run"), 0)
    packed, beats = _engine.timeline(results)
    tokens = np.frombuffer(packed, TOKEN)
    labels = [rule in plan["faults"] for rule in RULES] + [not plan["faults"]]
    balance = np.zeros((len(CLASSES), len(tokens) + 1))
    for rule in plan["faults"]:
        for token, ns, functions in beats:
            balance[CLASSES.index(rule), token] += ns if rule.replace("-", "_") in functions else -ns
    findings = json.loads(_engine.render(results, "json"))["findings"]
    warned = {each["rule"] for each in findings if each["severity"] != "note"}
    return Run(
        folder / "run",
        plan["family"],
        plan["view"],
        tokens,
        np.array(labels, "f4"),
        balance[:, :-1] > 0,
        warned,
    )


def read_runs(folder: Path) -> list[Run]:
    with ThreadPoolExecutor() as pool:
        runs = pool.map(read_run, sorted(each for each in folder.iterdir() if each.name.isdigit()))
        return [run for run in runs if len(run.tokens)]
