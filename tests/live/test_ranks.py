"""Jobs of several processes, with DistributedDataParallel on gloo."""

import sys

import pytest

from jobs import QUICK_IMPORT, free_port, milliseconds, running, write
from support import hotstep, report

pytestmark = pytest.mark.usefixtures("inside")
TORCHRUN = ["--", sys.executable, "-m", "torch.distributed.run", "--master-addr", "127.0.0.1"]
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
DDP = (
    QUICK_IMPORT.format("sys, time, torch, torch._dynamo, torch.distributed as dist")
    + """

def train(rank, address=None):
    dist.init_process_group("gloo", **({"init_method": address, "rank": rank, "world_size": 2} if address else {}))
    torch.manual_seed(0)
    layers = [torch.nn.Linear(8, 8)] + [torch.nn.BatchNorm1d(8)] * (sys.argv[1] == "buffers")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    def collate(rows):
        time.sleep(0.050 if dist.get_rank() == 1 else 0.010)
        return torch.stack(rows)

    for x in torch.utils.data.DataLoader(torch.randn(16 * 20, 8) + dist.get_rank(), 16, collate_fn=collate):
        if sys.argv[1] == "barrier":
            dist.barrier()
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()
    if dist.get_rank() == 0:
        print([weight.tolist() for weight in model.parameters()], flush=True)
    dist.barrier()
    # If DDP held the group's last reference, torch could deadlock on the GIL while it joins gloo's threads.
    del model
    dist.destroy_process_group()

if len(sys.argv) > 2:
    torch.multiprocessing.start_processes(train, (sys.argv[2],), 2, start_method="fork")
else:
    train(None)
"""
)


def check_rank_0_waits_for_rank_1(*folders, within):
    answer = report(*folders)
    assert [(rank["rank"], rank["steps"]["count"]) for rank in answer["ranks"]] == [(0, 20), (1, 20)]
    early, late = (
        milliseconds(rank["steps"]) | {"wait": rank["steps"]["wait_us"] / 1000} for rank in answer["ranks"]
    )
    assert (early["data_fetch"], late["data_fetch"]) == pytest.approx((12, 52), abs=5)
    assert early["wait"] - late["wait"] == pytest.approx(40, abs=8) and early[within] > 30 > late[within]
    assert "The others wait for rank 1" in hotstep("report", *folders).stdout
    assert answer["warnings"] == []
    return answer


@pytest.mark.parametrize(
    ("meeting", "phase"), [("gradients", "backward"), ("buffers", "forward"), ("barrier", "data_prep")]
)
@pytest.mark.timing
@pytest.mark.preloaded
def test_torchrun(meeting, phase):
    job = [*TORCHRUN, "--master-port", free_port(), "--nproc-per-node", 2, write(DDP), meeting]
    done = hotstep("run", "-o", "run", *job, env=LOOPBACK)
    assert done.stderr.count("2 ranks") == 1
    check_rank_0_waits_for_rank_1("run", within=phase)
    if meeting == "gradients":
        unrecorded = hotstep("run", "-o", "alone", "--", "env", "-u", "HOTSTEP_RUN", *job[1:], env=LOOPBACK)
        assert done.stdout == unrecorded.stdout != ""


@pytest.mark.timing
def test_ranks_that_are_forked():
    hotstep("run", "-o", "run", write(DDP), "gradients", f"tcp://127.0.0.1:{free_port()}", env=LOOPBACK)
    answer = check_rank_0_waits_for_rank_1("run", within="backward")
    assert all(rank["run"]["other_us"] > 0 for rank in answer["ranks"])


def test_the_process_that_starts_the_ranks_is_none_and_stops_with_them():
    source = DDP.replace(
        "    torch.multiprocessing.start",
        "    torch.nn.Linear(1, 1)(torch.ones(1))\n    torch.multiprocessing.start",
    )
    script = write(source.replace("else:\n", "    time.sleep(1000)\nelse:\n"))
    hotstep(
        "run", "-o", "run", "--steps", 6, script, "gradients", f"tcp://127.0.0.1:{free_port()}", env=LOOPBACK
    )
    assert [(rank["rank"], rank["steps"]["count"]) for rank in report("run")["ranks"]] == [(0, 6), (1, 6)]


@pytest.mark.timing
@pytest.mark.preloaded
def test_two_nodes_merge():
    job = [*TORCHRUN, "--master-port", free_port(), "--nnodes", 2, "--nproc-per-node", 1]
    write(DDP)
    with running("-o", "second", *job, "--node-rank", 1, "train.py", "gradients", env=LOOPBACK) as second:
        first = hotstep("run", "-o", "first", *job, "--node-rank", 0, "train.py", "gradients", env=LOOPBACK)
        assert second.wait(60) == 0
    assert "merges the folders of several nodes" in first.stderr
    answer = check_rank_0_waits_for_rank_1("second", "first", within="backward")
    assert [node["exit_status"] for node in answer["nodes"]] == [0, 0]
