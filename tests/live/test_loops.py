"""Real loops under `hotstep run`: their steps, their phases, and results that are the same to the bit."""

import subprocess
import time
from pathlib import Path

import pytest

from jobs import milliseconds, python, training, write
from support import by_name, environment, hotstep, marked_lines, report, top

pytestmark = pytest.mark.usefixtures("inside")
LOOPS = Path(__file__).with_name("loops")
FETCH, FORWARD, BACKWARD, UPDATE = 25, 20, 30, 15  # What kit.py sleeps, in milliseconds.


def run_loop(name, *arguments):
    """The report, once the script has printed what it prints alone."""
    job = [LOOPS / f"{name}.py", *arguments]
    # With one cache, the two compile a graph once between them, unless hotstep has changed it.
    env = {"HF_HUB_OFFLINE": "1", "TORCHINDUCTOR_CACHE_DIR": str(Path("inductor").resolve())}
    with subprocess.Popen(
        [python(), *job], stdout=subprocess.PIPE, text=True, env=environment(**env)
    ) as alone:
        watched = hotstep("run", "-o", "run", *job, env=env)
        results = [
            [line for line in output.splitlines() if line.startswith("result")]
            for output in (alone.stdout.read(), watched.stdout)
        ]
    assert results[0] == results[1] != []
    assert "stopped early" not in watched.stderr
    return report("run")


def check_phases(series, count, fetch=FETCH, forward=FORWARD, backward=BACKWARD, update=UPDATE):
    """No phase is shorter than its sleeps, and a busy machine adds only so much."""
    measured = milliseconds(series)
    slept = {
        "data_fetch": fetch,
        "data_prep": 0,
        "forward": forward,
        "loss": 0,
        "backward": backward,
        "optimizer": update,
    }
    assert series["count"] == count
    assert {
        phase: measured[phase]
        for phase, ms in slept.items()
        if not 0.85 * ms <= measured[phase] <= 1.2 * ms + 9
    } == {}


@pytest.mark.parametrize(
    ("name", "count", "phases"),
    [
        ("with_accelerate", 18, {"fetch": 2 * FETCH, "forward": 2 * FORWARD, "backward": 2 * BACKWARD}),
        ("scaled", 14, {}),
        ("accumulation", 10, {"fetch": 3 * FETCH, "forward": 3 * FORWARD, "backward": 3 * BACKWARD}),
        ("adversarial", 10, {"forward": 4 * FORWARD, "backward": 4 * BACKWARD, "update": 2 * UPDATE}),
        ("closures", 10, {"forward": 2 * FORWARD, "backward": 2 * BACKWARD}),
        ("recomputed", 10, {"forward": 2 * FORWARD, "backward": 2 * (FORWARD + BACKWARD)}),
        ("inference", 14, {"backward": 0, "update": 0}),
        ("generation", 20, {"fetch": 0, "backward": 0, "update": 0}),
    ],
)
@pytest.mark.timing
@pytest.mark.preloaded
def test_loop(name, count, phases):
    (rank,) = run_loop(name)["ranks"]
    check_phases(rank["steps"], count, **phases)
    assert rank["evaluation"] is None and "kit::pause" in by_name(top("run"))


@pytest.mark.timing
@pytest.mark.preloaded
def test_lightning():
    (rank,) = run_loop("with_lightning")["ranks"]
    check_phases(rank["steps"], 24)
    check_phases(rank["evaluation"], 2 + 2 * 5, backward=0, update=0)
    assert rank["run"]["checkpoints_us"] > 0


@pytest.mark.timing
@pytest.mark.preloaded
def test_hugging_face_trainer():
    (rank,) = run_loop("with_trainer")["ranks"]
    check_phases(rank["steps"], 16, 2 * FETCH, 2 * FORWARD, 2 * BACKWARD)
    check_phases(rank["evaluation"], 10, backward=0, update=0)
    assert rank["run"]["checkpoints_us"] > 0
    assert rank["steps"]["samples_per_s"] * rank["steps"]["mean_us"] / 1e6 == pytest.approx(16)


@pytest.mark.timing
def test_inductor():
    (rank,) = run_loop("compiled")["ranks"]
    check_phases(rank["steps"], 14)
    assert rank["run"]["compilation_us"] > rank["run"]["training_us"]


@pytest.mark.timing
@pytest.mark.preloaded
def test_validation_and_the_whole_run():
    answer = run_loop("validation")
    (rank,) = answer["ranks"]
    check_phases(rank["steps"], 20)
    check_phases(rank["evaluation"], 10, backward=0, update=0)
    parts = {key.removesuffix("_us"): us / 1000 for key, us in rank["run"].items()}
    assert 2 * parts["total"] == pytest.approx(sum(parts.values()))
    assert parts["training"] == pytest.approx(20 * (FETCH + FORWARD + BACKWARD + UPDATE) * 1.15, rel=0.15)
    assert parts["validation"] == pytest.approx((10 * (FETCH + FORWARD) + 150) * 1.15, rel=0.15)
    assert rank["steps"]["phases"]["other"] < 0.05
    assert parts["checkpoints"] == pytest.approx(2 * 200 * 1.15, rel=0.15) and parts["compilation"] == 0
    assert "checkpoints" in hotstep("report", "run").stdout


@pytest.mark.timing
def test_start_up_runs_from_the_process_to_the_first_step():
    before = time.time()
    done = hotstep(
        "run",
        "-o",
        "run",
        training(
            "model(torch.ones(2, 8))\nfor _ in torch.utils.data.DataLoader(range(10)): time.sleep(0.1)\nprint(time.time())\nfor _ in range(8): step()"
        ),
    )
    assert report("run")["ranks"][0]["run"]["startup_us"] / 1e6 == pytest.approx(
        float(done.stdout) - before, abs=0.3
    )


