"""`hotstep run`, from outside: the job must not be able to tell, and nothing may be lost."""

import os
import signal
import subprocess
import sys
import textwrap

import psutil
import pytest

from jobs import MANUAL_TRAINING, TRAINING, steps, write
from support import EXECUTABLE, ROOT, by_name, environment, hotstep, refusal, report, top

pytestmark = pytest.mark.usefixtures("inside")


@pytest.mark.timing
@pytest.mark.preloaded
def test_the_demo_names_each_fault_at_its_line():
    script = ROOT / "examples" / "lstm_slow.py"
    summary = hotstep("run", "-o", "run", script, "--epochs", 1).stderr
    findings = {
        finding["rule"]: finding for finding in report("run")["findings"] if finding["severity"] == "warning"
    }
    lines = script.read_text().splitlines()
    assert set(findings) == {"data-loading", "tiny-batch", "missing-no-grad"} and all(
        rule in summary for rule in findings
    )
    assert summary.endswith("lstm_slow.py --epochs 1\n")
    assert "train_loader = " in lines[findings["data-loading"]["line"] - 1]
    assert "complex(" in lines[findings["data-loading"]["related"][0]["line"] - 1]
    assert "batch_size=1" in lines[findings["tiny-batch"]["line"] - 1]
    assert "scores = model(frames)" in lines[findings["missing-no-grad"]["line"] - 1]


@pytest.mark.timing
@pytest.mark.preloaded
def test_the_fixed_demo_gets_no_warning():
    summary = hotstep("run", "-o", "run", ROOT / "examples" / "lstm_fast.py").stderr
    assert "Where the time goes" in summary and "problem" not in summary
    hotstep("report", "run", "--fail-on", "warning")


def test_the_job_cannot_tell():
    write(TRAINING + textwrap.dedent("""
        import random, warnings
        random.seed(0)
        print(sys.argv, __name__, sys.path, input(), "\\d")
        for i in range(9):
            warnings.warn("said once")
            print(step().hex(), random.random())
        print(torch.rand(1).item(), [weight.tolist() for weight in model.parameters()])
        step(torch.ones(3, 3))"""))  # fmt: skip
    words = ["train.py", "--steps", "1", "a b"]
    plain = subprocess.run([sys.executable, *words], input=b"typed\n", capture_output=True, env=environment())
    watched = hotstep("run", "-o", "run", *words, input=b"typed\n", status=1)
    assert watched.stdout == plain.stdout.decode() and "shapes cannot be multiplied" in plain.stderr.decode()
    assert watched.stderr.startswith(plain.stderr.decode() + "\nThe job failed with status 1.")
    assert steps() == 9


@pytest.mark.parametrize(
    "job", [["-m", "train"], ["--", "sh", "-c", f"'{sys.executable}' train.py"]], ids=["module", "command"]
)
def test_steps_ends_any_job_cleanly(job):
    write(TRAINING + "try:\n    while True:\n        step()\nfinally:\n    print('tidied')")
    assert hotstep("run", "-o", "run", "--steps", 7, "--window", "4:2", *job).stdout == "tidied\n"
    assert steps() == 7 and report("run")["ranks"][0]["steps"]["timed"] == 4
    assert by_name(top("run"))["aten::linear"]["calls"] == 2


def test_no_window_and_python_m():
    write(MANUAL_TRAINING + "for _ in range(6): step()\nsys.exit(3)")
    done = subprocess.run(
        [sys.executable, "-m", "hotstep", "run", "--no-window", "train.py"], capture_output=True, text=True
    )
    assert done.returncode == 3 and "6 steps" in done.stderr
    assert top("hotstep-runs/train-0001") == []


@pytest.mark.parametrize(("ending", "status"), [("os.kill(os.getpid(), 9)", 137), ("os._exit(5)", 5)])
def test_a_job_that_dies_in_its_window_keeps_its_steps(ending, status):
    hotstep(
        "run", "-o", "run", write(MANUAL_TRAINING + f"for _ in range(3): step()\n{ending}"), status=status
    )
    assert steps() == 3 and report("run")["job"]["exit_status"] == status


def test_a_signal_reaches_the_job_and_its_memory_is_measured():
    write(
        MANUAL_TRAINING
        + "for _ in range(8): step()\nprint(os.getpid(), flush=True)\nimport time\ntime.sleep(100)"
    )
    with subprocess.Popen(
        [EXECUTABLE, "run", "-o", "run", "train.py"], stdout=subprocess.PIPE, env=environment()
    ) as run:
        resident = psutil.Process(int(run.stdout.readline())).memory_info().rss
        run.send_signal(signal.SIGTERM)
    assert run.returncode == 128 + signal.SIGTERM and steps() == 8
    assert report("run")["job"]["peak_rss_bytes"] == pytest.approx(resident, rel=0.1)


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.preloaded
def test_loader_workers_are_no_ranks_and_are_not_profiled(start):
    write(TRAINING + textwrap.dedent(f"""
        def collate(rows):
            assert sys.gettrace() is None
            return torch.nn.Linear(8, 8)(torch.stack(rows)).detach()
        loader = torch.utils.data.DataLoader(torch.ones(64, 8), 32, num_workers=1, collate_fn=collate, multiprocessing_context="{start}")
        if __name__ == "__main__":
            for epoch in range(2):
                for x in loader:
                    step(x)"""))  # fmt: skip
    hotstep("run", "-o", "run", "train.py")
    assert [rank["steps"]["count"] for rank in report("run")["ranks"]] == [4]


