"""Saves a model, its optimizer and the random number generators, and restores them after a measurement."""

from __future__ import annotations

import contextlib
import itertools
import random
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from .._torch import compat
from .._torch.model_info import parameter_bytes

# Above this size, a model that is only run forward is trusted not to change its own weights.
_MAX_INFERENCE_COPY_BYTES = 1 << 30


class _StateSaver:
    """Walks an object graph, and pushes onto `undo` the callbacks that restore it in place.

    Restoring puts the same objects back into the same containers, and the same bytes into the same storages,
    so references that the user holds stay valid. Objects of types not named in `save` are left alone.
    """

    def __init__(self, undo: contextlib.ExitStack, copies_weights: bool) -> None:
        self._undo = undo
        self._copies_weights = copies_weights
        # Objects by id, and storages by (device, address). Holding the values prevents reuse of the keys.
        self._seen: dict[object, object] = {}

    def save(self, value: Any) -> None:
        if isinstance(value, str | int | float | None) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, torch.Tensor):
            self._save_tensor(value)
        elif isinstance(value, torch.Generator):
            self._undo.callback(value.set_state, value.get_state())
        elif isinstance(value, nn.Module | torch.optim.Optimizer):
            self.save(vars(value))
            if isinstance(value, torch.jit.ScriptModule):  # Its state lives in C++, not in vars().
                self._undo.callback(setattr, value, "training", value.training)
                self.save([*value.parameters(), *value.buffers()])
        elif isinstance(value, dict):
            self._undo.callback(_restore_dict, value, list(value.items()))
            for part in list(value.values()):
                self.save(part)
        elif isinstance(value, set | list | tuple):
            if not isinstance(value, tuple):
                self._undo.callback(_restore_list_or_set, value, list(value))
            for part in list(value):
                self.save(part)

    def _save_tensor(self, tensor: torch.Tensor) -> None:
        """Save the tensor's version counter, gradient and values, and clear its gradient."""
        if nn.parameter.is_lazy(tensor):
            raise ValueError("the model has lazy modules, which running it would change; call it once first")
        if tensor.is_inference() or tensor.is_meta:
            return
        # If a pending graph of the user's saved this tensor, a changed version would fail its backward pass.
        if preserve_version := compat.PRESERVE_VERSION.get():
            self._undo.enter_context(preserve_version(tensor))
        if tensor.is_leaf and tensor.requires_grad:
            self._undo.callback(setattr, tensor, "grad", tensor.grad)
            tensor.grad = None
        if isinstance(tensor, nn.Parameter):
            self._undo.callback(setattr, tensor, "data", tensor.data)  # Undoes a move to another device.
            if not self._copies_weights:
                return
        if tensor.layout is not torch.strided or type(tensor) not in (torch.Tensor, nn.Parameter):
            self._undo.callback(tensor.detach().copy_, tensor.detach().clone())
            return
        storage = tensor.untyped_storage()
        key = (tensor.device, storage.data_ptr())
        if key not in self._seen:
            self._seen[key] = storage
            self._undo.callback(storage.copy_, storage.clone() if tensor.is_cpu else storage.cpu())


# Both functions below leave an unchanged container alone, since it may be of a read-only subclass.


def _restore_dict(container: dict[Any, Any], items: list[tuple[Any, Any]]) -> None:
    flatten = itertools.chain.from_iterable
    if _are_same_objects(list(flatten(container.items())), list(flatten(items))):
        return
    container.clear()
    container.update(dict(items))


def _restore_list_or_set(container: list[Any] | set[Any], items: list[Any]) -> None:
    if _are_same_objects(list(container), items):
        return
    container.clear()
    if isinstance(container, list):
        container.extend(items)
    else:
        container.update(items)


def _are_same_objects(first: list[Any], second: list[Any]) -> bool:
    return list(map(id, first)) == list(map(id, second))


def _generators_of(loader: object) -> list[object]:
    """The random generators of a DataLoader and of its samplers, with None for each that is absent."""
    sampler = getattr(loader, "sampler", None)
    inner_sampler = getattr(getattr(loader, "batch_sampler", None), "sampler", None)
    return [getattr(owner, "generator", None) for owner in (loader, sampler, inner_sampler)]


@contextlib.contextmanager
def restoring_state(
    model: nn.Module, *others: object, loader: object = None, trains: bool = False
) -> Iterator[None]:
    """Undo whatever the block does to `model`, to `others` and to the random number generators.

    The block starts with no gradients. Tensors are copied to main memory, except that the weights of a large
    model are copied only if the block `trains`.
    """
    with contextlib.ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        if numpy := sys.modules.get("numpy"):
            undo.callback(numpy.random.set_state, numpy.random.get_state())
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        if isinstance(loader, torch.utils.data.DataLoader):
            # Dropping the iterator shuts down any persistent workers that the block started.
            iterator = compat.LOADER_ITERATOR.get_from(loader)
            undo.callback(setattr, loader, compat.LOADER_ITERATOR.attribute, iterator)
        if torch.cuda.is_initialized():
            undo.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
        copies_weights = trains or parameter_bytes(model) <= _MAX_INFERENCE_COPY_BYTES
        _StateSaver(undo, copies_weights).save((model, *others, *_generators_of(loader)))
        yield
