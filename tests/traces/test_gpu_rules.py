"""The rules of GPUs and ranks on small constructed traces: each fault, and a near miss that stays quiet."""

import itertools

import pytest

from support import allocation, call, kernel, note, report, span

A100 = {"deviceProperties": [{"id": 0, "name": "NVIDIA A100", "computeMajor": 8}]}
FAST_GEMM = "sm80_xmma_gemm_bf16bf16_bf16f32_f32_tn_n"
PAGEABLE, PINNED = "Memcpy HtoD (Pageable -> Device)", "Memcpy HtoD (Pinned -> Device)"


class Job:
    """A host that launches work, and a GPU that does it in order. Times are microseconds."""

    def __init__(self):
        self.events, self.now, self.free = [], 1000, 1000
        self._ids = itertools.count(1)

    def op(self, name, work, takes, cat="kernel", waits=False, shapes=None, inner=None, types=None):
        start, number = self.now, next(self._ids)
        begins = max(self.free, start + 8)
        self.free = begins + takes
        end = self.free + 2 if waits else start + 10
        launcher = "cudaLaunchKernel" if cat == "kernel" else "cudaMemcpyAsync"
        args = {"Input Dims": shapes, "Input type": types or ["float"]} if shapes else {}
        self.events += [
            span(name, start, end + 2 - start, args=args),
            call(launcher, start + 2, end - start - 2, number),
            kernel(work, begins, takes, number, cat),
        ]
        if inner:
            self.events.append(call(inner, start + 3, end - start - 4, 0))
        self.now = end + 3

    def layers(self, count, takes, work=FAST_GEMM, name="aten::linear", **options):
        for _ in range(count):
            self.op(name, work, takes, shapes=[[64, 512], [512, 512]], **options)

    def copy(self, work, takes, shape=(64, 512)):
        self.op("aten::to", work, takes, "gpu_memcpy", waits=work == PAGEABLE, shapes=[list(shape)])

    def read(self):
        self.op("aten::item", "Memcpy DtoH (Device -> Pinned)", 2, "gpu_memcpy", waits=True)

    def replay(self, count, gap):
        """One launch of a CUDA graph whose kernels take 2 us and lie `gap` apart."""
        number, begins = next(self._ids), max(self.free, self.now + 8)
        self.events.append(call("cudaGraphLaunch", self.now, 6, number))
        self.events += [kernel("node", begins + i * (2 + gap), 2, number) for i in range(count)]
        self.free = begins + count * (2 + gap) - gap
        self.now += 10

    def think(self, takes):
        self.now += takes

    def free_cache(self, takes):
        self.now = max(self.now, self.free)
        self.events.append(call("cudaFree", self.now, takes, 0))
        self.now += takes

    def steps(self, body, count=5):
        for number in range(count):
            start = self.now
            body(self)
            self.now = max(self.now, self.free - 20)
            self.events.append(note(f"ProfilerStep#{number}", start, self.now - start))
            self.now += 1
        return self.events


def each(*actions):
    return lambda job: [action(job) for action in actions]


def layers(*args, **options):
    return lambda job: job.layers(*args, **options)


def convolutions(work, takes=400, **options):
    return layers(10, takes, work, "aten::conv2d", **options)


def copies(count, *args):
    return lambda job: [job.copy(*args) for _ in range(count)]


def reads_between_layers(gap):
    return lambda job: [(job.layers(1, 400), job.read(), job.think(gap)) for _ in range(10)]


def reduces(count, takes):
    return layers(count, takes, "ncclKernel_AllReduce_RING_LL_Sum_float", "c10d::allreduce_")


