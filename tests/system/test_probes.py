"""The probes, against psutil and the kernel's own limits."""

import json
import os
import platform
import subprocess
import sys

import psutil
import pytest

from jobs import write
from support import hotstep, refusal, report

pytestmark = pytest.mark.usefixtures("inside")
SPIN = "import time\nwhile time.process_time() < {}: pass"


def system(**options):
    return json.loads(hotstep("system", "--format", "json", **options).stdout)


def counters():
    disks = [
        io
        for name, io in psutil.disk_io_counters(perdisk=True).items()
        if os.path.exists(f"/sys/block/{name}/device")
    ]
    network, swap = psutil.net_io_counters(), psutil.swap_memory()
    return {
        ("disk", "read_bytes"): sum(io.read_bytes for io in disks) if disks else None,
        ("disk", "written_bytes"): sum(io.write_bytes for io in disks) if disks else None,
        ("network", "received_bytes"): network.bytes_recv,
        ("network", "sent_bytes"): network.bytes_sent,
        ("network", "received_packets"): network.packets_recv,
        ("network", "sent_packets"): network.packets_sent,
        ("swap", "swapped_bytes"): swap.sin + swap.sout,
    }


def test_the_machine_and_its_software():
    import torch

    before, answer, after = counters(), system(), counters()
    for group, key in before:
        assert (
            answer[group][key] == before[group, key]
            or before[group, key] <= answer[group][key] <= after[group, key]
        )
    memory, swap, disk = psutil.virtual_memory(), psutil.swap_memory(), psutil.disk_usage(".")
    assert [answer[group]["total_bytes"] for group in ("memory", "swap", "disk")] == [
        memory.total,
        swap.total,
        disk.total,
    ]
    assert [
        answer["memory"]["available_bytes"],
        answer["swap"]["used_bytes"],
        answer["disk"]["used_bytes"],
        answer["disk"]["free_bytes"],
    ] == pytest.approx([memory.available, swap.used, disk.used, disk.free], abs=500e6)
    assert (answer["cpu"]["logical_cores"], answer["cpu"]["physical_cores"]) == (
        psutil.cpu_count(),
        psutil.cpu_count(logical=False),
    )
    assert (answer["host"], answer["kernel"]) == (platform.node(), platform.release())
    assert (answer["python"], answer["torch"], answer["cuda"]) == (
        platform.python_version(),
        torch.__version__,
        torch.version.cuda,
    )


@pytest.mark.parametrize(("number", "version"), [(8902, "8.9.2"), (91002, "9.10.2")])
def test_versions_of_a_build_for_cuda(number, version):
    os.mkdir("site")
    write(f"""
        from types import SimpleNamespace as N
        print("noise")
        __version__, version, backends = "2.9.0+cu128", N(cuda="12.8"), N(cudnn=N(version=lambda: {number}))""", "site/torch.py")  # fmt: skip
    lines = hotstep("system", env={"PYTHONPATH": "site"}).stdout.splitlines()
    assert [line.split() for line in lines[-3:]] == [
        ["torch", "2.9.0+cu128"],
        ["CUDA", "12.8"],
        ["cuDNN", version],
    ]


def test_a_python_without_torch_and_a_busy_core(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    core = min(os.sched_getaffinity(0))
    with subprocess.Popen(
        [sys.executable, "-c", SPIN.format(60)], preexec_fn=lambda: os.sched_setaffinity(0, {core})
    ) as spinner:
        answer = system(
            env={"VIRTUAL_ENV": str(tmp_path / "bare")}, preexec_fn=lambda: os.sched_setaffinity(0, {core})
        )
        spinner.kill()
    assert answer["python_path"] == str(tmp_path / "bare/bin/python") and answer["torch"] is None
    assert answer["cpu"]["core_loads"][core] > 0.9 and answer["cpu"]["usable_cores"] == 1
    assert "takes no argument" in refusal("system", "now")


@pytest.mark.sanitized
@pytest.mark.timing
def test_a_jobs_whole_tree_is_counted():
    done = hotstep("run", "-o", "run", write(f"""
        import psutil, socket, subprocess, sys, time
        child = subprocess.Popen([sys.executable, "-c", "held = b'x' * 300_000_000; print(flush=True); input()"], stdin=-1, stdout=-1)
        child.stdout.readline()
        subprocess.run([sys.executable, "-c", {SPIN.format(1.5)!r}])
        me = psutil.Process()
        rss = sum(each.memory_info().rss for each in (me, *me.children()))
        child.communicate(b"\\n")
        with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as client:
            other, _ = server.accept()
            for _ in range(1000):
                client.sendall(bytes(10_000))
                other.recv(10_000, socket.MSG_WAITALL)
        print(rss, sum(me.cpu_times()[:4]), time.clock_gettime(time.CLOCK_BOOTTIME) - int(open("/proc/self/stat").read().split()[21]) / 100)"""))  # fmt: skip
    rss, cpu_seconds, seconds = map(float, done.stdout.split())
    (node,) = report("run")["nodes"]
    assert node["peak_rss_bytes"] == pytest.approx(rss, rel=0.1)
    assert node["cores_used"] == pytest.approx(cpu_seconds / seconds, rel=0.15)
    assert node["sent_bytes"] >= 10e6 and node["memory_bytes"] == psutil.virtual_memory().total


@pytest.mark.timing
def test_a_quota_and_its_throttling(control_group):
    enter = control_group("cpu", {"cpu.cfs_quota_us": 50_000}, {"cpu.max": "50000 100000"})
    hotstep("run", "-o", "run", write(SPIN.format(1)), preexec_fn=enter)
    (node,) = report("run")["nodes"]
    assert (node["quota_cores"], node["usable_cores"]) == (0.5, 1)
    assert node["cores_used"] == pytest.approx(0.5, abs=0.1) and node["throttled_us"] > 0.5e6
