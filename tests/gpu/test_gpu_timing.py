"""Steps and phases on the GPU's clock, and what recording them costs the job."""

import json
from pathlib import Path

import pytest

from gpu_jobs import alone, run
from jobs import milliseconds

pytestmark = pytest.mark.preloaded


@pytest.mark.parametrize("stream", ["None", "torch.cuda.Stream()"])
@pytest.mark.timing
def test_phases_agree_with_torchs_own_events(stream):
    done = run(f"""
        model, optimizer, batch = busy_job()
        for _ in range(300):  # A GPU's clock takes a moment to settle under load.
            batch @ model[0].weight.detach()
        torch.cuda.synchronize()
        def mark():
            marks.append(torch.cuda.Event(enable_timing=True))
            marks[-1].record()
        marks = []
        with torch.cuda.stream({stream}):
            for _ in range(30):
                optimizer.zero_grad()
                mark()
                output = model(batch)
                mark()
                loss = output.square().mean()
                mark()
                loss.backward()
                mark()
                optimizer.step()
        torch.cuda.synchronize()
        times = [sum(marks[i + phase].elapsed_time(marks[i + phase + 1]) for i in range(40, 120, 4)) / 20 for phase in (0, 2)]
        print(json.dumps([*times, torch.cuda.max_memory_allocated()]))""")  # fmt: skip
    forward_ms, backward_ms, peak_bytes = json.loads(done.stdout)
    phases = milliseconds(done.rank["steps"])
    assert [phases["forward"], phases["backward"]] == pytest.approx([forward_ms, backward_ms], rel=0.03)
    assert done.rank["clock"] == "gpu" and done.rank["steps"]["count"] == 30 and done.warnings == ""
    assert done.rank["allocator"]["peak_allocated_bytes"] == peak_bytes
    (device,) = done.rank["devices"]
    assert device["busy_us"] > 0.9 * device["span_us"]


@pytest.mark.timing
def test_a_block_that_ends_before_the_gpu_does_is_timed_on_the_gpu():
    done = alone("""
        from hotstep._profile_block import record
        model, optimizer, batch = busy_job()
        update(model, optimizer, batch), torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(4):
            update(model, optimizer, batch)
        torch.cuda.synchronize()
        step_us = (time.perf_counter() - start) / 4 * 1e6
        ballast = torch.ones(16384, 16384, device="cuda")
        with record(takes_windows=False) as profile:
            for _ in range(4):
                ballast @ ballast  # The host then ends long before the GPU has begun the first step.
            for _ in range(5):
                update(model, optimizer, batch)
        print(json.dumps([step_us, profile.ranks[0].steps, profile.ranks[0].clock]))""")  # fmt: skip
    step_us, steps, clock = json.loads(done.stdout)
    assert clock == "gpu" and steps["timed"] >= 3 and steps["median_us"] == pytest.approx(step_us, rel=0.15)


@pytest.mark.simulated
def test_outside_windows_nothing_waits_for_the_gpu_and_no_event_is_left():
    done = run("""
        job = busy_job()
        for step in range(90):  # The host runs ahead until the queue is full, which must not pass for a slowdown.
            update(*job)
            if step == 12:
                before = device_tools.waits()
        import hotstep._recorder.session
        hotstep._recorder.session.current().finish()
        print(device_tools.waits() - before, device_tools.live_events())""")  # fmt: skip
    assert done.stdout == "0 0\n" and done.rank["devices"]


def test_hotsteps_reads_stay_out_of_the_scripts_profile_and_thin_out():
    done = run("""
        job, readings = small_job(), []
        for _ in range(8):
            update(*job)
        with torch.profiler.profile() as profile:
            for _ in range(3):
                update(*job)
        print([each.name for each in profile.events() if "DtoH" in each.name or each.name == "aten::_to_copy"])
        read = torch.cuda.memory_stats_as_nested_dict
        torch.cuda.memory_stats_as_nested_dict = lambda device: readings.append(device) or read(device)
        for _ in range(600):
            update(*job)
        print(len(readings))""")  # fmt: skip
    copies, readings = done.stdout.splitlines()
    assert copies == "[]" and 50 < int(readings) < 200


@pytest.mark.simulated
@pytest.mark.timing
@pytest.mark.parametrize("cost_us", [0, 300])
def test_what_cupti_costs_after_the_window_is_measured(cost_us):
    done = run("""
        model, optimizer, batch = small_job()
        model.register_forward_hook(lambda *_: time.sleep(0.03))  # A steady host that the GPU keeps up with.
        for _ in range(24):
            update(model, optimizer, batch)""", env={"SIMULATED_CUPTI_US": str(cost_us)})  # fmt: skip
    with next(Path("run").glob("*.window1.json")).open() as file:
        launches = (
            sum(each.get("cat") in ("kernel", "gpu_memset") for each in json.load(file)["traceEvents"]) / 3
        )
    assert done.rank["slowdown_after_window"] == pytest.approx(launches * cost_us / 32000, abs=0.04)
    assert ("leaves CUPTI attached" in done.warnings) == bool(cost_us)


def test_nsight_gets_its_ranges():
    done = run("job = small_job()\nfor _ in range(4): update(*job)", "--nvtx")
    assert "lacks NVTX" not in done.stderr and done.rank["steps"]["count"] == 4
