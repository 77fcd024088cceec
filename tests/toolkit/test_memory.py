"""GPUMemoryProfiler, on tensors in main memory."""

import gc
import time

import psutil
import pytest
import torch

import hotstep

MB = 1_000_000


def allocate_mb(megabytes):
    return torch.ones(megabytes * MB // 4)


@pytest.fixture
def profiler():
    gc.collect()
    return hotstep.GPUMemoryProfiler("cpu")


def sizes_mb(result):
    """[allocated, freed, net change, peak above the start], in whole megabytes."""
    peak = result.peak_memory_usage() - result.memory_before.allocated_memory
    return [
        round(each / MB)
        for each in (result.memory_allocated, result.memory_freed, result.memory_diff(), peak)
    ]


def test_gross_allocations_are_counted_in_nested_regions(profiler):
    with profiler.profile_context("outer") as outer:
        allocate_mb(20)
        kept = allocate_mb(8)
        with profiler.profile_context("inner") as inner:
            for _ in range(10):
                allocate_mb(4).view(2, -1).mul_(2)
    assert (sizes_mb(inner), inner.tensors_created, inner.tensors_deleted) == ([40, 40, 0, 4], 10, 10)
    assert sizes_mb(outer) == [68, 60, 8, 20] and profiler.results == [inner, outer]
    summary = profiler.get_summary()
    assert (summary["current_memory_usage"], summary["peak_memory_usage"]) == (kept.nbytes, 20 * MB)
    assert summary["function_summaries"]["inner"]["avg_memory_allocated"] == 40 * MB


def test_freeing_tensors_from_before_the_region_is_counted():
    tensors = [allocate_mb(3)]
    gc.collect()
    profiler = hotstep.GPUMemoryProfiler("cpu")
    with profiler.profile_context():
        tensors.append(allocate_mb(5))
    tensors.append(allocate_mb(7))
    assert sizes_mb(profiler.profile_function(tensors.clear)) == [0, 15, -15, 0]


def test_a_training_step_agrees_with_torchs_profiler(profiler):
    def step():
        model(torch.randn(1000, 500)).square().mean().backward()
        model.zero_grad()

    model = torch.nn.Sequential(torch.nn.Linear(500, 800), torch.nn.ReLU(), torch.nn.Linear(800, 300))
    with torch.profiler.profile(profile_memory=True) as torch_profile:
        step()
    sizes = [
        event.nbytes()
        for event in torch_profile.profiler.kineto_results.events()
        if event.name() == "[memory]"
    ]
    result = profiler.profile_function(step)
    assert result.memory_allocated == pytest.approx(sum(size for size in sizes if size > 0), rel=0.02)
    assert result.peak_memory_usage() == pytest.approx(torch.tensor(sizes).cumsum(0).max().item(), rel=0.02)


def test_other_ways_to_make_a_tensor(profiler):
    out = torch.empty(0)
    assert sizes_mb(profiler.profile_function(torch.tensor, [0.0] * (MB // 4))) == [1, 0, 1, 1]
    assert sizes_mb(profiler.profile_function(torch.ones, MB, out=out)) == [4, 0, 4, 4]
    assert sizes_mb(profiler.profile_function(lambda: torch.ones(MB, device="meta") + 1)) == [0, 0, 0, 0]
    assert profiler.profile_function(lambda: torch.eye(3).to_sparse() * 2).function_name == "<lambda>"


def test_an_exception_completes_the_result_and_no_gc_runs():
    profiler = hotstep.GPUMemoryProfiler("cpu", collect_stack_traces=True)
    collections = gc.get_stats()[2]["collections"]
    with pytest.raises(ZeroDivisionError), profiler.profile_context("fails") as result:
        time.sleep(0.02)
        allocate_mb(2).numel() / 0
    assert (
        result.execution_time >= 0.02
        and sizes_mb(result) == [2, 2, 0, 2]
        and gc.get_stats()[2]["collections"] == collections
    )
    assert "profile_context" in result.memory_before.stack_trace.splitlines()[-1]
    assert result.memory_after.cpu_memory == pytest.approx(psutil.Process().memory_info().rss, rel=0.05)
    assert result.to_dict()["memory_before"] == result.memory_before.to_dict()


def test_the_monitor_is_bounded_and_stops_at_once():
    with hotstep.GPUMemoryProfiler("cpu", max_snapshots=5) as profiler:
        profiler.start_monitoring(0.001)
        time.sleep(0.2)
        assert profiler.get_summary()["monitoring_active"]
    assert len(profiler.snapshots) == 5
    profiler.clear_results()
    profiler.start_monitoring(1000)
    profiler.stop_monitoring()
    assert (len(profiler.snapshots), profiler.get_summary()["monitoring_active"]) == (1, False)


def test_counting_tensors_and_rejecting_a_missing_device():
    before = hotstep.TensorTracker().count_tensors()
    held = [torch.ones(1) for _ in range(7)]
    assert hotstep.TensorTracker().count_tensors() == before + len(held)
    with pytest.raises(ValueError, match="cuda:99"):
        hotstep.GPUMemoryProfiler(99)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_on_a_real_gpu():
    torch.empty(100 * MB, dtype=torch.uint8, device="cuda")
    peak_before = torch.cuda.max_memory_allocated()
    with hotstep.GPUMemoryProfiler().profile_context() as result:
        for _ in range(10):
            torch.ones(MB, device="cuda")
    assert sizes_mb(result) == [40, 40, 0, 4] and torch.cuda.max_memory_allocated() == peak_before
