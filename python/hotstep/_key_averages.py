"""A stand-in for torch.profiler's key_averages(), computed by the engine from the exported trace."""

from __future__ import annotations

import inspect
import math
import os
import warnings
from typing import Any

from . import _engine
from ._profile import Record, parse
from ._torch.saved_trace import trace_of

_SUMMED = {
    "count": "calls",
    "cpu_time_total": "cpu_us",
    "self_cpu_time_total": "self_cpu_us",
    "device_time_total": "device_us",
    "self_device_time_total": "self_device_us",
    "cpu_memory_usage": "cpu_bytes",
    "self_cpu_memory_usage": "self_cpu_bytes",
    "device_memory_usage": "device_bytes",
    "self_device_memory_usage": "self_device_bytes",
}


def _new_average(average_type: type, row: Record, key: str, device: str | None, by_shape: bool) -> Any:
    from torch.autograd import DeviceType

    average = average_type()
    on_device = row.kind in ("kernel", "device_annotation")
    vars(average).update(
        dict.fromkeys(_SUMMED, 0),
        key=key,
        node_id=-1,
        use_device=device,
        input_shapes=row.shapes if by_shape else "",
        overload_name="",
        stack=[],
        scope=0,
        cpu_children=[],
        cpu_parent=average_type() if row.nested else None,  # table() only asks whether there is one.
        device_type=getattr(DeviceType, (device or "").upper(), DeviceType.CUDA)
        if on_device
        else DeviceType.CPU,
        is_user_annotation=row.kind.endswith("annotation"),
    )
    return average


def _flops_as_torch(row: Record) -> int:
    if row.name in ("aten::add", "aten::mul") and row.shapes and row.shapes[0]:
        return int(row.calls * math.prod(row.shapes[0]))
    counted = row.name in ("aten::mm", "aten::addmm", "aten::bmm", "aten::baddbmm", "aten::conv2d")
    return row.flops if counted and row.flops else 0


def key_averages(prof: Any, group_by_input_shape: bool = False) -> Any:
    """What `prof.key_averages(group_by_input_shape)` returns, many times sooner.

    `prof` is a finished torch.profiler.profile, and stays usable, export included. The result is torch's own
    kind of list, so its rows and its table() are the familiar ones. A trace that was exported already cannot
    be exported again, so torch then does the work itself; hotstep.load() reads that file faster.
    """
    import torch
    from torch.autograd.profiler_util import EventList, FunctionEventAvg

    profiler = getattr(prof, "profiler", prof)
    if profiler is not None and not hasattr(profiler, "kineto_results"):
        raise TypeError(f"key_averages() takes a torch.profiler.profile, not {type(prof).__name__}")
    if profiler is None or profiler.kineto_results is None:
        raise RuntimeError("the profile has no results yet; call key_averages() after its `with` block")
    # Accumulated cycles live only in torch's own list, and a build without Kineto exports from that list.
    exports = torch.autograd.kineto_available() and not getattr(profiler, "acc_events", False)
    path = trace_of(profiler) if exports else None
    if path is None:
        return prof.key_averages(group_by_input_shape)

    device = getattr(profiler, "use_device", None) or (
        "cuda" if getattr(profiler, "use_cuda", False) else None
    )
    # From torch 2.14 on, Python frames get no rows unless they are asked for.
    with_frames = "include_python_functions" not in inspect.signature(EventList.key_averages).parameters
    by_shape = bool(group_by_input_shape or profiler.with_flops)
    table = parse(_engine.top_as_torch(os.fsencode(path), by_shape))
    for warning in table.warnings:
        if warning.startswith(("skipped", "the trace is cut off")):
            warnings.warn(f"hotstep.key_averages: {warning}", RuntimeWarning, stacklevel=2)
    averages: dict[tuple[str, str, str], Any] = {}
    for row in table.rows:
        if row.kind == "frame" and not with_frames:
            continue
        key = torch._C._demangle(row.name) if len(row.name) > 1 else row.name
        group = key, row.kind, str(row.shapes) if group_by_input_shape else ""
        if group not in averages:
            averages[group] = _new_average(FunctionEventAvg, row, key, device, group_by_input_shape)
        average = averages[group]
        for attribute, column in _SUMMED.items():
            setattr(average, attribute, getattr(average, attribute) + row[column])
        if profiler.with_flops:
            average.flops += _flops_as_torch(row)
        # torch before 2.4 says "cuda" for "device", and much code still does.
        vars(average).update(
            {name.replace("device", "cuda"): getattr(average, name) for name in _SUMMED if "device" in name}
        )
    result = EventList(
        averages.values(), profile_memory=profiler.profile_memory, with_flops=profiler.with_flops
    )
    result._use_device, result._use_cuda = device, device == "cuda"
    return result