@pytest.mark.parametrize("start", ["fork", "spawn", "forkserver"])
@pytest.mark.timing
@pytest.mark.preloaded
def test_the_slow_line_inside_a_worker(start):
    answer = run_loop("workers", start)
    (rank,) = answer["ranks"]
    measured = milliseconds(rank["steps"])
    assert rank["steps"]["count"] == 17 and measured["data_fetch"] > 80
    assert [measured[phase] for phase in ("forward", "backward", "optimizer")] == pytest.approx(
        [FORWARD + 4, BACKWARD + 4, UPDATE + 4], abs=6
    )
    slow = marked_lines((LOOPS / "workers.py").read_text())["slow"]
    (finding,) = (finding for finding in answer["findings"] if finding["rule"] == "data-loading")
    assert (
        slow in [place["line"] for place in (finding, *finding["related"])]
        and "__getitem__" in finding["detail"]
    )
    assert {
        row["line"]: row["calls"] for row in top("run", "--by", "line") if row["file"].endswith("workers.py")
    }[slow] == 3 * 16
    assert not list(Path("run").glob(".*"))


@pytest.mark.parametrize(
    ("name", "count", "windows", "seen"), [("profiled", 20, 4, 4), ("scheduled", 22, 2, 4)]
)
@pytest.mark.timing
@pytest.mark.preloaded
def test_the_scripts_own_profiles_are_adopted(name, count, windows, seen):
    answer = run_loop(name)
    check_phases(answer["ranks"][0]["steps"], count)
    assert "profiler of its own" in answer["warnings"][0] and len(answer["warnings"]) == 1
    assert len(list(Path("run").glob("*.window*.json"))) == windows
    assert by_name(top("run"))["aten::linear"]["calls"] == 2 * seen
    assert by_name(top("run", "--by", "module"))["layers.0"]["calls"] == seen
    assert any(
        row["source"] == "loss.backward()" and row["calls"] == seen for row in top("run", "--by", "line")
    )


@pytest.mark.preloaded
def test_the_legacy_profiler_may_start_in_the_window():
    script = training(
        "for _ in range(3): step()\nwith torch.autograd.profiler_legacy.profile() as p: step()\nprint(len(p.function_events) > 9)"
    )
    assert hotstep("run", "-o", "run", script).stdout == "True\n"


@pytest.mark.preloaded
def test_a_loader_on_a_thread_of_its_own():
    hotstep("run", "-o", "run", training("""
        import queue, threading
        ready = queue.Queue(2)
        def load(rows):
            time.sleep(0.02)
            return torch.ones(4, 8)
        threading.Thread(target=lambda: [ready.put(x) for x in torch.utils.data.DataLoader(range(20), collate_fn=load)]).start()
        for _ in range(20):
            x = ready.get()
            step(x)"""))  # fmt: skip
    answer = report("run")
    assert answer["ranks"][0]["steps"]["count"] == 20 and answer["findings"][0]["rule"] == "data-loading"


@pytest.mark.preloaded
def test_updates_inside_backward():
    done = hotstep("run", "-o", "run", "--steps", 7, training("""
        for weight in model.parameters():
            weight.register_post_accumulate_grad_hook(lambda _, own=torch.optim.SGD([weight], lr=0): own.step())
        for _ in range(20):
            model(torch.ones(4, 8)).sum().backward()"""))  # fmt: skip
    assert "7 steps" in done.stderr and by_name(top("run"))["aten::linear"]["calls"] == 3


@pytest.mark.preloaded
def test_nsight_keeps_the_gpu_to_itself():
    script = training(
        "for _ in range(8):\n    step()\n    assert not torch.autograd.profiler._is_profiler_enabled"
    )
    done = hotstep("run", "-o", "run", script, env={"NSYS_PROFILING_SESSION_ID": "1"})
    assert "Nsight is attached" in done.stderr and "8 steps" in done.stderr


@pytest.mark.preloaded
def test_one_call_of_very_many_operators_gets_lines_alone():
    done = hotstep("run", "-o", "run", training("""
        recurrent = torch.nn.GRU(2, 2)
        for _ in range(4):
            output, _ = recurrent(torch.ones(4000, 1, 2))
            output.sum().backward()
            step()"""))  # fmt: skip
    assert "more operators than a window can hold" in done.stderr and not list(Path("run").glob("*.json"))
    assert any("recurrent(" in row["source"] for row in top("run", "--by", "line")[:2])


@pytest.mark.preloaded
def test_a_range_may_outlive_several_windows():
    hotstep("run", "-o", "run", training("""
        ranges = []
        for i in range(12):
            step()
            if i == 2:
                ranges = [torch.profiler.record_function(f"long {n}").__enter__() for n in range(1000)]
            if i == 7:
                os.kill(os.getpid(), __import__("signal").SIGURG)
            while i == 9 and ranges:
                assert torch.autograd.profiler._is_profiler_enabled
                ranges.pop().__exit__(None, None, None)"""))  # fmt: skip
    assert sum(row["calls"] for row in top("run") if row["name"].startswith("long ")) == 1000


@pytest.mark.preloaded
def test_backward_passes_of_the_set_up_do_not_spend_the_window():
    script = write("""
        import time, torch
        model = torch.nn.Linear(8, 1)
        for _ in range(2):
            model(torch.ones(8)).backward()
        time.sleep(0.5)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(10):
            optimizer.zero_grad()
            model(torch.ones(8)).backward()
            optimizer.step()""")
    hotstep("run", "-o", "run", script)
    profiled = [row["source"] for row in top("run", "--by", "line") if row["calls"]]
    assert "optimizer.step()" in profiled and "time.sleep(0.5)" not in profiled
