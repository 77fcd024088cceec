"""For jobs on the simulated GPU: its counters, and a way to give tensors their values. A real GPU has the values anyway."""

import ctypes
import os
import sys

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

IS_SIMULATED = os.environ["HOTSTEP_GPU"] == "simulated"
# Operators that compute no values. Copies carry theirs by themselves.
_NO_ARITHMETIC = ("aten::empty", "aten::new_empty", "aten::set_", "aten::resize_", "aten::record_stream")


def waits():
    """How often this process has waited for a device."""
    return ctypes.CDLL(None).simulator_waits()


def live_events():
    return ctypes.CDLL(None).simulator_live_events()


def _is_on_gpu(value):
    return isinstance(value, torch.Tensor) and value.is_cuda


def _on_host(value):
    """The simulated device's memory is the host's, so a CPU tensor can share it."""
    if isinstance(value, torch.device):
        return torch.device("cpu")
    if not _is_on_gpu(value):
        return value
    shared = torch.empty(0, dtype=value.dtype)
    if not value.numel():
        return shared.view(value.shape)
    storage = value.untyped_storage()
    memory = torch.frombuffer(
        (ctypes.c_byte * storage.nbytes()).from_address(storage.data_ptr()), dtype=torch.uint8
    )
    return shared.set_(memory.untyped_storage(), value.storage_offset(), value.shape, value.stride())


class _ComputeOnHost(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        written = (args, kwargs) if operator._schema.is_mutable else result
        if (
            operator.is_view
            or operator.name().startswith(_NO_ARITHMETIC)
            or not any(map(_is_on_gpu, tree_leaves(written)))
        ):
            return result
        if operator is torch.ops.aten.copy_.default and not args[0].is_cuda:
            return result
        computed = operator(*tree_map(_on_host, args), **tree_map(_on_host, kwargs or {}))
        if not operator._schema.is_mutable:
            for target, source in zip(tree_leaves(result), tree_leaves(computed), strict=True):
                if _is_on_gpu(target):
                    _on_host(target).copy_(source)
        return result


def compute_values():
    """From now on, each operator on the simulated GPU also runs on the CPU, and so gives its true result.

    That is slow, so it is for small tensors and for tests that measure no time. A graph's replay computes nothing.
    """
    if IS_SIMULATED:
        ctypes.CDLL(None).simulator_keep_values()
        _ComputeOnHost().__enter__()
        if engine := sys.modules.get(
            "hotstep._engine"
        ):  # hotstep hides its own operators from modes like this one.
            engine.know_mode_switches(torch._C.DisableTorchFunction, None, None)
