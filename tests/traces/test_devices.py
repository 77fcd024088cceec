"""The device timeline, links from kernels to operators, memory and ranks, on traces small enough to work out."""

import random

import pytest

from support import allocation, by_name, call, kernel, note, report, span, top

FETCH = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"


def device_of(path):
    return report(path)["ranks"][0]["devices"][0]


@pytest.mark.parametrize("seed", range(8))
def test_unions_agree_with_counting_microseconds(write_trace, seed):
    draw = random.Random(seed)
    kinds = [("gemm", "kernel"), ("ncclDevKernel_AllReduce", "kernel"), ("Memcpy HtoD", "gpu_memcpy")]
    work = [(kind, draw.randrange(1, 900), draw.randrange(1, 40)) for kind in range(3) for _ in range(15)]
    events = [kernel(kinds[kind][0], ts, dur, cat=kinds[kind][1], stream=ts) for kind, ts, dur in work]
    events += [kernel("sync", 1, 2000, cat="cuda_sync"), kernel("range", 1, 2000, cat="gpu_user_annotation")]
    compute, talk, copy = (
        {at for k, ts, dur in work if k == kind for at in range(ts, ts + dur)} for kind in range(3)
    )
    busy = compute | talk | copy
    expected = {
        "span_us": max(busy) + 1 - min(busy),
        "busy_us": len(busy),
        "compute_us": len(compute),
        "copy_us": len(copy),
        "communication_us": len(talk),
        "exposed_communication_us": len(talk - compute),
    }
    assert expected.items() <= device_of(write_trace(events)).items()


def test_each_gap_goes_to_what_the_host_was_doing(write_trace):
    events = [
        call("cudaLaunchKernel", 5, 1, 1),
        kernel("k", 10, 10, 1),
        note(FETCH, 15, 105),
        span("aten::stack", 30, 10),
        call("cudaStreamSynchronize", 120, 40, 2),
        call("cudaEventSynchronize", 160, 30, 3, tid=9),
        span("aten::mm", 190, 15),
        call("cudaLaunchKernel", 200, 2, 4),
        kernel("k", 210, 10, 4),
    ]
    causes = {"unknown": 0, "data_loading": 100, "synchronization": 40, "launching": 20, "python": 30}
    assert device_of(write_trace(events))["idle_by_cause_us"] == causes


def test_lost_kernels_are_not_idle_time(write_trace):
    events = [call("cudaLaunchKernel", 100 * i, 2, i) for i in range(1, 11)]
    answer = report(write_trace([*events, kernel("k", 105, 10, 1), kernel("k", 1005, 10, 10)]))
    (device,) = answer["ranks"][0]["devices"]
    assert (device["idle_us"], device["idle_by_cause_us"]["unknown"]) == (None, 805)
    assert answer["warnings"] == ["GPU data is missing for 8 of 10 kernel launches"]


def test_kernels_follow_the_correlation_and_not_the_external_id(write_trace):
    events = [
        span("aten::innocent", 1, 5, args={"External id": 7}),
        span("aten::linear", 10, 30),
        span("aten::addmm", 12, 20),
        span("cuLaunchKernel", 32, 0, "cuda_driver", args={"correlation": 7, "External id": 7}),
        kernel("gemm", 50, 9, 7),
        span("replay", 60, 10),
        call("cudaGraphLaunch", 61, 2, 8),
        *(kernel("node", 70 + 2 * i, 1, 8) for i in range(5)),
        kernel("early", 2, 3, 99, device=1),
    ]
    rows = top(write_trace(events))
    assert {row["name"]: (row["device_us"], row["self_device_us"]) for row in rows if row["device_us"]} == {
        "aten::linear": (9, 0),
        "aten::addmm": (9, 9),
        "replay": (5, 5),
        "[no operator]": (3, 3),
    }
    assert [device["id"] for device in report(write_trace(events))["ranks"][0]["devices"]] == [0, 1]


def test_backward_kernels_go_to_the_module_and_function_that_caused_them(write_trace):
    events = [
        span("train.py(3): step", 1, 200, "python_function"),
        span("nn.Module: Linear_0", 10, 30, "python_function"),
        span("aten::addmm", 12, 20, args={"Sequence number": 5, "Fwd thread id": 0}),
        call("cudaLaunchKernel", 14, 2, 1),
        kernel("forward", 20, 7, 1),
        span("AddmmBackward0", 100, 40, tid=2, args={"Sequence number": 5, "Fwd thread id": 1}),
        call("cudaLaunchKernel", 110, 2, 2, tid=2),
        kernel("backward", 120, 11, 2),
    ]
    (module,) = top(write_trace(events), "--by", "module")
    assert (module["name"], module["self_device_us"], module["cpu_us"], module["backward_us"]) == (
        "Linear_0",
        18,
        70,
        40,
    )
    (function,) = top(write_trace(events), "--by", "function")
    assert (function["name"], function["device_us"], function["cpu_us"]) == ("step", 18, 200)


