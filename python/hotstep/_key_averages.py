"""A faster version of torch.profiler's key_averages(), computed by the engine from the exported trace."""

from __future__ import annotations

import inspect
import math
import os
import warnings
from typing import Any

from . import _engine
from ._profile import Record, parse
from ._torch import compat
from ._torch.saved_trace import trace_of

# The attributes of torch's averages that are sums, and the engine's columns for them.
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


def _new_average(row: Record, key: str, device: str | None, by_shape: bool) -> Any:
    """One of torch's FunctionEventAvg, for the group that `row` is in, with all its sums at zero."""
    from torch.autograd import DeviceType
    from torch.autograd.profiler_util import FunctionEventAvg

    device_type = DeviceType.CPU
    if row.kind in ("kernel", "device_annotation"):
        device_type = getattr(DeviceType, (device or "").upper(), DeviceType.CUDA)
    average = FunctionEventAvg()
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
        cpu_parent=FunctionEventAvg() if row.nested else None,  # table() only asks whether there is a parent.
        device_type=device_type,
        is_user_annotation=row.kind.endswith("annotation"),
    )
    return average


def _flops_as_torch(row: Record) -> int:
    """The row's FLOPs by torch's count, which covers fewer operators than the engine's."""
    if row.name in ("aten::add", "aten::mul") and row.shapes and row.shapes[0]:
        return int(row.calls * math.prod(row.shapes[0]))
    is_counted = row.name in ("aten::mm", "aten::addmm", "aten::bmm", "aten::baddbmm", "aten::conv2d")
    return row.flops if is_counted and row.flops else 0


def _add_row(average: Any, row: Record, with_flops: bool) -> None:
    for attribute, column in _SUMMED.items():
        total = getattr(average, attribute) + row[column]
        setattr(average, attribute, total)
        if "device" in attribute:  # torch before 2.4 says "cuda" for "device", and much code still does.
            vars(average)[attribute.replace("device", "cuda")] = total
    if with_flops:
        average.flops += _flops_as_torch(row)


def _can_use_engine(profiler: Any) -> bool:
    import torch
    from torch.autograd.profiler_util import EventList

    # Accumulated cycles exist only in torch's event list, and a build without Kineto exports that list.
    if not torch.autograd.kineto_available() or getattr(profiler, "acc_events", False):
        return False
    for name in (compat.EVENTS_USE_DEVICE, compat.EVENTS_USE_CUDA):
        if name.is_expected() and not hasattr(EventList(), name.attribute):
            name.report_missing()
            return False
    return compat.DEMANGLE.get() is not None


def _device_of(profiler: Any) -> str | None:
    if device := getattr(profiler, "use_device", None):
        return str(device)
    return "cuda" if getattr(profiler, "use_cuda", False) else None


def key_averages(prof: Any, group_by_input_shape: bool = False) -> Any:
    """What `prof.key_averages(group_by_input_shape)` returns, many times sooner.

    `prof` is a finished torch.profiler.profile, and stays usable, export included. The result is torch's own
    kind of list, so its rows and its table() are the familiar ones. A trace that was exported already cannot
    be exported again, so torch then does the work itself; hotstep.load() reads that file faster.
    """
    from torch.autograd.profiler import profile as autograd_profile
    from torch.autograd.profiler_util import EventList

    profiler = getattr(prof, "profiler", prof)
    if profiler is not None and not hasattr(profiler, compat.KINETO_RESULTS.attribute):
        if not isinstance(profiler, autograd_profile):
            raise TypeError(f"key_averages() takes a torch.profiler.profile, not {type(prof).__name__}")
        compat.KINETO_RESULTS.report_missing()
        return prof.key_averages(group_by_input_shape)
    if profiler is None or compat.KINETO_RESULTS.require_from(profiler) is None:
        raise RuntimeError("the profile has no results yet; call key_averages() after its `with` block")
    path = trace_of(profiler) if _can_use_engine(profiler) else None
    if path is None:
        return prof.key_averages(group_by_input_shape)

    # torch's FLOPs depend on the shapes, so the engine must keep those apart even if the result does not.
    by_shape = bool(group_by_input_shape or profiler.with_flops)
    table = parse(_engine.top_as_torch(os.fsencode(path), by_shape))
    for warning in table.warnings:
        if warning.startswith(("skipped", "the trace is cut off")):
            warnings.warn(f"hotstep.key_averages: {warning}", RuntimeWarning, stacklevel=2)

    # From torch 2.14 on, Python frames get no rows unless they are asked for.
    with_frames = "include_python_functions" not in inspect.signature(EventList.key_averages).parameters
    device = _device_of(profiler)
    demangle = compat.DEMANGLE.require()
    averages: dict[tuple[str, str, str], Any] = {}
    for row in table.rows:
        if row.kind == "frame" and not with_frames:
            continue
        key = demangle(row.name) if len(row.name) > 1 else row.name
        group = key, row.kind, str(row.shapes) if group_by_input_shape else ""
        if group not in averages:
            averages[group] = _new_average(row, key, device, group_by_input_shape)
        _add_row(averages[group], row, profiler.with_flops)

    result = EventList(
        averages.values(), profile_memory=profiler.profile_memory, with_flops=profiler.with_flops
    )
    setattr(result, compat.EVENTS_USE_DEVICE.attribute, device)
    setattr(result, compat.EVENTS_USE_CUDA.attribute, device == "cuda")
    return result
