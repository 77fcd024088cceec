"""Turns a CPU's trace into what a GPU's might have been: real operators, with made-up times and kernels."""

from __future__ import annotations

import bisect
import math
import re
from random import Random
from typing import Any

import torch
from torch import Tensor

Event = dict[str, Any]
_MARK = "upload"
_NO_KERNEL = re.compile(
    r"(?i)::(select|slice|view|reshape|flatten|unflatten|t$|transpose|permute|expand|(un)?squeeze|detach"
    r"|unbind|chunk|empty|lift_fresh|to$|numpy_T|resolve)"
    r"|(View|Transpose|Permute|Expand|Squeeze| T)Backward|AccumulateGrad"
)
_READS = ("aten::item", "aten::is_nonzero", "aten::_local_scalar_dense")


def upload(tensor: Tensor) -> Tensor:
    """Stands for `tensor.to("cuda")`."""
    with torch.profiler.record_function(_MARK):
        return tensor.to(tensor.dtype, copy=True)


def _outermost(events: list[Event]) -> list[Event]:
    ops: list[Event] = []
    for event in sorted(events, key=lambda each: (each["ts"], -each["dur"])):
        is_due = event["cat"] == "cpu_op" or event["name"] == _MARK or "DataLoader" in event["name"]
        if is_due and (not ops or event["ts"] >= ops[-1]["ts"] + ops[-1]["dur"]):
            ops.append(event)
    return ops


class _Machine:
    """A host that queues work, and one stream that runs it in order."""

    def __init__(self, rng: Random) -> None:
        self.dispatch_us = rng.uniform(8, 30)
        # Above 1, it stands for a model that is larger than the one that ran.
        self.slowness = math.exp(rng.uniform(math.log(0.3), math.log(30)))
        self.is_pinned = rng.random() < 0.5
        self.free_us = 0.0
        self.events: list[Event] = []

    def run(self, op: Event, now_us: float) -> float:
        """Gives how long the operator holds the host."""
        if "DataLoader" in op["name"] or _NO_KERNEL.search(op["name"]):
            return float(op["dur"] if "DataLoader" in op["name"] else min(op["dur"], self.dispatch_us))
        is_read, is_upload = op["name"] in _READS, op["name"] == _MARK
        name = "Memcpy DtoH" if is_read else "Memcpy HtoD" if is_upload else "kernel"
        work_us = 2 + (0 if is_read else max(0, op["dur"] - 15) * (1 if is_upload else self.slowness))
        start_us = max(self.free_us, now_us + self.dispatch_us / 2)
        self.free_us = start_us + work_us
        waits = is_read or (is_upload and not self.is_pinned)
        host_us = self.free_us - now_us + 5 if waits else self.dispatch_us
        link = {"correlation": len(self.events), "device": 0, "stream": 7}
        call = "cudaLaunchKernel" if name == "kernel" else "cudaMemcpyAsync"
        self.events += [
            op
            | {
                "cat": "cuda_runtime",
                "name": call,
                "ts": now_us + host_us * 0.45,
                "dur": host_us * 0.1,
                "args": link,
            },
            {
                "ph": "X",
                "cat": "kernel" if name == "kernel" else "gpu_memcpy",
                "name": name,
                "pid": 0,
                "tid": 7,
            }
            | {"ts": start_us, "dur": work_us, "args": link},
        ]
        return host_us


def simulate(trace: dict[str, Any], rng: Random) -> None:
    events = [each for each in trace["traceEvents"] if each["ph"] in "Xi" and each.get("cat") != "Trace"]
    machine, before, after = _Machine(rng), [min(each["ts"] for each in events)], [0.0]
    for op in _outermost([each for each in events if each["ph"] == "X"]):
        now_us = after[-1] + op["ts"] - before[-1]
        before += [op["ts"], op["ts"] + op["dur"]]
        after += [now_us, now_us + machine.run(op, now_us)]

    def retimed(us: float) -> float:
        i = bisect.bisect_right(before, us) - 1
        pace = (after[i + 1] - after[i]) / (before[i + 1] - before[i]) if i + 1 < len(before) else 1
        return float(after[i] + (us - before[i]) * pace)

    for event in events:
        if event["ph"] == "X":
            event["dur"] = retimed(event["ts"] + event["dur"]) - retimed(event["ts"])
        event["ts"] = retimed(event["ts"])
    trace["traceEvents"] = [each for each in events if each["name"] != _MARK] + machine.events
