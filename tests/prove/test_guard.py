"""The redirection alone, without the kernel's help: a script sees the same file system in a trial as outside one,
and leaves the real one as it was."""

import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import hotstep
from support import environment

PYTHON = """
import csv, glob, gzip, json, logging, os, pathlib, shutil, sqlite3, tempfile, zipfile
import numpy as np
P = pathlib.Path
for action in '''
open("log.txt", "a").write("more")
open("log.txt").read()
open("log.txt", "x")
P("config.json").write_text("{}")
os.rename("old/a.pt", "old/c.pt")
os.replace("config.json", "old/b.pt")
open("config.json")
sorted(os.listdir("old"))
os.rmdir("old")
shutil.copytree("old", "copy")
shutil.rmtree("old")
os.path.exists("old/deep/d.pt")
os.makedirs("old/deep")
os.listdir("old/deep")
shutil.move("kept", "moved")
open("link", "w").write("through")
open("target.txt").read()
os.symlink("log.txt", "latest")
P("latest").read_text()
os.remove("missing")
open("missing/file", "w")
os.truncate("log.txt", 2)
os.chmod("target.txt", 0o600)
os.fchmod(os.open("bytes.bin", os.O_RDONLY), 0o600)
os.stat("bytes.bin").st_mode
logging.FileHandler("target.txt").stream.write("logged")
np.save("array.npy", np.arange(3))
np.load("array.npy")
np.memmap("bytes.bin", mode="r+").fill(7)
open("bytes.bin", "rb").read()
sqlite3.connect("runs.db").execute("create table runs (loss)").rowcount
os.chdir("copy")
open("../new.txt", "w").write("up")
os.chdir("..")
'''.strip().splitlines():
    try:
        print(action, eval(action))
    except OSError as error:
        print(action, type(error))
print(sorted((str(each), each.is_file() and each.read_bytes()) for each in P().rglob("*")))
"""
TORCH = """
import os, torch, safetensors.torch
for name in ("old/a.pt", "modèle.pt"):
    torch.save({"w": torch.ones(2)}, name)
    print(torch.load(name), torch.load(name, mmap=True))
safetensors.torch.save_file({"w": torch.ones(3)}, "log.txt")
print(safetensors.torch.load_file("log.txt"))
torch.distributed.init_process_group("gloo", f"file://{os.getcwd()}/kept/store", rank=0, world_size=1)
class Writing(torch.utils.data.Dataset):
    def __getitem__(self, index):
        return open(f"kept/{index}", "w").write("x")
print(list(torch.utils.data.DataLoader(Writing(), sampler=range(2), num_workers=1)), sorted(os.listdir("kept")))
"""
NATIVE = """
import os, tokenizers
tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0}, []))
os.mkdir("new")
for name in ("config.json", "new/tokenizer.json"):
    tokenizer.save(name)
    print(tokenizers.Tokenizer.from_file(name).get_vocab())
for folder in ("old", "new"):
    tokenizer.model.save(folder)
    print(sorted(os.listdir(folder)))
"""


def contents(folder):
    """The mode and the bytes of everything below `folder`."""
    return {path: (path.lstat().st_mode, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


@pytest.fixture
def run(tmp_path):
    """Runs a script in a trial, or in a plain copy of the project, and checks that the project is unchanged."""
    project = tmp_path / "project"
    for name in (
        "log.txt",
        "config.json",
        "target.txt",
        "bytes.bin",
        "kept/e",
        "old/a.pt",
        "old/b.pt",
        "old/deep/d.pt",
    ):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(name)
    (project / "link").symlink_to("target.txt")

    def run(source, in_trial, variation="0:0:0:0"):
        folder, variables = project, {}
        if in_trial:
            shutil.rmtree(trial := tmp_path / "scratch" / "1", ignore_errors=True)
            trial.mkdir(parents=True)
            boot = f"{Path(hotstep.__file__).parent / '_boot'}:{tmp_path}"
            variables = {"PYTHONPATH": boot, "HOTSTEP_TRIAL": str(trial), "HOTSTEP_RUN": str(trial)}
            variables |= {"HOTSTEP_VARIATION": variation, "HOTSTEP_REAL_FOLDERS": f"/dev\n/proc\n{trial}"}
        else:
            folder = shutil.copytree(project, tmp_path / "real", symlinks=True)
        before = contents(project)
        argv = [sys.executable, "-c", textwrap.dedent(source)]
        output = subprocess.check_output(
            argv, cwd=folder, env=environment(**variables), text=True, timeout=120
        )
        assert contents(project) == before
        return output.splitlines()

    return run


@pytest.mark.parametrize("source", [PYTHON, TORCH, NATIVE], ids=["python", "torch", "native"])
def test_file_operations_give_the_same_results_in_a_trial(run, source):
    assert run(source, in_trial=True) == run(source, in_trial=False)


def test_a_script_that_does_not_seed_itself_is_seeded(run):
    source = "import random, numpy.random as r; print(random.random(), r.rand(), r.default_rng().random())"
    assert run(source, in_trial=True) == run(source, in_trial=True) != run(source, in_trial=False)


def test_a_variation_survives_restoring_the_random_streams(run):
    source = """
        import torch
        loader = torch.utils.data.DataLoader(range(20), 20, shuffle=True)
        with torch.random.fork_rng():
            list(loader)
        print(*loader)"""
    assert run(source, True, "3:1:0:0") != run(source, True, "3:2:0:0")


def test_a_tracker_is_off_even_if_the_script_asks_for_it(run, tmp_path):
    (tmp_path / "wandb.py").write_text("import os\ndef init(mode): print(mode, os.environ['WANDB_MODE'])")
    assert run("import wandb; wandb.init(mode='online')", in_trial=True) == ["disabled disabled"]