BUSY = layers(10, 400)
FAST_CONV = "sm80_xmma_fprop_implicit_gemm_tf32f32"
CASES = [
    ("unpinned-memory", each(copies(1, PAGEABLE, 2000), BUSY), each(copies(1, PINNED, 2000), BUSY)),
    ("unpinned-memory", each(copies(2, PAGEABLE, 500), BUSY), each(copies(2, PAGEABLE, 50), BUSY)),
    ("repeated-transfer", each(copies(100, PAGEABLE, 2, [1]), BUSY), each(copies(3, PAGEABLE, 2, [1]), BUSY)),
    (
        "repeated-transfer",
        each(BUSY, copies(1, PAGEABLE, 2000, [2048, 2048]), BUSY),
        each(BUSY, copies(1, PAGEABLE, 30, [256, 256]), BUSY),
    ),
    ("scalar-sync", reads_between_layers(200), each(BUSY, Job.read)),
    (
        "anomaly-mode",
        lambda job: [(job.layers(1, 60, waits=True), job.think(20)) for _ in range(40)],
        layers(40, 60),
    ),
    ("launch-bound", layers(200, 3), layers(200, 30)),
    (
        "float64",
        layers(10, 400, "ampere_dgemm_128x64_nn", types=["double"]),
        each(BUSY, layers(1, 100, "ampere_dgemm_128x64_nn")),
    ),
    (
        "tensor-cores-unused",
        layers(10, 400, "ampere_sgemm_128x64_nn"),
        each(BUSY, layers(1, 400, "ampere_sgemm_128x64_nn")),
    ),
    (
        "tensor-cores-unused",
        layers(10, 400, "cutlass::Kernel<cutlass_80_tensorop_bf16_s16816gemm_bf16_tn_align1>"),
        layers(10, 400, "cutlass::Kernel<cutlass_80_tensorop_bf16_s16816gemm_bf16_tn_align8>"),
    ),
    (
        "conv-config",
        each(convolutions(FAST_CONV), convolutions("cudnn::ops::nchwToNhwcKernel", 100)),
        each(convolutions(FAST_CONV), convolutions("cudnn::ops::nchwToNhwcKernel", 10)),
    ),
    (
        "conv-config",
        each(convolutions(FAST_CONV), convolutions("at::native::im2col_kernel")),
        convolutions(FAST_CONV),
    ),
    (
        "conv-config",
        convolutions(FAST_CONV, waits=True, inner="cudaEventSynchronize"),
        convolutions(FAST_CONV),
    ),
    ("gc-stall", each(BUSY, lambda job: job.free_cache(2000)), each(BUSY, lambda job: job.free_cache(50))),
    ("exposed-communication", each(BUSY, reduces(20, 100)), each(BUSY, reduces(1, 100))),
]


def warned(*paths):
    return [finding for finding in report(*paths)["findings"] if finding["severity"] != "note"]


@pytest.mark.parametrize(("rule", "fault", "near_miss"), CASES, ids=[case[0] for case in CASES])
def test_a_fault_and_its_near_miss(write_trace, rule, fault, near_miss):
    (finding,) = warned(write_trace(Job().steps(fault), **A100))
    assert (finding["rule"], finding["line"]) == (rule, None) and 0 < finding["saving"] < 1
    assert warned(write_trace(Job().steps(near_miss), **A100)) == []


def test_the_saving_of_reads_is_the_idle_time_that_they_cause(write_trace):
    (finding,) = warned(write_trace(Job().steps(reads_between_layers(200)), **A100))
    assert finding["saving"] == pytest.approx(200 / 600, abs=0.04)


def test_a_gpu_without_tensor_cores_is_not_told_to_use_them(write_trace):
    old = {"deviceProperties": [{"id": 0, "name": "Tesla P100", "computeMajor": 6}]}
    assert warned(write_trace(Job().steps(layers(10, 400, "maxwell_sgemm_128x64_nn")), **old)) == []


HOPPER_CUTLASS = (
    "void cutlass::device_kernel<cutlass::gemm::kernel::GemmUniversal<cutlass::bfloat16_t, "
    "cute::SM90::GMMA::MMA_64x128x16_F32BF16BF16_SS, cutlass::Array<float, 4>>>"
)
PRODUCTS = [
    # The kernel, the type of the operator's input if the trace has it, and whether that is plain float32.
    (HOPPER_CUTLASS, None, False),
    (HOPPER_CUTLASS, "float", False),
    (
        "void cutlass::device_kernel<cutlass::gemm::kernel::GemmUniversal<cutlass::tfloat32_t>>",
        "float",
        False,
    ),
    ("void deep_gemm::sm90_fp8_gemm_1d2d_impl<4096u, 7168u>", "float", False),
    ("void deep_gemm::transpose_fp32<512u, 64u>", "float", False),
    ("void fbgemm_gpu::permute_2D_data_kernel<true, int, int, float>", "float", False),
    ("void split_embedding_forward_kernel<float, float>(fbgemm_gpu::FixedDivisor)", "float", False),
    ("void magma_sgemmEx_kernel<float, __nv_bfloat16, __nv_bfloat16>", None, False),
    ("nvjet_tst_128x256_64x4_2x1_v_bz_TNT", "float", False),
    ("ampere_gcgemm_64x32_nt", None, False),
    ("custom_gemm", None, False),
    ("custom_gemm", "c10::BFloat16", False),
    ("custom_gemm", "c10::Float8_e4m3fn", False),
    ("custom_gemm", "float", True),
    ("fbgemm_gpu::grouped_gemm_kernel", "float", True),
    ("void cutlass::Kernel2<cutlass_80_simt_sgemm_128x64_8x5_nn_align1>", None, True),
    ("sm80_xmma_gemm_f32f32_f32f32_f32_nn_n_tilesize128x128x8_stage3_ffma", None, True),
    ("volta_scudnn_128x64_relu_interior_nn_v1", None, True),
    ("void cudnn::detail::dgrad_engine<float, 512, 6, 5, 3, 3, 3, false>", None, True),
]


