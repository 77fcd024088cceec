"""Every place where hotstep reaches into torch, and how each is undone."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch.optim import optimizer as optimizers
from torch.utils.data import dataloader

from .. import _engine
from .compiled import Compiled, is_compiling, traced

if TYPE_CHECKING:
    from .host import Host


class Patch:
    """One attribute, replaced by a hook."""

    def __init__(self, owner: Any, name: str, kind: int = -1, **callbacks: Any) -> None:
        self._owner = owner
        self._name = name
        self._original = vars(owner)[name]
        self._hook = _engine.Hook(self._original, kind, **callbacks)
        functools.update_wrapper(self._hook, self._original)
        self.apply()

    def _swap(self, present: object, wanted: object) -> None:
        # Someone else may have wrapped it since. Theirs stays, and a hook inside it does no harm.
        if vars(self._owner).get(self._name) is present:
            setattr(self._owner, self._name, wanted)

    def apply(self) -> None:
        self._swap(self._original, self._hook)

    def remove(self) -> None:
        self._swap(self._hook, self._original)


def optimizer_number(optimizer: object) -> int:
    return id(optimizer) >> 4 & 0x7FFFFFFF


# torch.compile traces these two into a compiled step. There, storing a value is all that they may do: it
# breaks no graph and adds no guard, and it is replayed each time that the compiled code runs.
def _before_update(optimizer: object, args: object, kwargs: object) -> None:
    if not is_compiling():
        _engine.begin_update(sys._getframe(1), optimizer_number(optimizer))


def _after_update(optimizer: object, args: object, kwargs: object) -> None:
    if is_compiling():
        traced.optimizer = optimizer
    else:
        _engine.end_update(sys._getframe(1))


def _scaled_update(args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> tuple[int, int, int]:
    return optimizer_number(args[1] if len(args) > 1 else (kwargs or {}).get("optimizer")), 0, 0


class Patches:
    def __init__(self, host: Host) -> None:
        module = torch.nn.Module
        scaler = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler
        # The lambdas look their targets up late, since a forked child gets new ones.
        traceable = [
            Patch(
                module,
                "_call_impl",
                _engine.SPAN_FORWARD,
                before=lambda args, kwargs: host.modules.inspect_call(args, kwargs),
                after=lambda output, probe: host.modules.watch(output, probe),
                caller=module._wrapped_call_impl.__code__,
            ),
            Patch(optimizers.Optimizer, "zero_grad", _engine.SPAN_ZERO_GRAD),
            # The scaler's step is the update, so that one which it skips still counts.
            Patch(scaler, "step", _engine.SPAN_OPTIMIZER, before=_scaled_update),
        ]

        def made_loader(args: tuple[Any, ...], result: object) -> None:
            host.start()
            host.loaders.made(args[0])

        backward = (
            ["_engine_run_backward"] if hasattr(torch.autograd, "_engine_run_backward") else ["backward"]
        )
        self._patches = [
            *traceable,
            *(Patch(torch.autograd, name, _engine.SPAN_BACKWARD) for name in backward),
            Patch(optimizers.Optimizer, "__init__", after=host.made_optimizer),
            Patch(dataloader.DataLoader, "__init__", after=made_loader),
            Patch(
                dataloader.DataLoader,
                "__iter__",
                _engine.SPAN_FETCH,
                before=lambda args, _: host.loaders.opening(args[0]),
                after=lambda args, iterator: host.loaders.opened(args[0], iterator),
            ),
            Patch(
                dataloader._BaseDataLoaderIter,
                "__next__",
                _engine.SPAN_FETCH,
                before=lambda args, _: host.loaders.fetching(args[0]),
            ),
            *(
                Patch(torch.autograd.profiler, name, before=lambda *_: host.window.step_aside())
                for name in ("_prepare_profiler", "_enable_profiler")
            ),
        ]
        handles = [
            optimizers.register_optimizer_step_pre_hook(_before_update),
            optimizers.register_optimizer_step_post_hook(_after_update),
        ]
        compiled = Compiled(
            traceable, lambda: host.loaders.latest_batch, optimizer_number, [_before_update, _after_update]
        )
        self._undo: list[Callable[[], None]] = [
            compiled.remove,
            *(each.remove for each in (*handles, *self._patches)),
        ]

    def remove(self) -> None:
        while self._undo:
            self._undo.pop(0)()
