"""`hotstep prove` with its own patches. The scripts sleep rather than compute, so verdicts do not depend on load."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
from proving import files, job_processes, prove

from jobs import QUICK_IMPORT, eventually, write
from support import EXECUTABLE, environment, hotstep, refusal

pytestmark = pytest.mark.usefixtures("inside")

DATA = """\
import fcntl, os, subprocess, sys, time, torch

class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 60

    def __getitem__(self, index):
        is_worker = torch.utils.data.get_worker_info() is not None
        {}
        return torch.randn(8)

loader = torch.utils.data.DataLoader(Samples(), batch_size=2)  # stays
"""
# The weights are updated by hand, because constructing the first optimizer takes seconds of imports.
TRAIN = (
    QUICK_IMPORT.format("os, torch")
    + """\
from data import loader
torch.set_num_threads(1)
model = torch.nn.Linear(8, 1)
for batch in loader:
    model(batch).square().mean().backward()
    with torch.no_grad():
        for weights in model.parameters():
            weights -= 0.01 * weights.grad
            weights.grad = None
    torch.save(model.state_dict(), "model.pt") if not os.path.exists("done") else None
    open("done", "w").close()
"""
)


def job(per_sample):
    """Writes a job whose dataset runs the statement `per_sample` for each sample, and returns its script."""
    write(DATA.format(per_sample), "data.py")
    Path("model.pt").write_text("precious")
    return write(TRAIN)


@pytest.mark.preloaded
def test_a_patch_that_changes_the_results_is_left_to_the_user_with_both_curves():
    write(f"""\
        {QUICK_IMPORT.format("time, torch, torch._dynamo")}
        torch.set_num_threads(1)
        model, x = torch.nn.Linear(8, 1), torch.randn(64, 8)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
        for _ in range(60):
            model(x).square().mean().backward()
            optimizer.step()
            time.sleep(0.02)
        """)
    before = files()
    (trial,) = prove("--apply", "-m", "train")["trials"]
    assert (trial["rule"], trial["verdict"]) == ("missing-zero-grad", "changes-results")
    assert "+    optimizer.zero_grad()\n" in trial["patch"] and files() == before
    assert max(trial["after"]["loss_curve"][-5:]) < max(trial["before"]["loss_curve"][-5:]) / 10


def test_a_patch_that_wins_is_applied_as_it_was_printed_and_nothing_else_is_touched():
    script, before = job("time.sleep(0.015)"), files()
    Path(".git").mkdir()
    (trial,) = prove("--apply", "--learn", "--budget", 200, script)["trials"][:1]
    (lesson,) = Path(".hotstep").glob("*.lesson")
    assert lesson.read_bytes().split(b"+")[-1].strip() == b"data-loading"
    assert (trial["rule"], trial["file"], trial["verdict"]) == ("data-loading", "data.py", "faster")
    assert 1.3 < trial["interval"][0] < trial["speedup"] < trial["interval"][1]
    assert trial["losses"] == "within-seeds" and trial["applied"] and trial["also_tried"]
    assert trial["after"]["peak_bytes"] > trial["before"]["peak_bytes"]
    assert Path("data.py").read_text().endswith("persistent_workers=True)  # stays\n")
    subprocess.run(["patch", "-sRp1"], input=trial["patch"], text=True, check=True)
    assert files() == before


@pytest.mark.timing
@pytest.mark.preloaded
def test_slow_first_steps_count_against_neither_side():
    script = job("time.sleep(0.3 if 2 <= index < 8 else 0.015)")
    trial = prove("--budget", 200, "--steps", 24, script)["trials"][0]
    assert "num_workers" in trial["title"] and 30_000 < trial["before"]["step_us"] < 60_000


def test_a_patch_that_does_not_help_is_not_applied():
    """It would seem to help, if the workers made batches during the other side's turn."""
    script = job(
        "with open(__file__) as lock: fcntl.flock(lock, fcntl.LOCK_EX); time.sleep(0.002 + 0.002 * is_worker)"
    )
    write(
        Path("data.py").read_text().replace("60", "480").replace("batch_size=2", "batch_size=16"), "data.py"
    )
    before = files()
    (trial,) = prove("--apply", script)["trials"]
    assert trial["verdict"] == "slower" and 0.4 < trial["speedup"] < 0.9
    assert files() == before


@pytest.mark.preloaded
def test_a_patch_that_crashes_has_failed_with_the_reason():
    done = hotstep(
        "prove", "--ignore", "tiny-batch", job("time.sleep(0.01); assert not is_worker, 'no forks'")
    )
    assert "several times" in done.stderr.splitlines()[0]
    assert "data-loading: failed\n" in done.stdout and "it crashed: AssertionError: no forks" in done.stdout


def test_a_patch_that_hangs_has_failed_and_leaves_no_process():
    script = job("subprocess.run(['setsid', 'sleep', '999']) if 'HANG' in os.environ else None")
    (trial,) = prove("--env", "HANG=1", script)["trials"]
    assert trial["verdict"] == "failed" and trial["speedup"] is None and "it hung" in trial["reason"]
    assert job_processes() == []


@pytest.mark.parametrize(("signal_number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_signal_leaves_no_process_and_no_scratch_folder(signal_number, status, tmp_path):
    write("import os, time\nif not os.fork(): os.setsid()\ntime.sleep(999)")
    (scratch := tmp_path / "scratch").mkdir()
    with subprocess.Popen(
        [EXECUTABLE, "prove", "train.py"],
        env=environment(TMPDIR=str(scratch)),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A shell's & ignores it.
    ) as proof:
        eventually(lambda: sum("train.py" in each.cmdline()[1:2] for each in job_processes()) == 2)
        proof.send_signal(signal_number)
    assert proof.returncode == status
    assert eventually(lambda: not job_processes() and not any(scratch.iterdir()), seconds=10)


def test_a_job_that_fails_by_itself_is_shown_and_refused():
    done = hotstep("prove", "--", sys.executable, write("raise KeyError('lr')"), status=2)
    assert (
        "  | Traceback" in done.stderr
        and "fails without any patch; it crashed: KeyError: 'lr'" in done.stderr
    )


def test_bad_calls_are_refused():
    assert "looks like source" in refusal("prove", "-o", write("pass"), "train.py")
    assert "nonsense" in refusal("prove", "--apply=nonsense", "train.py")
    assert "--budget" in refusal("prove", "--budget", 0, "train.py")
    assert "missing.py" in refusal("prove", "missing.py")