@pytest.mark.preloaded
def test_training_on_another_thread():
    write(TRAINING + "import threading\nthreading.Thread(target=lambda: [step() for _ in range(4)]).start()")
    assert "outside the main thread" in hotstep("run", "-o", "run", "train.py").stderr
    assert steps() == 4


@pytest.mark.preloaded
def test_a_recorder_that_fails_warns_once_and_the_job_goes_on():
    write(
        TRAINING
        + "for i in range(9):\n    step()\n    if i == 0:\n        import hotstep._recorder.session as h; h.current().window = None\nprint('done')"
    )
    done = hotstep("run", "-o", "run", "train.py")
    assert done.stdout == "done\n" and done.stderr.count("hotstep: recording stopped early") == 1
    assert steps() == 2


@pytest.mark.parametrize(
    ("source", "words"),
    [("print(1)", "never imported torch"), ("import torch; torch.ones(1)", "no step was taken")],
)
def test_a_job_with_nothing_to_record_is_told_so(source, words):
    assert words in hotstep("run", "-o", "run", write(source)).stderr
    answer = report("run")
    assert words in answer["warnings"][0] and answer["ranks"][0]["steps"] is None


def test_an_existing_sitecustomize_still_runs(tmp_path):
    os.mkdir("site")
    write("MARK = 1; print('theirs')", "site/sitecustomize.py")
    done = hotstep(
        "run",
        write("import sitecustomize; print(sitecustomize.MARK)"),
        env={"PYTHONPATH": str(tmp_path / "site")},
    )
    assert done.stdout == "theirs\n1\n"


def test_a_python_that_cannot_load_the_engine_warns_once():
    write("pass", "torch.py")
    write("import sys\nsys.modules['hotstep._engine'] = None\nimport torch\nprint('ran')")
    done = hotstep("run", "--", "sh", "-c", f"'{sys.executable}' train.py; '{sys.executable}' train.py")
    assert done.stdout == "ran\nran\n" and done.stderr.count("hotstep: cannot record") == 1


def test_a_python_whose_gil_is_off_is_left_alone():
    write("pass", "torch.py")
    job = write(
        "import sys\nsys._is_gil_enabled = lambda: False\nimport torch\nprint('hotstep._engine' in sys.modules)"
    )
    done = hotstep("run", job)
    assert done.stdout == "False\n" and "(its GIL is off); set PYTHON_GIL=1. The job runs on." in done.stderr


def test_the_active_environment_is_used(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "other"], check=True)
    write("import sys; print(sys.prefix)")
    assert hotstep("run", "train.py", env={"VIRTUAL_ENV": str(tmp_path / "other")}).stdout.strip() == str(
        tmp_path / "other"
    )
    assert hotstep("run", "train.py").stdout.strip() == sys.prefix


def test_a_run_is_never_overwritten():
    write("open('ran', 'a').write('x')")
    for _ in range(2):
        hotstep("run", "train.py")
    assert sorted(os.listdir("hotstep-runs")) == ["train-0001", "train-0002"]
    assert "never overwritten" in refusal("run", "-o", "hotstep-runs/train-0001", "train.py")
    with open("ran") as file:
        assert file.read() == "xx"
    assert "'a b/it'\\''s'" in hotstep("run", "-o", "a b/it's", "train.py").stderr


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "needs a job"),
        (["absent.py"], "No such file"),
        (["bin/python3_demo.py"], "No such file"),
        (["torchrun", "train.py"], "hotstep run -- torchrun"),
        ([sys.executable, "train.py"], f"hotstep run -- {sys.executable}"),
        (["./train.sh"], "hotstep run -- ./train.sh"),
        (["--", "no-such-command"], "No such file"),
        (["--steps", "0", "x.py"], "whole number"),
        (["--window", "3", "x.py"], "START:COUNT"),
        (["--window", "1:1", "--no-window", "x.py"], "either"),
    ],
)
def test_bad_calls_leave_no_folder(words, said):
    assert said in refusal("run", "-o", "run", *words)
    assert not os.path.exists("run")


def test_a_newer_format_is_refused_by_name():
    hotstep("run", "-o", "run", write("pass"))
    with open("run/job.hslog", "r+b") as log:
        log.seek(8)
        log.write(b"\x63")
    assert "newer hotstep" in refusal("report", "run")


@pytest.mark.preloaded
def test_a_file_name_that_is_not_utf8_keeps_its_bytes_in_sarif():
    name = write(
        TRAINING + "for _ in range(9):\n    step()\n    optimizer.zero_grad = lambda: None",
        os.fsdecode(b"caf\xe9.py"),
    )
    assert "caf\\xe9.py" in hotstep("run", "-o", "run", name).stderr
    assert '"uri": "caf%E9.py"' in hotstep("report", "run", "--format", "sarif").stdout
