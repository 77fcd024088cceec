"""The recorder is a guest in the job's process. tests/differential has the things that a script could simply print."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil
import pytest

from differential import compare_script
from jobs import (
    MANUAL_TRAINING,
    TRAINING,
    eventually,
    manual_training,
    python,
    running,
    steps,
    training,
    write,
)
from support import EXECUTABLE, environment, hotstep, report, top

pytestmark = pytest.mark.usefixtures("inside")


def same_but_recorded(source, steps):
    """Checks that a script goes the same with and without hotstep. Returns its lines, and the report."""
    plain, differences, answer = compare_script(TRAINING + textwrap.dedent(source), python(), steps)
    assert differences == [] and plain.status == 0, plain.lines
    return [line.removeprefix("stdout ") for line in plain.lines if line.startswith("stdout ")], answer


def windows():
    return sorted(Path("run").glob("*.window*.json"))


def operators_in(path):
    return path.read_text().count('"cpu_op"')


# Processes and signals


@pytest.mark.preloaded
def test_a_forked_child_exits_before_during_and_after_the_window():
    lines, _ = same_but_recorded("""
        import signal
        for i in range(12):
            step()
            if i in (0, 2, 9):
                if (pid := os.fork()) == 0:
                    signal.alarm(20)
                    sys.exit(0)
                print(os.waitpid(pid, 0)[1], flush=True)""", steps=12)  # fmt: skip
    assert lines == ["0"] * 3


@pytest.mark.preloaded
@pytest.mark.parametrize(
    ("action", "words"),
    [("os.fork() or os._exit(0)", "forks"), ("torch.utils.swap_tensors(a.add_(1), b)", "swaps tensors")],
)
def test_a_script_that_disturbs_every_window_gets_lines_and_is_told(action, words):
    script = training(f"a, b = torch.ones(1), torch.ones(1)\nfor i in range(12):\n    {action}\n    step()")
    assert f"the script {words}" in hotstep("run", "-o", "run", script).stderr
    assert steps() == 12 and not windows()
    assert action in [row["source"] for row in top("run", "--by", "line")]


@pytest.mark.preloaded
def test_one_fork_only_moves_the_window():
    hotstep(
        "run",
        "-o",
        "run",
        training("for i in range(12):\n    i != 2 or os.fork() or os._exit(0)\n    step()"),
    )
    assert len(windows()) == 1 and report("run")["warnings"] == []


def test_every_thread_of_ours_blocks_signals():
    script = manual_training("""
        for _ in range(9): step()
        for task in os.listdir("/proc/self/task"):
            print(*[line.split()[1] for line in open(f"/proc/self/task/{task}/status") if line.startswith("SigBlk")])""")  # fmt: skip
    done = hotstep("run", "-o", "run", script, env={"OMP_NUM_THREADS": "1"})
    main, *others = (int(mask, 16) for mask in done.stdout.split())
    catchable = sum(1 << number - 1 for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})
    assert main == 0 and len(others) == 3 and all(mask & catchable == catchable for mask in others)


@pytest.mark.preloaded
def test_a_handlers_exception_reaches_the_script_while_a_window_is_saved():
    done = hotstep("run", "-o", "run", training("""
        import signal, traceback
        from hotstep._recorder import window
        def handler(number, frame):
            raise TimeoutError("_recorder" in frame.f_code.co_filename)
        signal.signal(signal.SIGALRM, handler)
        check = window._check_exported_trace
        window._check_exported_trace = lambda path: (signal.raise_signal(signal.SIGALRM), check(path))[1]
        for i in range(12):
            try:
                step()
            except TimeoutError as error:
                print(i, error, "/_recorder/" in traceback.format_exc())"""))  # fmt: skip
    assert done.stdout == "4 False False\n"
    assert steps() == 12 and len(windows()) == 1 and report("run")["warnings"] == []


@pytest.mark.sanitized
def test_ctrl_c_stops_a_shell_loop():
    write("import time\nprint('start', flush=True)\ntime.sleep(30)\n")
    with subprocess.Popen(
        ["bash", "-c", f"for n in 1 2; do {EXECUTABLE} run -o run$n train.py; done"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as shell:
        shell.stdout.readline()
        os.killpg(shell.pid, signal.SIGINT)
        output, summary = shell.communicate(timeout=20)
    assert (output, shell.returncode) == (b"", -signal.SIGINT) and b"Full report" in summary


@pytest.mark.sanitized
def test_only_an_interrupt_is_passed_on_as_a_signal():
    hotstep("run", "-o", "exits", write("exit(130)"), status=130)
    hotstep("run", "-o", "dies", write("import os; os.kill(os.getpid(), 15)"), status=143)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV])
def test_the_job_outlives_the_sampler(number, tmp_path):
    """The second is a real crash in the driver's library."""
    Path("nvml.c").write_text(
        "int nvmlInit_v2(void) { return 0; }\n__attribute__((constructor)) void crash(void) { *(volatile int *)0 = 0; }"
    )
    subprocess.run(["cc", "-shared", "-fPIC", "nvml.c", "-o", "libnvidia-ml.so.1"], check=True)
    libraries = {"LD_LIBRARY_PATH": str(tmp_path)} if number == signal.SIGSEGV else {}
    with running("-o", "run", write("print(flush=True)\nprint(input())"), env=libraries) as run:
        run.stdout.readline()
        children = psutil.Process(run.pid).children
        (sampler,) = eventually(lambda: [each for each in children() if each.name() == "hotstep-sampler"])
        if number == signal.SIGKILL:
            sampler.kill()
        eventually(lambda: sampler.status() == psutil.STATUS_ZOMBIE)
        assert run.communicate("alive\n")[0] == "alive\n"
    assert run.returncode == 0


