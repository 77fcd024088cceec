"""CUDA graphs: a capture is left alone, and its replays count as what it holds."""

from pathlib import Path

import pytest

from gpu_jobs import alone, run

pytestmark = pytest.mark.preloaded


@pytest.mark.parametrize("warm_up", [2, 4, 11])
def test_a_captured_step_is_counted_at_each_replay(warm_up):
    done = run(f"""
        graph, loss = capture(*busy_job(), warm_up={warm_up})
        for _ in range(30):
            graph.replay()
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record(), graph.replay(), end.record(), end.synchronize()
        print(start.elapsed_time(end) * 1000)""")  # fmt: skip
    steps = done.rank["steps"]
    assert steps["count"] == warm_up + 31 and steps["graph_replay_us"] == pytest.approx(
        float(done.stdout), rel=0.1
    )
    assert "CUDA graph" in done.stderr and f"at step {warm_up + 31}" in done.stderr  # The loss.
    assert done.rank["devices"][0]["idle_by_cause_us"]["within_graph"] > 0
    assert not done.warned.keys() - {"vanishing-gradient"}


def test_a_step_limit_ends_the_replays():
    done = run("graph, _ = capture(*small_job())\nwhile True: graph.replay()", "--steps", 20)
    assert done.rank["steps"]["count"] == 20


def test_graphs_of_a_part_of_the_step_and_of_evaluation():
    done = run("""
        model, optimizer, batch = small_job()
        model(batch).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        passes, evaluation = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        with torch.cuda.graph(passes):
            model(batch).sum().backward()
        with torch.cuda.graph(evaluation), torch.no_grad():
            model.eval()(batch)
        for _ in range(2):
            for _ in range(10):
                passes.replay(), passes.replay()
                optimizer.step()
            for _ in range(4):
                evaluation.replay()""")  # fmt: skip
    assert (done.rank["steps"]["count"], done.rank["evaluation"]["count"]) == (21, 8)


def test_a_graph_of_plain_functions_and_a_graphed_module():
    done = run("""
        x, graph = torch.ones(64, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            x.mul_(2)
        for _ in range(12):
            graph.replay()""")  # fmt: skip
    assert done.rank["steps"]["count"] == 12
    done = alone("""
        import hotstep
        model, optimizer, batch = small_job()
        with hotstep.profile() as profile:
            model = torch.cuda.make_graphed_callables(model, (batch,))
            for _ in range(12):
                update(model, optimizer, batch)
        print(profile.ranks[0].steps["count"])""")  # fmt: skip
    assert done.stdout == "12\n"


def test_a_capture_on_another_thread_is_not_disturbed():
    done = run("""
        import threading
        job, x = small_job(), torch.ones(4, device="cuda")
        graph, began, may_end = torch.cuda.CUDAGraph(), threading.Event(), threading.Event()
        def record():
            with torch.cuda.graph(graph):
                x.add_(1)
                began.set(), may_end.wait()
        for _ in range(3):
            update(*job)
        thread = threading.Thread(target=record)
        torch.cuda.empty_cache = lambda: None  # The steps below must find their memory in the cache.
        thread.start(), began.wait()
        for _ in range(6):
            update(*job)
        may_end.set(), thread.join()
        graph.replay()
        for _ in range(6):
            update(*job)""", "--window", "2:2")  # fmt: skip
    assert done.rank["steps"]["count"] == 15 and done.rank["devices"]


def test_under_cuda_11_windows_leave_an_earlier_graph_alone():
    done = run("""
        torch.version.cuda = "11.8"
        graph, _ = capture(*small_job(), warm_up=1)
        for _ in range(20):
            graph.replay()""")  # fmt: skip
    assert (
        "under CUDA 11" in done.warnings and done.rank["devices"] == [] and done.rank["steps"]["count"] == 21
    )


def test_torch_compile_captures_and_replays_graphs_inside_its_calls():
    """Compiling Triton's kernels takes too long for the simulated GPU's tests; the graphs are managed alike without them."""
    done = run("""
        model, optimizer, batch = small_job()
        options = {"backend": "cudagraphs"} if device_tools.IS_SIMULATED else {"mode": "reduce-overhead"}
        compiled = torch.compile(model, **options)
        for _ in range(16):
            update(compiled, optimizer, batch)""")  # fmt: skip
    steps = done.rank["steps"]
    assert steps["count"] == 16 and steps["phases"]["backward"] > 0 and done.rank["clock"] == "gpu"
    assert "cudaGraphLaunch" in next(Path("run").glob("*.window*.json")).read_text()


def test_gradients_that_a_graph_zeroes_are_not_sampled():
    done = run("""
        model, optimizer, batch = small_job()
        update(model, optimizer, batch)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            loss = model(batch).mean()
            loss.backward(), optimizer.step(), optimizer.zero_grad(set_to_none=False)
        for _ in range(20):
            graph.replay()""")  # fmt: skip
    assert [step for step, _ in done.rank["health"]["gradient_norm"]] == [1]
