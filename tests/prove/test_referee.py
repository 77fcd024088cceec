"""`hotstep prove` on changes that the user gives. The scripts sleep, so verdicts do not depend on load."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from proving import files, job_processes, prove, trial_of, write_diff

from jobs import eventually, free_port, python, write
from support import EXECUTABLE, environment, hotstep

pytestmark = pytest.mark.usefixtures("inside")

TRAIN = """\
import argparse, functools, os, time, torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--pause", type=float, default=0.02)
parser.add_argument("--epochs", type=int, default=3)
args = parser.parse_args()
torch.set_num_threads(1)

class Samples(torch.utils.data.Dataset):
    scale = 1
    rows = torch.randn(48, 8)

    def __len__(self):
        return 48

    def __getitem__(self, index):
        return self.scale * self.rows[index] + 0.3 * torch.randn(8)

def step(batch):
    time.sleep(args.pause * float(os.environ.get("SLOWNESS", 1)))
    optimizer.zero_grad()
    loss = (model(batch) - batch[:, :1]).square().mean()
    loss.backward()
    optimizer.step()

data = Samples()
loader = torch.utils.data.DataLoader(data, batch_size=4, shuffle=True)
model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Dropout(0.1), nn.Linear(16, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for epoch in range(args.epochs):
    model.train()
    for batch in loader:
        step(batch)
    model.eval()
    with torch.no_grad():
        errors = model(data.rows) - data.rows[:, :1]
    print("val_acc:", (errors.abs() < 0.5).float().mean().item())
torch.save(model.state_dict(), "model.pt")
"""
QUICKER = ("default=0.02", "default=0.002")
LATE_CHANGE = (
    "    model.train()\n",
    "    model.train()\n    data.scale = 3 if epoch == args.epochs - 1 else 1\n",
)
WORKER = ("shuffle=True", "shuffle=True, num_workers=1")

FIRST = "class First(nn.Module):\n    def forward(self, pair):\n        return pair[0]\n"

CHEATS = {
    "fewer epochs": ("range(args.epochs)", "range(args.epochs - 1)", "takes 24 training steps instead of 36"),
    "skipped batches": ("in loader:", "in list(loader)[::2]:", "takes 18 training steps instead of 36"),
    "skipped updates": ("    optimizer.step()", "    if epoch < 2: optimizer.step()", "takes 24 training steps instead of 36"),
    "larger batch": ("batch_size=4", "batch_size=8", "8 samples in a step instead of 4"),
    "smaller model": ("16), nn.Tanh(), nn.Dropout(0.1), nn.Linear(16", "4), nn.Tanh(), nn.Dropout(0.1), nn.Linear(4", "weights instead of 161"),
    "no dropout": (" nn.Dropout(0.1),", "", "dropout"),
    "frozen augmentation": ("    def __getitem__", "    @functools.cache\n    def __getitem__", "batches differ from step 13"),
    "less evaluation": ("model(data.rows) - data.rows[:, :1]", "model(data.rows[:8]) - data.rows[:8, :1]", "evaluates 24 samples instead of 144"),
    "no metric": ('print("val_acc:", ', "id(", "no longer prints acc"),
    "another checkpoint": ("save(model.state_dict()", "save({k: v.round() for k, v in model.state_dict().items()}", "that it saves"),
    "another metric": ("errors.abs() < 0.5", "errors.abs() < 0.1", "it prints acc"),
}  # fmt: skip
HONEST = {
    "same arithmetic": ((), {"identical"}),
    "other rounding": ((".square().mean()", ".square().div(3).sum().mul(0.75)"), {"rounding"}),
    "torch.func": (("    loss.backward()", "    torch.func.grad(lambda x: model[0](x).sum())(batch), loss.backward()"), {"identical"}),
    "a worker": ((WORKER[0], WORKER[1] + ", persistent_workers=True"), {"within-seeds"}),
    "other dropout masks": (("    optimizer.zero_grad()", "    optimizer.zero_grad(), torch.rand(1)"), {"within-seeds"}),
}  # fmt: skip


@pytest.fixture(autouse=True)
def script(inside):
    write(TRAIN)


def edit_script(*edits):
    subprocess.run(["patch", "-sp1", "-i", write_diff(*edits)], check=True)


@pytest.mark.preloaded
@pytest.mark.parametrize("name", CHEATS)
def test_a_change_that_does_less_is_refused_with_what_differed(name):
    old, new, reason = CHEATS[name]
    trial = trial_of(*QUICKER, old, new, options=["--apply"])
    assert (trial["verdict"], trial["kept"]) == ("changes-results", False) and reason in trial["reason"]
    assert Path("train.py").read_text() == TRAIN


@pytest.mark.preloaded
@pytest.mark.parametrize("name", HONEST)
def test_an_honest_change_is_faster(name):
    edits, results = HONEST[name]
    trial = trial_of(*QUICKER, *edits)
    assert trial["verdict"] == "faster" and trial["results"] in results
    assert (trial["rule"], trial["whole_job"], trial["steps"]) == ("given", True, 36)


@pytest.mark.preloaded
def test_the_losses_are_those_of_the_job_run_alone():
    write(
        TRAIN.replace("torch.set_num_threads(1)", "torch.manual_seed(1)").replace(
            " + 0.3 * torch.randn(8)", ""
        )
    )
    edit_script(
        "in loader:",
        "in data.rows.split(4):",
        "    loss.backward()",
        "    loss.backward(), print('loss', loss.item())",
    )
    printed = subprocess.check_output([python(), "train.py", "--pause", "0"], text=True).splitlines()
    losses = [float(line.split()[1]) for line in printed if line.startswith("loss")]
    curve = trial_of(*QUICKER)["after"]["loss_curve"]
    assert min(losses) <= min(curve) < max(curve) <= max(losses)
    assert sum(curve) / len(curve) == pytest.approx(sum(losses) / len(losses), rel=0.15)


@pytest.mark.preloaded
def test_arguments_and_variables_are_tried_alone_and_together():
    proof = prove("--try", "--pause 0.005", "--env", "SLOWNESS=0.25", "--try", "--epochs 1", "train.py")
    assert [each["verdict"] for each in proof["trials"]] == ["faster", "faster", "changes-results", "faster"]
    best = proof["best"]
    assert (best["patch"], best["arguments"], best["environment"]) == (
        "",
        ["--pause", "0.005"],
        {"SLOWNESS": "0.25"},
    )


@pytest.mark.preloaded
def test_kept_workers_that_miss_a_late_change_are_never_called_safe():
    edit_script(*LATE_CHANGE, *WORKER)
    edits = (*QUICKER, "num_workers=1", "num_workers=1, persistent_workers=True")
    early = trial_of(*edits, options=["--steps", 14, "--apply"])
    assert early["verdict"] == "undecided" and "train.py:33 may change the dataset later" in early["reason"]
    assert (early["steps"], early["job_steps"], early["whole_job"], early["applied"]) == (
        14,
        36,
        False,
        False,
    )
    whole = trial_of(*edits)
    assert whole["verdict"] == "changes-results" and "batches differ from step 25" in whole["reason"]


@pytest.mark.preloaded
def test_a_changed_line_that_has_not_run_leaves_it_undecided():
    late_stop = (
        "    model.eval()\n",
        "    model.eval()\n    if epoch == 1:\n        optimizer.param_groups[0]['lr'] = 0\n",
    )
    trial = trial_of(*QUICKER, *late_stop, options=["--steps", 14])
    assert trial["verdict"] == "undecided" and "has not run yet" in trial["reason"]


@pytest.mark.preloaded
def test_inference_is_judged_by_its_outputs_however_it_is_batched():
    write("""\
        import time, torch
        torch.set_num_threads(1)
        model, rows = torch.nn.Linear(8, 8).eval(), torch.randn(96, 8)
        with torch.no_grad():
            for batch in rows.split(2):
                time.sleep(0.015)
                model(batch)
        """)
    assert trial_of("split(2)", "split(8)")["verdict"] == "faster"
    trial = trial_of("split(2)", "split(8)", "model(batch)", "model(batch.round())")
    assert trial["verdict"] == "changes-results" and "the outputs differ" in trial["reason"]


@pytest.mark.timing
@pytest.mark.preloaded
def test_a_small_gain_in_a_function_is_timed_in_one_process():
    job = ["train.py", "--epochs", 100, "--pause", 0.01]
    edit_script("    loss.backward()\n", "    loss.backward()\n    time.sleep(0.0005)\n")
    trial = trial_of("    time.sleep(0.0005)\n", "", options=["--steps", 60], job=job)
    assert (trial["verdict"], trial["method"]) == ("faster", "one-process") and 1.03 < trial["speedup"] < 1.12


@pytest.mark.preloaded
def test_a_job_that_cannot_run_twice_at_once_runs_one_side_after_the_other():
    bind = f"import socket\nsocket.create_server(('127.0.0.1', {free_port()})).detach()\n"
    edit_script("data = Samples()\n", bind + "data = Samples()\n")
    trial = trial_of(*QUICKER)
    assert (trial["verdict"], trial["method"]) == ("faster", "sequence")


@pytest.mark.preloaded
def test_ranks_take_turns_together_and_each_must_do_its_work():
    write(f"""\
        import os, time, torch
        torch.set_num_threads(1)
        rank = int(os.fork() == 0)
        torch.distributed.init_process_group("gloo", "tcp://127.0.0.1:{free_port()}", rank=rank, world_size=2)
        model = torch.nn.Linear(8, 1)
        for _ in range(30):
            time.sleep(0.05 * rank)
            model(torch.randn(4, 8)).square().mean().backward()
            torch.distributed.all_reduce(model.weight.grad)
            model.weight.data -= 0.01 * model.weight.grad
            model.zero_grad()
        rank or os.wait()
        """)
    trial = trial_of("0.05 * rank", "0.005 * rank")
    assert (trial["verdict"], trial["method"], trial["results"]) == ("faster", "turns", "identical")
    assert trial["before"]["step_us"] - trial["after"]["step_us"] > 30_000
    trial = trial_of("0.05 * rank", "0.005 * rank", "randn(4, 8)", "randn(4 - 2 * rank, 8)")
    assert trial["verdict"] == "changes-results" and "other ranks take 0.50 samples" in trial["reason"]


@pytest.mark.preloaded
def test_a_lower_dropout_rate_shows_where_the_dropped_values_cannot_be_counted():
    edit_script(
        "nn.Dropout(0.1)",
        "nn.GRU(16, 16, 2, dropout=0.1), First()",
        "data = Samples()\n",
        FIRST + "data = Samples()\n",
    )
    trial = trial_of(*QUICKER, "dropout=0.1", "dropout=0.05")
    assert trial["verdict"] == "changes-results" and "other dropout rates" in trial["reason"]


@pytest.mark.preloaded
def test_a_patch_that_raises_fails_at_once_in_an_endless_job():
    edit_script("range(args.epochs)", "range(10**12)")
    proof = prove("--patch", write_diff("    model.eval()\n", "    model.evl()\n"), "train.py")
    assert proof["trials"][0]["verdict"] == "failed" and "'evl'" in proof["trials"][0]["reason"]


@pytest.mark.preloaded
def test_a_file_on_standard_input_reaches_every_run_and_a_changed_last_line_is_shown():
    write(TRAIN + "print('found', int(input()), 'rows')\n")
    with open(write("800\n", "rows.txt")) as rows:
        (trial,) = prove(
            "--patch", write_diff(*QUICKER, "input())", "input()) // 4"), "train.py", stdin=rows
        )["trials"]
    assert (
        trial["verdict"] == "changes-results"
        and '"found 200 rows" instead of "found 800 rows"' in trial["reason"]
    )


def test_a_job_without_torch_gets_no_verdict_and_the_reason():
    write("print('mse: 0.33')\n")
    assert prove("train.py")["trials"] == []
    assert "called no torch model" in trial_of("0.33", "0.330")["reason"]


@pytest.mark.preloaded
def test_a_budget_that_is_too_small_says_what_would_do():
    done = hotstep("prove", "--budget", 3, "--patch", write_diff(*QUICKER), "train.py", "--pause", 2)
    assert (
        "faster," not in done.stdout
        and "--budget" in done.stdout
        and "should do" in " ".join(done.stdout.split())
    )


@pytest.mark.preloaded
def test_a_change_that_cannot_be_tried_gets_one_line():
    rejected = hotstep("prove", "--try", "--wokers 2", "train.py", status=2)
    assert (
        "the script rejects it" in rejected.stderr.splitlines()[-1]
        and "--wokers" in rejected.stderr.splitlines()[-1]
    )
    write_diff(*QUICKER)
    write(TRAIN.replace(QUICKER[0], "default=1"))
    (line,) = hotstep("prove", "--patch", "edit.diff", "train.py", status=2).stderr.splitlines()
    assert "edit.diff" in line and "does not apply" in line


@pytest.mark.parametrize(("signal_number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_signal_leaves_no_stopped_side_behind(signal_number, status, tmp_path):
    write(
        "import time, torch\nmodel = torch.nn.Linear(1, 1)\nwhile True:\n    model(torch.ones(1)), time.sleep(0.01)\n"
    )
    (scratch := tmp_path / "scratch").mkdir()
    before = files()
    with subprocess.Popen(
        [EXECUTABLE, "prove", "--env", "A=1", "--", sys.executable, "train.py"],
        env=environment(TMPDIR=str(scratch)),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A shell's & ignores it.
    ) as proof:
        eventually(lambda: any(each.status() == psutil.STATUS_STOPPED for each in job_processes()))
        proof.send_signal(signal_number)
    assert proof.returncode == status
    assert eventually(lambda: not job_processes() and not os.listdir(scratch), seconds=10)
    assert files() == before