@pytest.mark.parametrize(("name", "input_type", "is_plain"), PRODUCTS)
def test_plain_float32_takes_evidence(write_trace, name, input_type, is_plain):
    def body(job):
        for _ in range(10):
            job.op("aten::mm", name, 400, shapes=input_type and [[64, 512]], types=[input_type])

    rules = [each["rule"] for each in report(write_trace(Job().steps(body), **A100))["findings"]]
    assert rules == ["tensor-cores-unused"] * is_plain


def test_under_autocast_the_inner_operator_has_the_kernels_type(write_trace):
    def body(job):
        for _ in range(10):
            job.events.append(span("aten::linear", job.now, 14, args={"Input type": ["float"]}))
            job.think(1)
            job.op("aten::addmm", "custom_gemm", 400, shapes=[[512]], types=["c10::BFloat16"])
            job.think(1)

    assert warned(write_trace(Job().steps(body), **A100)) == []


def scaled_step(scaler_reads=True, clips=False, logs=False, skips=False):
    """The operators of GradScaler's step() and update(), in the order in which torch runs them."""

    def small(job, *names):
        for name in names:
            job.op(f"aten::{name}", "elementwise_kernel", 2)

    def body(job):
        job.layers(10, 400)
        small(job, "reciprocal", "full", "_amp_foreach_non_finite_check_and_unscale_")
        if clips:
            small(job, "_foreach_norm", "linalg_vector_norm", "clamp", "_foreach_mul_")
        if logs:
            job.read()
        if scaler_reads:
            job.read()
        else:
            small(job, "to", "add")
        if not skips:
            start = job.now
            job.think(1)
            small(job, "_foreach_add_")
            job.events.append(note("Optimizer.step#Adam.step", start, job.now - start))
        small(job, "to", "_amp_update_scale_")
        job.think(2000)

    return body


def sync_finding(path):
    (finding,) = [each for each in warned(path) if each["rule"] == "scalar-sync"]
    return finding


def test_a_read_in_an_optimizers_closure_is_the_scripts(write_trace):
    def body(job):
        start = job.now
        job.think(1)
        job.layers(5, 400)
        job.layers(5, 400, name="AddmmBackward0")
        job.read()
        job.events.append(note("Optimizer.step#Adam.step", start, job.now - start))
        job.think(2000)

    finding = sync_finding(write_trace(Job().steps(body), **A100))
    assert finding["message"].startswith("the loop") and "fused=True" not in finding["fix"]


@pytest.mark.parametrize("options", [{}, {"clips": True}, {"skips": True}], ids=str)
def test_the_scalers_read_is_not_the_scripts(write_trace, options):
    finding = sync_finding(write_trace(Job().steps(scaled_step(**options)), **A100))
    assert finding["message"].startswith("GradScaler")
    assert "fused=True" in finding["fix"] and "bfloat16" in finding["fix"]
    assert "logging" not in finding["fix"]


@pytest.mark.parametrize("scaler_reads", [False, True])
def test_a_read_of_the_norm_after_unscaling_is_the_scripts(write_trace, scaler_reads):
    body = scaled_step(scaler_reads, clips=True, logs=True)
    finding = sync_finding(write_trace(Job().steps(body), **A100))
    assert finding["message"].startswith("the loop") and "logging" in finding["fix"]
    assert ("fused=True" in finding["fix"]) == scaler_reads


@pytest.mark.parametrize(("reads_inside", "subject"), [(False, "the loop"), (True, "the optimizer")])
def test_a_read_at_an_optimizer_with_no_scaler(write_trace, reads_inside, subject):
    def body(job):
        job.layers(10, 400)
        before = job.now
        job.think(1)
        job.read()
        start = before if reads_inside else job.now
        job.think(5)
        job.events.append(note("Optimizer.step#Adam.step", start, job.now - start))
        job.think(2000)

    finding = sync_finding(write_trace(Job().steps(body), **A100))
    assert finding["message"].startswith(subject) and "GradScaler" not in finding["fix"]
    assert ("logging" in finding["fix"]) != reads_inside


