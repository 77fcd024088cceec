"""The engine's tokens and arithmetic, against PyTorch's."""

import gzip
import json
import os
import re
import subprocess

import numpy as np
import pytest
import torch

from hotstep import _engine
from jobs import python
from network import CLASSES, FEATURES, TOKEN, Batch, Network
from support import FIXTURES, ROOT

WEIGHTS = (ROOT / "src" / "classifier" / "weights.bin").read_bytes()
LOOP = FIXTURES / "model" / "loop.json.gz"


def tokens_of(path):
    return np.frombuffer(_engine.timeline(_engine.load(os.fsencode(path), 0))[0], TOKEN)


def random_tokens(count):
    rng, tokens = np.random.default_rng(count), np.zeros(count, TOKEN)
    tokens["kind"][:, :4] = rng.integers(0, [64, 64, 7, 4], (count, 4))
    tokens["features"] = rng.random((count, len(FEATURES)))
    return tokens


@pytest.mark.parametrize(
    "source", [LOOP, FIXTURES / "run-v1-full", 1, 37, 128], ids=lambda each: str(each)[-12:]
)
def test_c_matches_torch(source):
    tokens = random_tokens(source) if isinstance(source, int) else tokens_of(source)
    network = Network.unpack(WEIGHTS).requires_grad_(False)
    reading = network(Batch.of([tokens]))
    summary = network.embed(reading)
    probabilities, ours, attention = (
        torch.tensor(np.frombuffer(each, "f4")) for each in _engine.infer(tokens.tobytes())
    )
    assert (probabilities - network.last(summary)[0].sigmoid()).abs().max() < 1e-4
    assert (ours - summary[0]).abs().max() < 1e-4
    assert (attention.view(len(CLASSES), -1)[:, : len(tokens)] - reading.attention[0]).abs().max() < 1e-4


def test_both_sides_agree_on_the_layout():
    header = (ROOT / "src" / "classifier" / "tokens.h").read_text()
    assert tuple(name.lower() for name in re.findall(r"^    HS_F_(\w+),", header, re.MULTILINE)) == FEATURES
    assert Network.unpack(WEIGHTS).pack() == WEIGHTS and len(WEIGHTS) < 1e6


def test_tokens_depend_on_neither_speed_nor_names(write_trace):
    events = [each for each in json.loads(gzip.decompress(LOOP.read_bytes()))["traceEvents"] if "dur" in each]
    began = min(each["ts"] for each in events)
    slower = [each | {"ts": (each["ts"] - began) * 7, "dur": each["dur"] * 7} for each in events]
    longest = max((each for each in slower if each["name"] == "aten::stack"), key=lambda each: each["dur"])
    slower.append(longest | {"cat": "user_annotation", "name": "python_loop", "args": {}})
    before, after = tokens_of(LOOP), tokens_of(write_trace(slower))
    assert before["kind"].tolist() == after["kind"].tolist()
    assert np.abs(before["features"] - after["features"]).max() < 0.01


@pytest.mark.preloaded
def test_the_generator_resumes_and_the_trainer_learns_from_its_runs(tmp_path):
    from runs import read_runs
    from train import fit, labels_of, predict

    (tmp_path / "00001").mkdir()
    subprocess.run([python(), ROOT / "training" / "generate.py", tmp_path, "--runs", "7"], check=True)
    (tmp_path / "00001").rmdir()
    runs = read_runs(tmp_path)
    assert len(runs) == 6 and len({run.family for run in runs}) == 6
    assert torch.equal(predict(fit(runs, 150), runs).scores > 0, labels_of(runs) > 0)
