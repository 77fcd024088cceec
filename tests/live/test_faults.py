"""However a job ends, its steps are kept; and signals reach it as they would without hotstep."""

import os
import pty
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from jobs import eventually, manual_training, running, steps, training, write
from support import EXECUTABLE, by_name, environment, hotstep, report, top

pytestmark = pytest.mark.usefixtures("inside")
RESTS = "for _ in range(8): step()\nprint(os.getpid(), flush=True)\ntime.sleep(100)"
COUNTS = """
    import os, signal, sys
    for number in map(int, sys.argv[1:]):
        signal.signal(number, lambda *_: None)
    reading, writing = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(writing)  # It gets a byte for each, where a handler might run once for two.
    print(os.getpid(), flush=True)
    input()
    print(*sorted(os.read(reading, 99)))"""


def ending():
    return hotstep("report", "run").stdout.splitlines()[0]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_job_that_is_killed(number):
    with running("-o", "run", manual_training(RESTS)) as run:
        os.kill(int(run.stdout.readline()), number)
        assert run.wait(30) == 128 + number and "8 steps" in run.stderr.read()
    assert report("run")["job"]["signal"] == number and f"signal {number}" in ending()


def test_killing_hotstep_kills_the_job_and_keeps_its_steps():
    with running("-o", "run", manual_training(RESTS)) as run:
        job = psutil.Process(int(run.stdout.readline()))
        assert report("run")["job"]["running"] and "still running" in ending()
        run.kill()
        eventually(lambda: not job.is_running() or job.status() == psutil.STATUS_ZOMBIE)
        run.wait()
    assert steps() == 8 and not report("run")["job"]["running"] and "killed together" in ending()


def test_ctrl_c_and_ctrl_z_at_a_terminal():
    manual_training(RESTS)
    shell, terminal = pty.fork()
    if not shell:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell's & ignores it.
        os.execvpe("bash", ["bash", "--norc", "--noprofile", "-i"], environment(HISTFILE="/dev/null"))
    screen = b""

    def shows(text):
        nonlocal screen
        while text not in screen:
            screen += os.read(terminal, 4096)

    try:
        os.write(terminal, f"{EXECUTABLE} run -o run train.py\n".encode())
        eventually(
            lambda: (
                list(Path("run").glob("*-*.hslog"))
                and (report("run")["ranks"][0]["steps"] or {}).get("count") == 8
            )
        )
        job = psutil.Process(report("run")["ranks"][0]["pid"])
        os.write(terminal, b"\x1a")
        shows(b"Stopped")
        assert job.status() == psutil.STATUS_STOPPED
        os.write(terminal, b"fg\n")
        eventually(lambda: job.status() == psutil.STATUS_SLEEPING)
        os.write(terminal, b"\x03")
        shows(b"Line by line")
    finally:
        os.close(terminal)
        os.waitpid(shell, 0)
    assert screen.count(b"KeyboardInterrupt") == 1 and steps() == 8 and "signal 2" in ending()


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to hotstep", "to its group"])
@pytest.mark.sanitized
def test_each_signal_arrives_once(send):
    numbers = [
        signal.SIGHUP,
        signal.SIGINT,
        signal.SIGUSR1,
        signal.SIGALRM,
        signal.SIGTERM,
        signal.SIGTERM,
        signal.SIGRTMIN + 3,
    ]
    with running("-o", "run", write(COUNTS), *map(int, numbers)) as run:
        run.stdout.readline()
        for number in numbers:
            send(run.pid, number)
            time.sleep(0.3)
        assert list(map(int, run.communicate("\n")[0].split())) == numbers
    assert run.returncode == 0


@pytest.mark.sanitized
def test_the_status_stands_when_nobody_reads_the_summary():
    with running("-o", "run", write("input()")) as run:
        run.stderr.close()
        run.stdin.write("\n")
        run.stdin.flush()
        assert run.wait(30) == 0


def test_an_out_of_memory_kill(control_group):
    limit = 700 << 20
    enter = control_group(
        "memory",
        {"memory.limit_in_bytes": limit, "memory.swappiness": 0},
        {"memory.max": limit, "memory.swap.max": 0},
    )
    script = manual_training(
        "hoard = []\nfor i in range(1, 200):\n    step()\n    print(i, flush=True)\n    hoard.append(torch.ones(1 << 22))"
    )
    done = hotstep("run", "-o", "run", script, status=137, preexec_fn=enter)
    answer = report("run")
    assert steps() == int(done.stdout.split()[-1]) > 1 and "ran out of memory" in done.stderr
    assert answer["job"]["oom_kills"] == 1 and answer["nodes"][0]["limit_bytes"] == limit