@pytest.mark.parametrize(
    ("memory", "inner", "waits"),
    [("Pinned", None, False), ("Pinned", "cudaStreamSynchronize", True), ("Pageable", None, True)],
)
def test_a_download_is_a_sync_only_if_the_host_waits(write_trace, memory, inner, waits):
    def body(job):
        for _ in range(10):
            job.layers(1, 20)
            job.op("aten::to", f"Memcpy DtoH (Device -> {memory})", 2, "gpu_memcpy", waits, inner=inner)
            job.think(20)

    rules = [each["rule"] for each in warned(write_trace(Job().steps(body), **A100))]
    assert ("scalar-sync" in rules) == waits


def replay(count, gap):
    return lambda job: job.replay(count, gap)


def test_gaps_inside_a_graph_are_not_the_hosts(write_trace):
    answer = report(write_trace(Job().steps(replay(500, 2)), **A100))
    assert answer["findings"] == []
    idle = answer["ranks"][0]["devices"][0]["idle_by_cause_us"]
    assert idle["within_graph"] == 5 * 499 * 2 and idle["launching"] + idle["python"] < 50


def test_gaps_inside_a_graph_do_not_make_one_long_pause_launch_bound(write_trace):
    body = each(replay(500, 20), lambda job: job.think(25000))
    assert warned(write_trace(Job().steps(body), **A100)) == []


@pytest.mark.parametrize("replays", [True, False])
def test_a_job_that_replays_a_graph_is_not_advised_one(write_trace, replays):
    body = each(replay(10, 1), layers(200, 3)) if replays else layers(200, 3)
    (finding,) = warned(write_trace(Job().steps(body), **A100))
    assert finding["rule"] == "launch-bound"
    assert ("as a CUDA graph" in finding["fix"]) != replays


def test_a_refused_allocation(write_trace):
    events = [*Job().steps(BUSY), allocation(1005, 1 << 30, 1, 1 << 30, 0)]
    assert warned(write_trace(events, **A100)) == []
    (finding,) = warned(
        write_trace([*events, allocation(2000, 1 << 31, None, 1 << 30, 0, "[OutOfMemory]")], **A100)
    )
    assert (finding["rule"], finding["severity"]) == ("memory-pressure", "error")
    assert "1.00 GiB" in finding["detail"] and "aten::linear" in finding["detail"]


def test_compiling_in_later_steps(write_trace):
    def compiling(steps):
        numbers = itertools.count()

        def body(job):
            if next(numbers) in steps:
                job.events.append(note("compile_inner (dynamo_timed)", job.now, 9000))
                job.think(9001)
            job.layers(10, 400)

        return [each["rule"] for each in warned(write_trace(Job().steps(body, 8), **A100))]

    assert compiling({0, 2, 4, 6}) == ["recompiles"] and compiling({0, 1}) == []


@pytest.mark.parametrize("delay", [3000, 100])
def test_a_straggler_is_named_with_its_phase(write_trace, delay):
    def fetch(job):
        job.events.append(
            note("enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__", job.now, delay)
        )
        job.think(delay + 1)

    prompt, late = each(BUSY, reduces(1, 100 + delay)), each(fetch, BUSY, reduces(1, 100))
    paths = [
        write_trace(
            Job().steps(body), f"{rank}.json", distributedInfo={"rank": rank, "world_size": 3}, **A100
        )
        for rank, body in enumerate([prompt, late, prompt])
    ]
    found = [(each["rule"], each["rank"], "fetching data" in each["message"]) for each in warned(*paths)]
    assert found == [("straggler", 1, True)] * (delay == 3000)


# What the public traces are warned of; the others get no warning. docs/accuracy.md says why each is right.
PUBLIC = {
    "dlrm8": {"launch-bound", "exposed-communication", "straggler"},
    "hta_a100_cudagraph_train.json.gz": {"scalar-sync", "exposed-communication"},
    "hta_a100_ddp_nccl.json.gz": {"launch-bound"},
    "hta_v100_compile_memory.json.gz": {"exposed-communication"},
    "hta_v100_ns_no_base.json.gz": {"tensor-cores-unused"},
    "tb19_resnet50_workers0.json.gz": {"data-loading"},
    "tl_b200_eager.json.gz": {"launch-bound"},
    "tl_h100_bert_small.json.gz": {"launch-bound"},
    "tl_mi210_gpu_only.json.gz": {"conv-config"},
}


def test_the_public_traces(corpus):
    paths = [*(corpus / "public").glob("*.json.gz"), corpus / "public" / "dlrm8"]
    findings = {path.name: warned(path) for path in paths}
    assert {name: {each["rule"] for each in found} for name, found in findings.items() if found} == PUBLIC
    assert [each["rank"] for each in findings["dlrm8"] if each["rule"] == "straggler"] == [7]