@pytest.mark.parametrize("addresses", [True, False])
def test_what_was_alive_at_the_peak(write_trace, addresses):
    changes = [
        (11, 100, 1),
        (21, 300, 2),
        (25, -300, 2),
        (31, 250, 3),
        (33, 250, 4),
        (50, -250, 3),
        (60, -1000, 9),
    ]
    events, total = (
        [span("aten::a", 10, 5), span("aten::b", 20, 8), span("aten::c", 30, 8), span("aten::empty", 31, 1)],
        1000,
    )
    for ts, size, address in changes:
        total += size
        events.append(allocation(ts, size, *((address, total) if addresses else ()), device=0))
    (memory,) = report(write_trace([*events, allocation(70, 4096, device=0, name="[OutOfMemory]")]))["ranks"][
        0
    ]["memory"]
    earlier = 1000 if addresses else 650  # Without totals, only the frees show that older blocks existed.
    assert (memory["device"], memory["peak_bytes"], memory["earlier_bytes"]) == (0, 600 + earlier, earlier)
    assert (memory["peak_at_us"], memory["refused_bytes"], max(memory["timeline_bytes"])) == (
        22,
        4096,
        600 + earlier,
    )
    assert memory["by_op"] == [
        {"name": "aten::c", "bytes": 500, "blocks": 2},
        {"name": "aten::a", "bytes": 100, "blocks": 1},
    ]


def write_rank(write_trace, rank, durations, name):
    events = [span("aten::mm", 1, 1)] + [
        kernel("ncclKernel_AllReduce", 1000 * i, dur) for i, dur in enumerate(durations, 1)
    ]
    return write_trace(events, name, distributedInfo={"rank": rank})


def test_who_waits_for_whom(write_trace, tmp_path):
    for rank, durations, name in [
        (2, [10, 10, 50], "a.json"),
        (0, [90, 70, 20], "b.json"),
        (1, [80, 60, 55], "c.json"),
    ]:
        write_rank(write_trace, rank, durations, name)
    (tmp_path / "config.json").write_text('{"lr": 1}')
    answer = report(tmp_path)
    assert [(rank["rank"], *rank["collectives"].values()) for rank in answer["ranks"]] == [
        (0, 3, 1, 140, 65),
        (1, 3, 0, 155, 0),
        (2, 3, 2, 30, 260),
    ]
    assert any("skipped" in warning and "config.json" in warning for warning in answer["warnings"])
    assert by_name(top(tmp_path))["aten::mm"]["calls"] == 3
    assert report(*(tmp_path / name for name in ("c.json", "b.json", "a.json")))["ranks"] == answer["ranks"]


def test_ranks_that_disagree_on_their_collectives_are_not_compared(write_trace):
    paths = write_rank(write_trace, 0, [10, 10], "a.json"), write_rank(write_trace, 1, [50], "b.json")
    assert [rank["collectives"] for rank in report(*paths)["ranks"]] == [None, None]
    assert "disagree" in report(*paths)["warnings"][-1]
    assert "same rank" in report(paths[0], paths[0])["warnings"][-1]
    some = write_trace([span("a", 1, 1)], "c.json", distributedInfo={"rank": 2, "world_size": 4})
    assert "no trace here" in report(paths[0], some)["warnings"][-1]


@pytest.mark.parametrize(
    ("name", "talks"),
    [
        ("ncclDevKernel_Generic", 1),
        ("multimem_all_reduce_kernel", 1),
        ("dpsk::ep::internode::dispatch", 1),
        ("small_reduce_kernel", 0),
        ("triton_poi_fused_all_reduce_add_0", 0),
    ],
)
def test_which_kernels_communicate(write_trace, name, talks):
    assert device_of(write_trace([kernel(name, 1, 1)]))["communication_us"] == talks


def test_a_closure_inside_the_optimizer_has_its_own_phases(write_trace):
    events = []
    for at in (100, 200):
        events += [
            note("Optimizer.step#Adam.step", at, 100),
            span("aten::linear", at, 30),
            span("AddmmBackward0", at + 30, 50),
            span("aten::mm", at + 85, 5),
        ]
    steps = report(write_trace(events))["ranks"][0]["steps"]
    assert (steps["count"], *(steps["phases"][phase] for phase in ("forward", "backward", "optimizer"))) == (
        2,
        0.3,
        0.5,
        0.2,
    )


@pytest.mark.parametrize(
    ("count", "names"), [(6, ["linear", "relu", "linear"]), (1, ["linear", "scaled_dot_product_attention"])]
)
def test_steps_of_an_inference_loop_are_guessed_and_said_to_be(write_trace, count, names):
    answer = report(write_trace([span(f"aten::{name}", 10 * i, 5) for i, name in enumerate(names * 6, 1)]))
    assert answer["ranks"][0]["steps"]["count"] == count
    assert len(answer["warnings"]) == (count > 1)


def test_many_ranks_are_numbered_by_their_names(write_trace, tmp_path):
    for rank in range(40):
        write_trace([span("aten::mm", 1, 1)], f"job-rank{rank + 100}.json")
    assert [rank["rank"] for rank in report(tmp_path)["ranks"]] == list(range(100, 140))
