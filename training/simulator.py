"""Rewrites a CPU trace into a plausible GPU trace: the real operators, with simulated times and kernels."""

from __future__ import annotations

import bisect
import math
import re
from random import Random
from typing import Any

import torch
from torch import Tensor

Event = dict[str, Any]
_UPLOAD_MARK = "upload"
_NO_KERNEL = re.compile(
    r"(?i)::(select|slice|view|reshape|flatten|unflatten|t$|transpose|permute|expand|(un)?squeeze|detach"
    r"|unbind|chunk|empty|lift_fresh|to$|numpy_T|resolve)"
    r"|(View|Transpose|Permute|Expand|Squeeze| T)Backward|AccumulateGrad"
)
_SCALAR_READS = ("aten::item", "aten::is_nonzero", "aten::_local_scalar_dense")


def upload(tensor: Tensor) -> Tensor:
    """Replaces `tensor.to("cuda")`: makes a marked copy, which `simulate` turns into a Memcpy HtoD."""
    with torch.profiler.record_function(_UPLOAD_MARK):
        return tensor.to(tensor.dtype, copy=True)


def _outermost(events: list[Event]) -> list[Event]:
    ops: list[Event] = []
    for event in sorted(events, key=lambda each: (each["ts"], -each["dur"])):
        is_op = event["cat"] == "cpu_op" or event["name"] == _UPLOAD_MARK or "DataLoader" in event["name"]
        if is_op and (not ops or event["ts"] >= ops[-1]["ts"] + ops[-1]["dur"]):
            ops.append(event)
    return ops


class _Machine:
    """A host that queues work, and one stream that runs it in order."""

    def __init__(self, rng: Random) -> None:
        self.dispatch_us = rng.uniform(8, 30)
        # A kernel's time over the operator's CPU time. Above 1, it imitates a larger model.
        self.kernel_scale = math.exp(rng.uniform(math.log(0.3), math.log(30)))
        self.is_pinned = rng.random() < 0.5
        self.stream_free_us = 0.0
        self.events: list[Event] = []

    def run(self, op: Event, now_us: float) -> float:
        """Queues the operator's kernel or copy, and returns how long the operator occupies the host."""
        if "DataLoader" in op["name"]:
            return float(op["dur"])
        if _NO_KERNEL.search(op["name"]):
            return float(min(op["dur"], self.dispatch_us))
        cpu_work_us = max(0, op["dur"] - 15)
        if op["name"] in _SCALAR_READS:
            name, work_us, host_waits = "Memcpy DtoH", 2, True
        elif op["name"] == _UPLOAD_MARK:
            name, work_us, host_waits = "Memcpy HtoD", 2 + cpu_work_us, not self.is_pinned
        else:
            name, work_us, host_waits = "kernel", 2 + cpu_work_us * self.kernel_scale, False
        start_us = max(self.stream_free_us, now_us + self.dispatch_us / 2)
        self.stream_free_us = start_us + work_us
        host_us = self.stream_free_us - now_us + 5 if host_waits else self.dispatch_us
        link = {"correlation": len(self.events), "device": 0, "stream": 7}
        runtime_call = op | {
            "cat": "cuda_runtime",
            "name": "cudaLaunchKernel" if name == "kernel" else "cudaMemcpyAsync",
            "ts": now_us + host_us * 0.45,
            "dur": host_us * 0.1,
            "args": link,
        }
        gpu_event = {
            "ph": "X",
            "cat": "kernel" if name == "kernel" else "gpu_memcpy",
            "name": name,
            "pid": 0,
            "tid": 7,
            "ts": start_us,
            "dur": work_us,
            "args": link,
        }
        self.events += [runtime_call, gpu_event]
        return host_us


def simulate(trace: dict[str, Any], rng: Random) -> None:
    """Adds GPU events to `trace` in place, and moves its CPU events to the simulated host's times."""
    events = [each for each in trace["traceEvents"] if each["ph"] in "Xi" and each.get("cat") != "Trace"]
    machine = _Machine(rng)
    # Each outermost operator's start and end, in real and in simulated time. Other times are interpolated.
    real_us, simulated_us = [min(each["ts"] for each in events)], [0.0]
    for op in _outermost([each for each in events if each["ph"] == "X"]):
        now_us = simulated_us[-1] + op["ts"] - real_us[-1]
        real_us += [op["ts"], op["ts"] + op["dur"]]
        simulated_us += [now_us, now_us + machine.run(op, now_us)]

    def retimed(us: float) -> float:
        i = bisect.bisect_right(real_us, us) - 1
        stretch = (
            (simulated_us[i + 1] - simulated_us[i]) / (real_us[i + 1] - real_us[i])
            if i + 1 < len(real_us)
            else 1
        )
        return float(simulated_us[i] + (us - real_us[i]) * stretch)

    for event in events:
        if event["ph"] == "X":
            event["dur"] = retimed(event["ts"] + event["dur"]) - retimed(event["ts"])
        event["ts"] = retimed(event["ts"])
    trace["traceEvents"] = [each for each in events if each["name"] != _UPLOAD_MARK] + machine.events