def on_a_disk_of(size, before="true"):
    """Runs train.py with its run folder on a file system of its own, and copies the folder out."""
    os.mkdir("disk")
    mount = f"mount -t tmpfs -o size={size} none disk"
    if subprocess.run(["unshare", "-rm", "sh", "-c", mount], stderr=subprocess.DEVNULL).returncode:
        pytest.skip("cannot mount a small file system")
    script = f'{mount} && {before}; "$0" run -o disk/run "$@"; status=$?; cp -r disk/run .; exit $status'
    return lambda *words: subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, EXECUTABLE, *words],
        capture_output=True,
        text=True,
        env=environment(),
        check=True,
    )


MANY = """
    model = torch.nn.Linear(8, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(4000):
        step()
    print("trained")"""


def test_a_disk_that_fills_with_the_log():
    done = on_a_disk_of("1056k")("--no-window", training(MANY))
    assert done.stdout == "trained\n" and done.stderr.count("hotstep: ") == 1
    assert 1000 < steps() < 4000 and "No space left" in report("run")["warnings"][0]


def test_a_disk_that_fills_with_a_window():
    done = on_a_disk_of("1056k")(training(MANY))
    assert (
        done.stdout == "trained\n"
        and done.stderr.startswith("hotstep: ")
        and done.stderr.count("hotstep: ") == 1
    )
    assert steps() >= 3 and not list(Path("run").glob("*.json*"))


def test_a_disk_that_has_no_room_for_a_log_is_blamed():
    done = on_a_disk_of("600k")(manual_training("for _ in range(9): step()"))
    assert "disk may be full" in done.stderr and "never called a model" not in done.stderr


@pytest.mark.sanitized
def test_a_disk_that_is_full_already():
    done = on_a_disk_of("64k", "cat /dev/zero > disk/ballast 2>/dev/null")(write("print('trained')"))
    assert done.stdout == "trained\n" and done.stderr.count("\n") == 1 and "No space left" in done.stderr


def test_a_limit_on_the_size_of_files():
    done = hotstep(
        "run",
        "-o",
        "run",
        "--no-window",
        training(MANY),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000,) * 2),
    )
    assert done.stdout == "trained\n" and done.stderr.count("hotstep: ") == 1 and 1000 < steps() < 4000


def test_a_run_folder_travels_and_holds_no_secret(tmp_path):
    secret = "hunter2-" + os.urandom(8).hex()
    hotstep(
        "run",
        "-o",
        "run",
        manual_training("for _ in range(8): step()"),
        "--token",
        secret,
        env={"HF_TOKEN": secret, "KINETO_TOKEN": secret},
    )
    lines = top("run", "--by", "line")
    os.unlink("train.py")
    moved = Path(shutil.move("run", tmp_path / "elsewhere"))
    assert top(moved, "--by", "line") == lines and "loss.backward()" in [row["source"] for row in lines]
    assert not [file for file in moved.iterdir() if secret.encode() in file.read_bytes()]


@pytest.mark.parametrize("options", [[], ["--no-window"]])
def test_a_signal_takes_another_window_through_a_launcher(options):
    manual_training("for _ in range(8): step()\nprint(flush=True)\ninput()\nfor _ in range(8): step()")
    with running(
        "-o", "run", *options, "--", "sh", "-c", f"'{Path(EXECUTABLE).with_name('python')}' train.py; true"
    ) as run:
        run.stdout.readline()
        run.send_signal(signal.SIGURG)
        time.sleep(0.5)
        run.communicate("\n")
    assert steps() == 16 and by_name(top("run"))["aten::linear"]["calls"] == (3 if options else 6)


def test_a_job_that_hangs_says_where():
    with running(
        "-o",
        "run",
        manual_training(
            "def rest():\n    time.sleep(100)\nfor _ in range(8): step()\nprint(flush=True)\nrest()"
        ),
    ) as run:
        run.stdout.readline()
        stall = eventually(lambda: report("run")["ranks"][0]["stall"])
        run.terminate()
        assert f"at train.py:{stall['line']} in rest()" in run.stderr.read()
    assert (stall["in"], stall["source"]) == ("other code", "time.sleep(100)")
