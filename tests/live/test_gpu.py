"""Timing by CUDA events, the allocator's counters and NVTX: on a fake driver, and on a GPU if there is one."""

import json

import pytest
import torch

from jobs import milliseconds, training
from support import hotstep, report

pytestmark = pytest.mark.usefixtures("inside")
PRETEND = """
    import ctypes, types
    cuda = ctypes.CDLL(os.environ["LD_LIBRARY_PATH"] + "/libcuda.so.1")
    held = 0
    def stats(device):
        allocated = {"current": held * (device == 1), "peak": 2 * held}
        return {"allocated_bytes": {"all": allocated}, "reserved_bytes": {"all": {"current": 3 * held}}, "num_alloc_retries": 4, "num_ooms": 0}
    vars(torch.cuda).update(
        is_initialized=lambda: True, device_count=lambda: 2, memory_stats_as_nested_dict=stats, synchronize=None,
        current_stream=lambda device: types.SimpleNamespace(cuda_stream=77),
    )
    def queue(ms):
        def launch(*_):
            time.sleep(max(0, cuda.launch(ms) - 150) / 1000)  # A full queue holds the host up, wherever it is.
        return launch
    model.register_forward_hook(queue(10))
    model[0].weight.register_hook(queue(30))
    optimizer.register_step_pre_hook(queue(5))
    def variable(name):
        return ctypes.c_int.in_dll(cuda, name)
    """


@pytest.fixture
def driver(fake_library):
    return fake_library("cuda.c", "libcuda.so.1")


@pytest.mark.parametrize("reads_loss", [False, True])
@pytest.mark.timing
@pytest.mark.preloaded
def test_phases_are_the_gpus_own(driver, reads_loss):
    script = training(PRETEND + f"""
    def load(rows):
        time.sleep(0.020)
        return torch.randn(32, 8)
    for x in torch.utils.data.DataLoader(range(30), collate_fn=load):
        held += 1000
        step(x)
        time.sleep(cuda.launch(0) / 1000 * {reads_loss})
    variable("capturing").value = 1
    model(x).sum().backward()
    variable("capturing").value = 0
    import hotstep._recorder.session
    hotstep._recorder.session.current().finish()
    print(*(variable(name).value for name in ("misuses", "live_events", "live_contexts")))""")  # fmt: skip
    assert hotstep("run", "-o", "run", "--no-window", script, env=driver).stdout == "0 0 0\n"
    (rank,) = report("run")["ranks"]
    # A host that runs ahead hides the fetch; one that waits for each loss does not.
    expected = {
        "data_fetch": 20 * reads_loss,
        "data_prep": 0,
        "forward": 10,
        "loss": 0,
        "backward": 30,
        "optimizer": 5,
        "other": 0,
    }
    assert milliseconds(rank["steps"]) == pytest.approx(expected, abs=2.5) and rank["clock"] == "gpu"
    assert rank["allocator"] == {
        "device": 1, "first_step_bytes": 1000, "last_step_bytes": 30000, "peak_allocated_bytes": 60000,
        "peak_reserved_bytes": 90000, "retries": 4, "refusals": 0,
    }  # fmt: skip


@pytest.mark.preloaded
def test_with_another_makers_driver_the_host_times_the_phases(fake_library):
    script = training(
        PRETEND.replace("libcuda", "libother") + "\n    held = 1\n    for _ in range(4): step()"
    )
    done = hotstep("run", "-o", "run", "--no-window", script, env=fake_library("cuda.c", "libother.so.1"))
    assert "timed on the host" in done.stderr and report("run")["ranks"][0]["clock"] == "host"


@pytest.mark.preloaded
def test_nvtx_marks_steps_and_phases():
    script = training("""
        import json
        said, names = [], []
        def start(name):
            said.append(name + " (")
            names.append(name)
            return len(names) - 1
        vars(torch.cuda.nvtx).update(range_start=start, range_end=lambda handle: said.append(") " + names[handle]), mark=len)
        for x in torch.utils.data.DataLoader(torch.ones(7 * 4, 8), 4):
            step(x)
        print(json.dumps(said))""")  # fmt: skip
    said = json.loads(hotstep("run", "-o", "run", "--nvtx", script).stdout)
    phases = [
        mark
        for phase in ("data_fetch", "optimizer", "forward", "backward", "optimizer")
        for mark in (f"{phase} (", f") {phase}")
    ]
    expected = [mark for step in range(2, 8) for mark in (f"step {step} (", *phases, f") step {step}")]
    assert said[0] == "step 1 (" and said[said.index("step 2 (") :][: len(expected)] == expected


@pytest.mark.skipif(torch.version.cuda is not None, reason="this build of torch has NVTX")
@pytest.mark.preloaded
def test_nvtx_in_a_build_without_it():
    done = hotstep("run", "-o", "run", "--nvtx", training("for _ in range(4): step()"))
    assert "lacks NVTX" in done.stderr and "4 steps" in done.stderr


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.timing
def test_on_a_real_gpu():
    done = hotstep("run", "-o", "run", "--nvtx", "--window", "2:2", training("""
        model = torch.nn.Sequential(*(torch.nn.Linear(4096, 4096) for _ in range(4))).cuda()
        optimizer = torch.optim.SGD(model.parameters(), lr=0)
        x, marks = torch.randn(4096, 4096, device="cuda"), []
        for i in range(60):
            torch.cuda.set_sync_debug_mode("error" if i > 5 else "default")
            marks.append([torch.cuda.Event(enable_timing=True) for _ in range(2)])
            optimizer.zero_grad()
            loss = model(x).sum()
            marks[-1][0].record()
            loss.backward()
            marks[-1][1].record()
            optimizer.step()
        torch.cuda.set_sync_debug_mode("default")
        torch.cuda.synchronize()
        print(sum(start.elapsed_time(end) for start, end in marks[10:]) / 50, torch.cuda.max_memory_allocated())"""))  # fmt: skip
    backward_ms, peak_bytes = map(float, done.stdout.split())
    answer = report("run")
    (rank,) = answer["ranks"]
    assert rank["clock"] == "gpu" and rank["devices"] and answer["nodes"][0]["gpus"]
    assert milliseconds(rank["steps"])["backward"] == pytest.approx(backward_ms, rel=0.1)
    assert rank["allocator"]["peak_allocated_bytes"] == peak_bytes
