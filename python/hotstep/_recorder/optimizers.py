"""Hooks the step() of every optimizer class, and finds the updates that torch.compile hides."""

from __future__ import annotations

import gc
import inspect
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .. import _engine
from .._torch import compat, model_info
from .hook_set import HookSet

_MAX_WATCHED_OPTIMIZERS = 8
_MAX_WATCHED_WEIGHTS = 8  # Of each optimizer.
# The operators of an update on a CPU, for each weight and for each tensor of its state.
_OPERATORS_PER_WEIGHT = 2
_OPERATORS_PER_STATE = 7


def _subclasses(kind: type) -> Iterator[type]:
    subclasses: list[type] = type.__subclasses__(kind)
    for subclass in subclasses:
        yield subclass
        yield from _subclasses(subclass)


def hook_updates(hooks: HookSet) -> bool:
    """Hooks the wrapper that torch puts around a class's step(), with the first optimizer of that class.

    Python 3.11 can inline a call of the wrapper, but never the wrapper's own call, so that is hooked too.

    torch's global step hooks would not do, since torch.compile traces into them.
    """
    wrap = compat.WRAP_STEP.get()
    if wrap is None:
        return False
    wrapper_code = wrap(lambda: None).__code__
    hooked: set[int] = set()  # Their hooks keep the functions alive.

    def is_wrapper(function: Any) -> bool:
        return inspect.isfunction(function) and function.__code__ == wrapper_code

    def hook(function: Any, mode: str) -> None:
        if inspect.isfunction(function) and id(function) not in hooked:
            hooked.add(id(function))
            hooks.add_function(function, mode=mode)

    def hook_step(kind: type) -> None:
        step: Any = inspect.getattr_static(kind, "step", None)
        wrapper = inspect.unwrap(step, stop=is_wrapper)
        if is_wrapper(wrapper):
            # dill pickles such a class with its functions, which it knows by their exact type.
            is_pickled_whole = kind.__module__ == "__main__" or "<locals>" in kind.__qualname__
            hook(wrapper, "update, exact type" if is_pickled_whole else "update")
            hook(wrapper.__wrapped__, "update, exact type")
        elif inspect.isfunction(step) and getattr(step, "hooked", False):  # In 2.1, the compiler unwraps it.
            hook(step, "update")

    for kind in _subclasses(torch.optim.Optimizer):
        hook_step(kind)
    return hooks.add(compat.PATCH_STEP, after=lambda args, _: hook_step(type(args[0])), mode="always")


def _weight_lists(optimizer: object) -> list[list[Any]]:
    """The weights of each group that has the usual form."""
    lists = (
        dict.get(group, "params")
        for group in model_info.parameter_groups(optimizer)
        if issubclass(type(group), dict)
    )
    return [each for each in lists if type(each) is list]


def estimate_update(optimizer: object) -> int:
    """About how many operators the optimizer's next update will run."""
    weights = sum(map(len, _weight_lists(optimizer)))
    state = next(iter(model_info.optimizer_state(optimizer).values()), None)
    return weights * (
        _OPERATORS_PER_WEIGHT + _OPERATORS_PER_STATE * (len(state) if type(state) is dict else 0)
    )


def _versions(optimizer: object) -> list[int]:
    """The version counters of a few of the optimizer's weights. Each change in place raises one."""
    groups = _weight_lists(optimizer)[:_MAX_WATCHED_WEIGHTS]
    count = _MAX_WATCHED_WEIGHTS // max(1, len(groups))
    weights = [each for group in groups for each in group[:: max(1, len(group) // count)]]
    return [
        compat.TENSOR_VERSION.get_from(each, 0) for each in model_info.plain(weights) if each.requires_grad
    ]


class CompiledUpdates:
    """`known` gives the optimizers made since the hooks went in. With `has_older` there may be others."""

    def __init__(self, known: Callable[[], list[Any]], has_older: bool) -> None:
        self._known = known
        self._older: list[weakref.ref[Any]] | None = None if has_older else []
        self._watched: list[tuple[weakref.ref[Any], list[int]]] = []

    def watch(self) -> bool:
        """Note the weights' versions before a compiled call. Returns whether the job has any optimizer."""
        if self._older is None:
            self._older = [
                weakref.ref(each) for each in _engine.instances(gc.get_objects(), torch.optim.Optimizer)
            ]
        optimizers = [each for reference in self._older if (each := reference()) is not None] + self._known()
        self._watched = [
            (weakref.ref(each), _versions(each)) for each in optimizers[-_MAX_WATCHED_OPTIMIZERS:]
        ]
        return bool(optimizers)

    def find(self) -> object:
        """An optimizer whose weights have mostly changed since, or None. A forward pass may change a few."""
        for reference, before in self._watched:
            optimizer = reference()
            after = _versions(optimizer) if optimizer is not None else []
            if 2 * sum(map(int.__ne__, before, after)) > len(before):
                return optimizer
        return None
