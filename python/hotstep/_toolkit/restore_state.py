"""Running a model without leaving a mark on it."""

from __future__ import annotations

import contextlib
import random
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from .._torch.model_info import parameter_bytes

_CHEAP_TO_COPY_BYTES = 1 << 30


def require_module(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"the model must be a torch.nn.Module, not {type(model).__name__}")


def existing_device(wanted: object) -> torch.device:
    try:
        device = torch.device(wanted)
        return torch.empty(0, device=device).device
    except Exception as error:  # Each backend has its own way to say that it is not there.
        raise ValueError(
            f"the device {wanted!r} is not available: {str(error).splitlines()[0][:200]}"
        ) from error


def device_of(model: nn.Module) -> torch.device:
    return next((each.device for each in (*model.parameters(), *model.buffers())), torch.device("cpu"))


class _Keeper:
    """Puts things back in place: the same objects, in the same containers, with the same bytes."""

    def __init__(self, undo: contextlib.ExitStack, copies_weights: bool) -> None:
        self._undo = undo
        self._copies_weights = copies_weights
        self._seen: dict[object, object] = {}

    def keep(self, thing: Any) -> None:
        if isinstance(thing, str | int | float | None) or id(thing) in self._seen:
            return
        self._seen[id(thing)] = thing
        if isinstance(thing, torch.Tensor):
            self._keep_tensor(thing)
        elif isinstance(thing, torch.Generator):
            self._undo.callback(thing.set_state, thing.get_state())
        elif isinstance(thing, nn.Module | torch.optim.Optimizer):
            self.keep(vars(thing))
            if isinstance(thing, torch.jit.ScriptModule):  # Its state lives in C++.
                self._undo.callback(setattr, thing, "training", thing.training)
                self.keep([*thing.parameters(), *thing.buffers()])
        elif isinstance(thing, dict | set | list | tuple):
            if not isinstance(thing, tuple):
                self._undo.callback(_refill, thing, list(thing.items() if isinstance(thing, dict) else thing))
            for part in list(thing.values() if isinstance(thing, dict) else thing):
                self.keep(part)

    def _keep_tensor(self, tensor: torch.Tensor) -> None:
        if nn.parameter.is_lazy(tensor):
            raise ValueError("the model has lazy modules, which running it would change; call it once first")
        if tensor.is_inference() or tensor.is_meta:
            return
        # So that a graph of the user's, which saved this tensor, can still be run backward.
        self._undo.enter_context(torch.autograd.grad_mode._unsafe_preserve_version_counter(tensor))
        if tensor.is_leaf and tensor.requires_grad:
            self._undo.callback(setattr, tensor, "grad", tensor.grad)
            tensor.grad = None
        if isinstance(tensor, nn.Parameter):
            self._undo.callback(setattr, tensor, "data", tensor.data)
            if not self._copies_weights:
                return
        if tensor.layout is not torch.strided or type(tensor) not in (torch.Tensor, nn.Parameter):
            self._undo.callback(tensor.detach().copy_, tensor.detach().clone())
        elif (key := (tensor.device, (storage := tensor.untyped_storage()).data_ptr())) not in self._seen:
            self._seen[key] = storage
            self._undo.callback(storage.copy_, storage.clone() if tensor.is_cpu else storage.cpu())


def _refill(container: Any, contents: list[Any]) -> None:
    now = list(container.items() if isinstance(container, dict) else container)
    flat = (lambda items: [x for pair in items for x in pair]) if isinstance(container, dict) else list
    if list(map(id, flat(now))) == list(map(id, flat(contents))):
        return  # It may be of a kind that cannot be changed.
    container.clear()
    if isinstance(container, list):
        container.extend(contents)
    else:
        container.update(dict(contents) if isinstance(container, dict) else contents)


def _generators_of(loader: object) -> list[object]:
    sampler = getattr(getattr(loader, "batch_sampler", None), "sampler", None)
    return [
        getattr(owner, "generator", None) for owner in (loader, getattr(loader, "sampler", None), sampler)
    ]


@contextlib.contextmanager
def unmarked(
    model: nn.Module, *others: object, loader: object = None, trains: bool = False
) -> Iterator[None]:
    """Whatever the block does to the model, the others and the random streams is undone. It starts without
    gradients. Weights are copied to main memory; those of a large model only if it `trains`."""
    with contextlib.ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        if numpy := sys.modules.get("numpy"):
            undo.callback(numpy.random.set_state, numpy.random.get_state())
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        if isinstance(loader, torch.utils.data.DataLoader):  # Workers that were to persist are not kept.
            undo.callback(setattr, loader, "_iterator", loader._iterator)
        if torch.cuda.is_initialized():
            undo.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
        _Keeper(undo, trains or parameter_bytes(model) <= _CHEAP_TO_COPY_BYTES).keep(
            (model, *others, *_generators_of(loader))
        )
        yield