RESTARTS = """
loader = torch.utils.data.DataLoader(torch.ones(9 if sys.argv[1:] else 4, 2))
for _ in loader:
    step()
if not sys.argv[1:]:
    os.execv(sys.executable, [sys.executable, "train.py", "again"])"""


def test_a_job_that_restarts_by_exec_is_one_job():
    hotstep("run", "-o", "run", write(MANUAL_TRAINING + RESTARTS))
    answer = report("run")
    (rank,) = answer["ranks"]
    assert rank["steps"]["count"] == 13 and answer["warnings"] == [] and len(rank["models"]) == 1
    assert rank["steps"]["mean_us"] < 100_000  # The second import of torch is in no timed step.
    assert "loss.backward()" in [row["source"] for row in top("run", "--by", "line")]


def test_steps_are_counted_across_a_restart():
    hotstep("run", "-o", "run", "--steps", 7, write(MANUAL_TRAINING + RESTARTS))
    assert steps() == 7


@pytest.mark.preloaded
def test_the_log_of_another_process_with_the_same_pid_is_left_alone():
    hotstep("run", "-o", "first", training("for _ in range(3): step()"))
    (log,) = Path("first").glob("*-*.hslog")
    hotstep("run", "-o", "run", training(f"""
        import shutil
        shutil.copy("{log}", f"run/{{os.uname().nodename}}-{{os.getpid()}}.hslog")
        for _ in range(9): step()"""))  # fmt: skip
    assert sorted(rank["steps"]["count"] for rank in report("run")["ranks"]) == [3, 9]


# The script's things


@pytest.mark.preloaded
def test_descriptors_that_were_closed_and_reused_get_nothing():
    same_but_recorded("""
        for _ in range(8): step()
        os.closerange(3, 256)
        files = [open(f"result{n}", "w") for n in range(4)]
        for _ in range(1800): step()  # Several chunks of the log.""", steps=1808)  # fmt: skip


@pytest.mark.preloaded
def test_a_failure_is_not_written_into_the_file_that_replaced_stderr():
    done = hotstep("run", "-o", "run", training("""
        os.dup2(os.open("results", os.O_CREAT | os.O_WRONLY), 2)
        for i in range(9):
            step()
            sys.modules["hotstep._recorder.session"].current().window = None"""))  # fmt: skip
    assert Path("results").read_text() == "" and "recording stopped early" in done.stderr


def test_a_module_of_the_scripts_is_not_taken_for_pythons():
    """hotstep imports nothing that torch has not, since the script's folder comes first on the path."""
    script = write(
        "import sys, torch\nfor _ in range(9): torch.nn.Linear(1, 1)(torch.ones(1)).backward()\nprint(*sys.modules)"
    )
    plain = subprocess.run([sys.executable, script], capture_output=True, text=True, env=environment())
    added = set(hotstep("run", "-o", "run", script).stdout.split()) - set(plain.stdout.split())
    assert {name.partition(".")[0] for name in added} - {"sitecustomize"} == {"hotstep"}


@pytest.mark.preloaded
@pytest.mark.parametrize("own_profile_at", [0, 8])
@pytest.mark.parametrize("block", ["contextlib.nullcontext()", "__import__('hotstep').profile()"])
def test_kinetos_log_has_only_the_scripts_own_lines(block, own_profile_at):
    script = training(f"""
        import contextlib
        for i in range(16):
            if i == {own_profile_at}:
                with torch.profiler.profile(): torch.ones(2) + 1
            with {block}: step()""")  # fmt: skip
    words = [python(), script] if "hotstep" in block else [EXECUTABLE, "run", "-o", "run", script]
    assert subprocess.run(words, capture_output=True, text=True).stderr.count("USDT") == 2


@pytest.mark.preloaded
def test_a_deep_model_has_the_whole_recursion_limit():
    lines, _ = same_but_recorded("""
        class Tree(torch.nn.Linear):
            def forward(self, x, depth):
                try:
                    return self(x, depth + 1)
                except RecursionError:
                    return depth
        for _ in range(8):
            with torch.no_grad():
                print(Tree(1, 1)(None, 0))
            step()""", steps=8)  # fmt: skip
    assert len(set(lines)) == 1 and int(lines[0]) > 200


