"""Compiling, saving checkpoints, freeing memory and waiting for other ranks: the calls that are each of
those."""

from __future__ import annotations

import gc
from types import ModuleType
from typing import Any

import torch

from .. import _engine
from .._patching import AfterImport, Patch

# Only the outermost counts, and one that this version of a library lacks is skipped. Inner functions are
# chosen where a script may hold, compare or pickle the public one.
_CALLS: dict[str, tuple[Any, ...]] = {
    "torch._dynamo.convert_frame": (_engine.EPISODE_COMPILE, "_compile"),
    # A backward graph is compiled when it first runs.
    "torch._inductor.compile_fx": (_engine.EPISODE_COMPILE, "_compile_fx_inner", "fx_codegen_and_compile"),
    "torch.serialization": (
        _engine.EPISODE_CHECKPOINT,
        "_save",
        "_legacy_save",
        "_open_zipfile_writer_file.__init__",
        "_open_zipfile_writer_file.__exit__",
    ),
    "numpy.lib._npyio_impl": (_engine.EPISODE_CHECKPOINT, "_savez"),
    "torch._C": (_engine.EPISODE_EMPTY_CACHE, "_cuda_emptyCache", "_accelerator_emptyCache"),
    "torch.distributed.checkpoint.state_dict_saver": (_engine.EPISODE_CHECKPOINT, "_save_state_dict"),
    "safetensors.torch": (_engine.EPISODE_CHECKPOINT, "serialize_file"),
    "lightning.pytorch.trainer.trainer": (_engine.EPISODE_CHECKPOINT, "Trainer.save_checkpoint"),
    "pytorch_lightning.trainer.trainer": (_engine.EPISODE_CHECKPOINT, "Trainer.save_checkpoint"),
    "transformers.trainer": (_engine.EPISODE_CHECKPOINT, "Trainer._save_checkpoint"),
    "accelerate.accelerator": (_engine.EPISODE_CHECKPOINT, "Accelerator.save_state"),
    "torch.distributed": (_engine.EPISODE_WAIT, "Work.wait", "_broadcast_coalesced"),
}

BACKWARD = "_engine_run_backward" if hasattr(torch.autograd, "_engine_run_backward") else "backward"


def _queue_wait(gradients: object) -> None:
    torch.autograd.Variable._execution_engine.queue_callback(_engine.begin_wait)


def _before_backward(args: tuple[Any, ...], kwargs: object) -> None:
    """A data-parallel wrapper waits for its gradients in a callback, which autograd runs when all else is
    done. One that is queued from the graph's root runs just before that."""
    root = args[0][0] if args and isinstance(args[0], tuple | list) and args[0] else args and args[0]
    node = getattr(root, "grad_fn", None)
    if node is not None and torch._C._current_graph_task_id() == -1:
        node.register_prehook(_queue_wait)


class Episodes:
    def __init__(self) -> None:
        self._patches: list[Patch] = []
        self._watches_backward = False
        self._imports = AfterImport(dict.fromkeys(_CALLS, self._patch))
        gc.callbacks.append(_engine.time_collection)

    def _patch(self, module: ModuleType) -> None:
        episode, *paths = _CALLS[module.__name__]
        for path in paths:
            class_name, _, name = path.rpartition(".")
            owner = getattr(module, class_name, None) if class_name else module
            if name in getattr(owner, "__dict__", ()):
                self._patches.append(Patch(owner, name, episode=episode))

    def watch_backward(self) -> None:
        """This costs each pass a few microseconds, so it is for jobs of several ranks."""
        if not self._watches_backward:
            self._watches_backward = True
            self._patches.append(Patch(torch.autograd, BACKWARD, before=_before_backward))

    def remove(self) -> None:
        self._imports.remove()
        gc.callbacks[:] = [each for each in gc.callbacks if each is not _engine.time_collection]
        while self._patches:
            self._patches.pop().remove()
