"""Times the calls that stall a step: compiling, checkpointing, freeing memory and waiting for other ranks.

Each hook is installed when the script imports the module that holds its target.
"""

from __future__ import annotations

import gc
from functools import partial
from typing import Any

import torch

from .. import _engine
from .._after_import import AfterImport
from .._torch import compat
from .._torch.compat import Name
from .._torch.model_info import node_of
from .hook_set import HookSet, report_import_error
from .probes import Probes


def _optional(module: str, path: str) -> Name:
    """A target that only some versions of its library have, so that its absence is not reported."""
    return Name(module, path, "its calls count as ordinary step time", only_if=lambda torch: False)


# The targets, by the kind of stall. Where calls nest, only the outermost counts.
_TARGETS = {
    _engine.STALL_COMPILE: (
        compat.COMPILE_FRAME,
        # A backward graph is compiled when it first runs, outside the compilation of any frame.
        compat.COMPILE_GRAPH,
        compat.GENERATE_CODE,
    ),
    _engine.STALL_CHECKPOINT: (
        compat.SAVE,
        compat.LEGACY_SAVE,
        compat.OPEN_CHECKPOINT,
        compat.CLOSE_CHECKPOINT,
        compat.SAVE_SHARDS,
        _optional("numpy.lib._npyio_impl", "_savez"),
        _optional("safetensors.torch", "serialize_file"),
        _optional("lightning.pytorch.trainer.trainer", "Trainer.save_checkpoint"),
        _optional("pytorch_lightning.trainer.trainer", "Trainer.save_checkpoint"),
        _optional("transformers.trainer", "Trainer._save_checkpoint"),
        _optional("accelerate.accelerator", "Accelerator.save_state"),
    ),
    _engine.STALL_EMPTY_CACHE: (compat.CUDA_EMPTY_CACHE, compat.ACCELERATOR_EMPTY_CACHE),
    _engine.STALL_WAIT: (_optional("torch.distributed", "Work.wait"), compat.BROADCAST_BUFFERS),
}

# Under NCCL, a blocking collective holds up the current stream, and has no Work to wait for.
_COLLECTIVES = (
    "all_reduce", "all_gather", "all_gather_into_tensor", "all_gather_single", "all_to_all",
    "all_to_all_single", "barrier", "broadcast", "gather", "gather_single", "reduce", "reduce_scatter",
    "reduce_scatter_single", "reduce_scatter_tensor", "scatter", "recv",
)  # fmt: skip


def backward_function() -> Name:
    """The function to hook for backward passes. The private one also sees autograd.grad()."""
    if compat.RUN_BACKWARD.get() is not None:
        return compat.RUN_BACKWARD
    return Name("torch.autograd", "backward", "backward passes are not recorded")


def _first_root(args: tuple[Any, ...]) -> Any:
    """The first tensor that a backward pass starts from, given the pass's arguments."""
    roots = args[0] if args else None
    if isinstance(roots, tuple | list) and roots:
        return roots[0]
    return roots


class StallHooks:
    def __init__(self, probes: Probes) -> None:
        self._probes = probes
        self._hooks = HookSet()
        self._times_waits = False
        by_module: dict[str, list[tuple[Name, int]]] = {}
        for kind, targets in _TARGETS.items():
            for target in targets:
                by_module.setdefault(target.module, []).append((target, kind))
        callbacks = {module: partial(self._install, targets) for module, targets in by_module.items()}
        self._imports = AfterImport(callbacks, report_import_error)
        gc.callbacks.append(_engine.time_collection)

    def _install(self, targets: list[tuple[Name, int]], module: object) -> None:
        for target, kind in targets:
            self._hooks.add(target, stall=kind)

    def time_waits(self) -> None:
        """From now on, time the waits for other ranks that Work.wait does not show."""
        if self._times_waits:
            return
        self._times_waits = True
        if torch.distributed.is_nccl_available():
            for name in _COLLECTIVES:
                self._hooks.add(_optional("torch.distributed", name), stall=_engine.STALL_WAIT)
        self._time_gradient_waits()

    def _time_gradient_waits(self) -> None:
        """Time the wait for other ranks' gradients at the end of each backward pass.

        A data-parallel wrapper waits in a callback that autograd runs after the graph's last node. A callback
        that is queued from the graph's root runs just before that one, and marks the start of the wait.
        This costs each pass a few microseconds, so only jobs of several ranks ask for it.
        """
        queue_callback = compat.QUEUE_CALLBACK.get()
        current_graph_task = compat.CURRENT_GRAPH_TASK.get()
        if queue_callback is None or current_graph_task is None:
            return

        def queue_wait_marker(gradients: object) -> None:
            queue_callback(_engine.begin_wait)

        def before_backward(args: tuple[Any, ...], kwargs: object) -> None:
            node = node_of(_first_root(args))
            is_nested = current_graph_task() != -1
            if node is not None and not is_nested and self._probes.are_allowed:
                self._probes.add_hook(node, queue_wait_marker)

        self._hooks.add(backward_function(), before=before_backward)

    def remove(self) -> None:
        self._imports.remove()
        gc.callbacks[:] = [each for each in gc.callbacks if each is not _engine.time_collection]
        self._hooks.remove()
