"""Samples the weights that a side of a trial trains, to show how far and where they have moved."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch

from .._torch import model_info
from . import signatures

_MAX_ELEMENTS = 256  # Of a tensor.
_MAX_OWNERS = 3  # Optimizers or models whose weights are kept, unless one step uses more.


def _sample(weights: torch.Tensor) -> torch.Tensor:
    return signatures.sample_of(weights.detach().reshape(-1), _MAX_ELEMENTS).clone()


def _weights_of(owner: Any) -> Iterable[Any]:
    if issubclass(type(owner), torch.nn.Module):
        return model_info.parameters(owner)
    return (weights for group in model_info.parameter_groups(owner) for weights in group["params"])


class Weights:
    """Follows the optimizers' weights; in a job without an optimizer, the trained models'.

    It keeps them alive, since the script's own variables may be gone by the time that it exits.
    """

    def __init__(self) -> None:
        self._owners: dict[int, object] = {}
        self._new_owners: list[object] = []
        self._initial: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}  # By id: a tensor and its sample.
        self._has_optimizer = False

    def see_optimizer(self, optimizer: object) -> None:
        if not self._has_optimizer:
            self._has_optimizer = True
            self._forget()
        self._see(optimizer)

    def see_trained_model(self, model: object) -> None:
        if not self._has_optimizer:
            self._see(model)

    def _see(self, owner: object) -> None:
        if id(owner) not in self._owners:
            self._new_owners.append(owner)
            self._owners[id(owner)] = owner

    def _forget(self) -> None:
        self._owners, self._new_owners, self._initial = {}, [], {}

    def end_step(self, active: Iterable[object]) -> None:
        """Sample the weights that are new. `active` are the optimizers and models that this step used."""
        if not self._new_owners:
            return
        if len(self._owners) > _MAX_OWNERS:  # A job that trains one model after another must not leak them.
            self._forget()
            for owner in active:
                if self._has_optimizer != issubclass(type(owner), torch.nn.Module):
                    self._see(owner)
        for owner in self._new_owners:
            for weights in filter(signatures.is_readable, _weights_of(owner)):
                if id(weights) not in self._initial:
                    self._initial[id(weights)] = weights, _sample(weights)
        self._new_owners = []

    def includes(self, model: Any) -> bool:
        """Whether some of the model's weights are among those that are followed."""
        return any(id(weights) in self._initial for weights in model_info.parameters(model))

    def moved(self) -> tuple[bytes, int]:
        """The hs_weight_rows of the tensors that have moved, and how many weights those tensors have."""
        rows, count = b"", 0
        for weights, initial in self._initial.values():
            if not signatures.is_readable(weights):  # Its memory has been freed, as by sharding.
                continue
            pair = initial.cpu(), _sample(weights).cpu()
            if pair[0].shape == pair[1].shape and not torch.equal(*pair):
                rows += signatures.to_bytes(torch.stack(pair, 1))
                count += weights.numel()
        return rows, count
