"""The job runs on as it would alone: with forked workers, on another device, and on a GPU that hotstep cannot use."""

import pytest

from gpu_jobs import run

pytestmark = pytest.mark.preloaded
WORKERS = (
    "\n        gc.collect()\n        print(len(list(DataLoader(range(64), batch_size=8, num_workers=2))))"
)


@pytest.mark.parametrize(
    "training",
    [
        """
        def train():
            job = busy_job()
            for _ in range(10):
                update(*job)
        train()""",
        """
        model, _, batch = busy_job()
        for fold in range(2):
            optimizer = torch.optim.SGD(model.parameters(), lr=0)
            for _ in range(5):
                optimizer.zero_grad(set_to_none=False)
                model(batch).mean().backward()
                optimizer.step()
        del optimizer""",
    ],
    ids=["training has returned", "gradients are being read"],
)
def test_workers_do_not_free_pending_reads(training):
    assert run(training + WORKERS).stdout == "8\n"


@pytest.mark.two_gpus
def test_a_job_on_the_second_device_leaves_the_first_alone():
    done = run("""
        job = busy_job("cuda:1")
        for _ in range(12):
            update(*job)
        print(torch._C._cuda_hasPrimaryContext(0))""")  # fmt: skip
    (device,) = done.rank["devices"]
    assert done.stdout == "False\n" and device["id"] == done.rank["allocator"]["device"] == 1
    # The window has all the kernels of its three steps.
    assert device["busy_us"] == pytest.approx(3 * done.rank["steps"]["median_us"], rel=0.1)


@pytest.mark.simulated
def test_the_first_device_may_be_a_neighbours_and_full():
    done = run(
        'job = busy_job("cuda:1")\nfor _ in range(8): update(*job)', env={"CUDA_VISIBLE_DEVICES": "0,1"}
    )
    assert done.rank["devices"][0]["id"] == 1


def test_with_several_ranks_a_window_does_not_wait_for_other_streams():
    done = run("""
        torch.distributed.init_process_group("gloo", init_method="file://" + os.path.abspath("store"), rank=0, world_size=1)
        job = small_job()
        update(*job)
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(10**10)  # Five seconds on one multiprocessor stand for a receive that was posted ahead.
            receive = torch.cuda.current_stream().record_event()
        for _ in range(4):
            update(*job)
        print(receive.query())""", "--window", "2:2")  # fmt: skip
    assert done.stdout == "False\n" and done.rank["devices"]


@pytest.mark.simulated
def test_a_profiler_that_gives_no_kernels():
    done = run("""
        model, optimizer, batch = busy_job()
        model[-1].register_forward_hook(lambda *_: time.sleep(0.005))  # The GPU is busy meanwhile.
        table = torch.zeros(900, 4)
        for _ in range(12):
            update(model, optimizer, batch)
            sums = [(row * 2).sum() for row in table]
            torch.cuda.synchronize()""", env={"SIMULATED_CUPTI_TAKEN": "1"})  # fmt: skip
    assert "gave no kernels" in done.warnings and done.rank["clock"] == "gpu"
    assert "python-loop" not in {each["rule"] for each in done.report["findings"]}


@pytest.mark.simulated
def test_another_makers_gpu_is_timed_on_the_host():
    done = run("job = small_job()\nfor _ in range(8): update(*job)", env={"SIMULATED_GPU_OTHER_MAKER": "1"})
    assert "timed on the host" in done.warnings and done.rank["clock"] == "host" and done.rank["devices"]


@pytest.mark.simulated
def test_a_full_gpu():
    done = run("""
        model, optimizer, batch = small_job()
        filler = []
        def fill(*_):
            "Leaves no block free by the time that the update ends."
            for size in (1 << 21, 512):
                try:
                    while True:
                        filler.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
                except torch.OutOfMemoryError:
                    pass
        optimizer.register_step_pre_hook(fill)
        for _ in range(8):
            update(model, optimizer, batch)
            filler.clear()
        print(torch.cuda.memory_stats()["num_ooms"])""", "--no-window", env={"SIMULATED_GPU_MIB": "600"})  # fmt: skip
    assert (
        "the GPU's memory was full" in done.warnings and "at step 8" in done.stderr
    )  # The loss is still read.
    assert int(done.stdout) - 1 == done.rank["allocator"]["refusals"] == 16


@pytest.mark.simulated
def test_a_broken_driver_raises_no_warning_in_the_scripts_name():
    done = run("""
        model = nn.Linear(4, 4)
        for _ in range(3):
            model(torch.ones(4)).sum().backward()""", env={"SIMULATED_NVML_BROKEN": "1"})  # fmt: skip
    assert "NVML" not in done.stderr and done.rank["steps"]["count"] == 3


@pytest.mark.simulated
def test_a_job_that_dies_in_a_window_does_not_wait_for_a_stuck_gpu():
    done = run("""
        job = small_job()
        for _ in range(3):
            update(*job)
        torch.cuda._sleep(10**13)
        raise KeyError""", "--window", "2:4", status=1)  # fmt: skip
    assert "KeyError" in done.stderr and done.rank["steps"]["count"] == 3
