"""The toolkit on a GPU."""

import json

import pytest

from gpu_jobs import alone

pytestmark = pytest.mark.preloaded


@pytest.mark.timing
def test_check_judges_the_users_job_and_not_its_own_loop():
    done = alone("""
        import hotstep
        with torch.device("cuda"):
            model = nn.Sequential(nn.Linear(16, 8192), *(nn.Linear(8192, 8192) for _ in range(2)), nn.Linear(8192, 1))
        optimizer, pair = torch.optim.SGD(model.parameters(), lr=0), (torch.ones(2048, 16), torch.ones(2048, 1))
        loader = DataLoader(SlowRows(99, 0.015), collate_fn=lambda _: pair, pin_memory=True)  # The queue hides that.
        torch.empty(20 << 30, dtype=torch.uint8, device="cuda")  # An earlier peak, which is not the step's.
        torch.cuda.empty_cache()
        report = hotstep.check(model, loader, nn.MSELoss(), optimizer)
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        job = model, optimizer, pair[0].cuda()
        update(*job), start.record(), update(*job), end.record(), end.synchronize()
        inference = hotstep.ModelProfiler(model).profile_model((2048, 16), iterations=5, warmup=1)
        print(json.dumps([report["training_step_profiling"], inference, start.elapsed_time(end)]))""")  # fmt: skip
    training, inference, step_ms = json.loads(done.stdout)
    assert training["avg_step_time_ms"] == pytest.approx(step_ms, rel=0.1)
    assert inference["avg_total_time_ms"] == pytest.approx(training["avg_forward_time_ms"], rel=0.25)
    severities = {
        each["rule"]: each["severity"]
        for each in training["findings"]
        if each["rule"] != "vanishing-gradient"
    }
    assert severities == {"tensor-cores-unused": "note"}
    assert training["max_memory_allocated_b"] <= training["max_memory_reserved_b"] < 4 << 30
    assert training["profiler_data"]["avg_cuda_time_total_ms"] == pytest.approx(2 * step_ms, rel=0.1)


def test_gradient_norms_are_torchs_own():
    done = alone("""
        import hotstep
        device_tools.compute_values()
        model, optimizer, batch = small_job()
        update(model, optimizer, batch)
        summary = hotstep.GradientAnalyzer(model).summary()
        print(summary["global_grad_norm_L2"], nn.utils.clip_grad_norm_(model.parameters(), 1e9).item())""")  # fmt: skip
    ours, torchs = map(float, done.stdout.split())
    assert ours == pytest.approx(torchs, rel=1e-5) and torchs > 0