@pytest.mark.preloaded
def test_an_optimizer_that_its_weight_refers_to_is_freed():
    lines, _ = same_but_recorded("""
        import gc, weakref
        model[0].weight.owner = optimizer
        for _ in range(9): step()
        reference = weakref.ref(optimizer)
        del model, optimizer
        gc.collect()
        print(reference())""", steps=9)  # fmt: skip
    assert lines == ["None"]


@pytest.mark.preloaded
def test_an_unpickled_optimizer_begins_a_step():
    same_but_recorded("""
        import pickle
        for i in range(9):
            step()
            if i % 3 == 1:
                kept = optimizer
                model, optimizer = pickle.loads(pickle.dumps((model, optimizer)))""", steps=9)  # fmt: skip


# Threads


@pytest.mark.preloaded
@pytest.mark.parametrize("work", ["torch.utils.data.DataLoader([0])", "compiled(x)"])
def test_a_busy_thread_costs_no_step(work):
    done = hotstep("run", "-o", "run", training(f"""
        import threading
        compiled, x = torch.compile(lambda x: x @ x, backend="eager"), torch.ones(200, 200)
        def help():
            while True:
                {work}
                started.set()
        for i in range(300):
            if i == 10:
                started = threading.Event()
                threading.Thread(target=help, daemon=True).start()
                started.wait(), sys.setswitchinterval(1e-5)
            step()
        os._exit(0)"""))  # fmt: skip
    assert steps() == 300 and "note:" not in done.stderr


@pytest.mark.preloaded
@pytest.mark.parametrize("first_steps", [1, 3])
def test_training_may_move_to_a_thread_in_a_window(first_steps):
    same_but_recorded(f"""
        import threading
        for _ in range({first_steps}): step()
        thread = threading.Thread(target=lambda: [step() for _ in range(7)])
        thread.start(), thread.join()
        with torch.profiler.profile() as profile: torch.ones(1)
        print(len(profile.events()))""", steps=first_steps + 7)  # fmt: skip


@pytest.mark.preloaded
def test_a_thread_may_swap_tensors_while_the_main_one_works_in_a_window():
    same_but_recorded("""
        import threading
        a, b = torch.ones(1), torch.zeros(1)
        for i in range(9):
            step()
            a.add_(1)
            thread = threading.Thread(target=torch.utils.swap_tensors, args=(a, b))
            thread.start()
            while thread.is_alive(): time.sleep(0.001)
        print(a, b)""", steps=9)  # fmt: skip


@pytest.mark.preloaded
def test_an_exception_from_another_thread_reaches_the_script():
    done = hotstep("run", "-o", "run", training("""
        import ctypes, threading
        class Late(Exception): pass
        def interrupt(*args):
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(threading.get_ident()), ctypes.py_object(Late))
            time.sleep(0.01)
        for i in range(9):
            step()
            if i == 6:
                sys.modules["hotstep._recorder.session"].current().loaders.on_created = interrupt
                try:
                    torch.utils.data.DataLoader([0])
                except Late:
                    print("late")"""))  # fmt: skip
    assert done.stdout == "late\n" and steps() == 9 and report("run")["warnings"] == []


# What a window costs. bench/recorder.py measures the time and the memory.

MAX_OPERATORS = 21_000 + 2 * 512


@pytest.mark.preloaded
@pytest.mark.parametrize(("blocks", "has_backward"), [(100, True), (1300, False)])
def test_a_model_of_many_modules_gets_one_window_of_bounded_size(blocks, has_backward):
    hotstep("run", "-o", "run", training(f"""
        model = torch.nn.Sequential(*[torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.LayerNorm(8)) for _ in range({blocks})])
        optimizer = torch.optim.SGD(model.parameters(), 1e-6)
        for _ in range(8): step()"""))  # fmt: skip
    (window,) = windows()
    assert 5000 < operators_in(window) <= MAX_OPERATORS
    assert ("AddmmBackward0" in window.read_text()) == has_backward


@pytest.mark.preloaded
def test_an_update_of_very_many_weights_is_left_out_of_the_window():
    hotstep("run", "-o", "run", training("""
        optimizer.add_param_group({"params": (extra := [torch.ones(1, requires_grad=True) for _ in range(1500)])})
        optimizer.register_step_pre_hook(lambda *_: [setattr(each, "grad", gradient) for each in extra] and None)
        gradient = torch.ones(1)
        for _ in range(5): step()"""))  # fmt: skip
    (window,) = windows()
    assert operators_in(window) < 1000 and "AddmmBackward0" in window.read_text()


@pytest.mark.preloaded
def test_a_closure_that_runs_many_times_gets_a_window_of_bounded_size():
    hotstep("run", "-o", "run", training("""
        cell = torch.nn.LSTMCell(8, 8)
        solver = torch.optim.LBFGS(cell.parameters(), max_iter=12, tolerance_grad=0, tolerance_change=0)
        def closure():
            solver.zero_grad()
            state = None
            for x in torch.randn(30, 4, 8):
                state = cell(x, state)
            (loss := state[0].square().mean()).backward()
            return loss
        for _ in range(4): solver.step(closure)"""))  # fmt: skip
    assert steps() == 4 and 5000 < max(map(operators_in, windows())) <= MAX_OPERATORS
