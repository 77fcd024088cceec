"""What the other tests assume of CUDA, without hotstep. On a real GPU, these show whether the simulated one is true."""

import json

import pytest

from gpu_jobs import alone

pytestmark = pytest.mark.preloaded
MEASURING = """
        def gpu_ms(work):
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            work(), torch.cuda.synchronize()
            ballast @ ballast  # The launches that follow are then queued ahead of the GPU.
            start.record(), work(), end.record(), end.synchronize()
            return start.elapsed_time(end)
        ballast = torch.ones(12288, 12288, device="cuda")
"""


def test_products_take_time_by_their_shapes_and_types():
    done = alone(MEASURING + """
        a, wide = torch.randn(8192, 8192, device="cuda"), torch.randn(8192, 16384, device="cuda")
        half, bias = a.bfloat16(), torch.ones(8192, device="cuda")
        times = [gpu_ms(work) for work in (lambda: a @ a, lambda: a @ wide, lambda: half @ half, lambda: torch.addmm(bias, a, a))]
        torch.set_float32_matmul_precision("high")
        print(json.dumps([*times, gpu_ms(lambda: a @ a)]))""")  # fmt: skip
    plain, wide, half, with_bias, tf32 = json.loads(done.stdout)
    assert wide / plain == pytest.approx(2, rel=0.15) and with_bias == pytest.approx(plain, rel=0.15)
    assert half < tf32 < plain / 2


def test_streams_run_apart_until_one_waits_and_only_pinned_copies_leave_the_host_free():
    done = alone(MEASURING + """
        def busy():
            torch.cuda.synchronize()
            for _ in range(6):
                ballast @ ballast
            return torch.cuda.current_stream().record_event()
        pageable, pinned = torch.ones(1 << 24), torch.ones(1 << 24).pin_memory()
        target, side = pageable.cuda(), torch.cuda.Stream()
        faster = gpu_ms(lambda: target.copy_(pinned, non_blocking=True)) < gpu_ms(lambda: target.copy_(pageable, non_blocking=True))
        passed = []
        for source in (pinned, pageable):
            event = busy()
            target.copy_(source, non_blocking=True)
            passed.append(event.query())
        event = busy()
        side.record_event().synchronize()
        passed.append(event.query())
        side.wait_event(event), side.synchronize()
        print(faster, *passed, event.query())""")  # fmt: skip
    assert done.stdout.split() == ["True", "False", "True", "False", "True"]


def test_a_wait_invalidates_a_capture_and_a_forked_child_cannot_use_cuda():
    done = alone("""
        import ctypes
        x, graph = torch.ones(4, device="cuda"), torch.cuda.CUDAGraph()
        event = torch.cuda.current_stream().record_event()
        if os.fork() == 0:
            print("child", ctypes.CDLL("libcuda.so.1").cuEventQuery(ctypes.c_void_p(event.cuda_event)), flush=True)
            os._exit(0)
        os.wait()
        try:
            with torch.cuda.graph(graph):
                x += 1
                try:
                    torch.cuda.synchronize()
                except RuntimeError as error:
                    print(str(error).splitlines()[0])
        except RuntimeError as error:
            print(str(error).splitlines()[0])
        os._exit(0)""", misuses=True, env={"PYTHONUNBUFFERED": "1"})  # fmt: skip
    assert done.stdout.splitlines() == [
        "child 3",  # CUDA_ERROR_NOT_INITIALIZED
        "CUDA error: operation not permitted when stream is capturing",
        "CUDA error: operation failed due to a previous error during capture",
    ]


def test_the_profiler_sees_kernels_copies_and_waits_and_memory_runs_out():
    done = alone("""
        x = torch.ones(512, 512).cuda()
        x @ x
        config = torch.profiler._ExperimentalConfig(enable_cuda_sync_events=True)
        with torch.profiler.profile(experimental_config=config) as profile:
            (torch.ones(512, 512).cuda() @ x).cpu()
        profile.export_chrome_trace("trace.json")
        try:
            torch.empty(1 << 40, dtype=torch.uint8, device="cuda")
        except torch.OutOfMemoryError as error:
            print(error)""")  # fmt: skip
    assert done.stdout.startswith(
        "CUDA out of memory. Tried to allocate 1024.00 GiB. GPU 0 has a total capacity of"
    )
    with open("trace.json") as file:
        events = [each for each in json.load(file)["traceEvents"] if each["ph"] == "X"]
    names = {each["name"] for each in events}
    assert {
        "Memcpy HtoD (Pageable -> Device)",
        "Memcpy DtoH (Device -> Pageable)",
        "cudaStreamSynchronize",
        "Stream Sync",
    } <= names
    (operator,) = [each for each in events if each["name"] == "aten::mm"]
    kernel = next(each for each in events if each["cat"] == "kernel" and "gemm" in each["name"])
    assert kernel["args"]["External id"] == operator["args"]["External id"]
    assert 0 < kernel["ts"] - operator["ts"] < 100_000


@pytest.mark.simulated
def test_waits_are_counted_values_can_be_set_and_a_needless_context_is_a_misuse():
    done = alone("""
        x = torch.ones(3, device="cuda")
        before = device_tools.waits()
        print((x + 1).tolist(), device_tools.waits() > before)
        device_tools.compute_values()
        print((x.fill_(2) * torch.tensor([1, 2, 3]).cuda()).tolist())
        torch.cuda.synchronize(1)""", misuses=True)  # fmt: skip
    assert done.stdout == "[0.0, 0.0, 0.0] True\n[2.0, 4.0, 6.0]\n"
    assert done.stderr == "simulated GPU: misuse: device 1 has a context, but never had a tensor\n"
