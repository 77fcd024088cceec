"""Real traces, against answers that came from torch, from another program, or from the trace's own ids."""

import gzip
import json
from collections import Counter

import pytest

from support import by_name, hotstep, report, top


def expected_public(corpus):
    return json.loads((corpus / "public" / "expected.json").read_text())


@pytest.mark.parametrize("name", ["plain", "memory_shapes", "stack", "dup_nodes"])
def test_top_equals_key_averages(corpus, name):
    expected = {
        (row["name"].replace("int*", "Pi"), row["user_annotation"]): [
            row[key] for key in ("count", "cpu_total_ns", "self_cpu_ns", "cpu_mem", "self_cpu_mem")
        ]
        for row in json.loads((corpus / "torch" / f"{name}.expected.json").read_text())["rows"]
    }
    got = {
        (row["name"], row["kind"] == "annotation"): [
            row["calls"],
            round(row["cpu_us"] * 1000),
            round(row["self_cpu_us"] * 1000),
            row["cpu_bytes"],
            row["self_cpu_bytes"],
        ]
        for row in top(corpus / "torch" / f"{name}.json.gz")
    }
    assert got == expected


def test_device_time_and_longest_kernels(corpus):
    known = {name: facts["device"] for name, facts in expected_public(corpus).items() if facts["device"]}
    assert known
    for name, expected in known.items():
        (device,) = report(corpus / "public" / name)["ranks"][0]["devices"]
        assert [device[key] for key in ("span_us", "busy_us", "idle_us")] == [
            expected[key] for key in ("span_us", "busy_us", "idle_us")
        ], name
        assert sum(device["idle_by_cause_us"].values()) == pytest.approx(device["idle_us"]), name
        rows = top(corpus / "public" / name, "--by", "kernel")
        assert [row["self_device_us"] for row in rows[:5]] == [
            row["self_device_us"] for row in expected["top_kernels"]
        ], name
        for row in expected["top_kernels"]:
            assert row.items() <= by_name(rows)[row["name"]].items(), name


@pytest.mark.unsanitized
def test_device_time_is_counted_once_and_no_operator_is_overdrawn(corpus):
    work = {"kernel", "gpu_memcpy", "gpu_memset", "Kernel", "Memcpy", "Memset", "mtia_ccp_events"}
    for name in expected_public(corpus):
        trace = json.loads(gzip.decompress((corpus / "public" / name).read_bytes()))
        events = trace if isinstance(trace, list) else trace["traceEvents"]
        rows = top(corpus / "public" / name)
        total = sum(event["dur"] for event in events if event.get("cat") in work)
        assert sum(row["self_device_us"] for row in rows) == pytest.approx(total), name
        assert all(row["self_cpu_us"] >= 0 for row in rows if row["kind"] != "frame"), name


@pytest.mark.parametrize(
    "name", ["hta_a100_ddp_nccl", "hta_v100_ns_no_base", "tl_h100_bert_small", "hta_mi250_minitoy"]
)
def test_kernels_go_to_the_operator_that_the_trace_names(corpus, name):
    path = corpus / "public" / f"{name}.json.gz"
    events = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    operators = {
        event["args"]["External id"]: event["name"] for event in events if event.get("cat") == "cpu_op"
    }
    expected = Counter()
    for event in events:
        if event.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset"):
            expected[operators[event["args"]["External id"]]] += event["dur"]
    assert {
        row["name"]: row["self_device_us"] for row in top(path) if row["self_device_us"]
    } == pytest.approx(dict(expected))


def test_data_loading_is_found_with_no_workers_only(corpus):
    name = "tb19_resnet50_workers0.json.gz"
    plugin = expected_public(corpus)[name]["tensorboard_plugin"]
    first = report(corpus / "public" / name)["findings"][0]
    assert (first["rule"], first["severity"], first["line"]) == ("data-loading", "warning", None)
    assert first["saving"] == pytest.approx(
        plugin["average_split_us"]["DataLoader"] / plugin["average_step_us"], abs=0.02
    )
    with_workers = report(corpus / "public" / "tb19_resnet50_workers4.json.gz")["findings"]
    assert [(each["rule"], each["severity"]) for each in with_workers] == [("tensor-cores-unused", "note")]


@pytest.mark.parametrize(
    "name", ["a100_launches_no_kernels", "rtx3090_runtime_mixed_era", "legacy_array_flows"]
)
def test_missing_kernels_are_no_idle_gpu(corpus, name):
    answer = report(corpus / "public" / f"{name}.json.gz")
    assert answer["ranks"][0]["devices"] == []
    assert any("GPU data is missing" in warning for warning in answer["warnings"])


def test_the_eight_ranks_come_side_by_side(corpus):
    ranks = report(corpus / "public" / "dlrm8")["ranks"]
    expected = expected_public(corpus)
    assert [(rank["rank"], rank["devices"][0]["busy_us"]) for rank in ranks] == [
        (i, expected[f"dlrm8/rank{i}.json.gz"]["device"]["busy_us"]) for i in range(8)
    ]
    assert "wait most for rank 7" in hotstep("report", corpus / "public" / "dlrm8").stdout


def test_every_damaged_trace_gives_the_clean_answer(corpus):
    paths = sorted((corpus / "damaged").iterdir())
    assert paths
    for path in paths:
        times = {row["name"]: (row["cpu_us"], row["self_cpu_us"]) for row in top(path)}
        assert {
            "aten::linear": (50, 20),
            "aten::addmm": (30, 30),
            "aten::relu": (8, 4),
        }.items() <= times.items(), path
        devices = [(device["span_us"], device["busy_us"]) for device in report(path)["ranks"][0]["devices"]]
        assert devices == ([] if path.name == "cut_before_kernel.json" else [(12, 12)]), path
