"""torch.compile. A compiled call is timed as a whole, and for its length the hooks that the compiler could
meet are taken out, so that it traces and guards exactly what it would without hotstep."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _engine
from .._patching import AfterImport, Patch

is_compiling: Callable[[], bool] = getattr(torch.compiler, "is_compiling", None) or torch._utils.is_compiling


class _Traced:
    """What compiled code leaves for hotstep to find when it returns."""

    optimizer: object = None


traced = _Traced()


class _Once:
    """torch drops its exit hooks uncalled on some errors; then this runs as it is dropped."""

    def __init__(self, function: Callable[[], None]) -> None:
        self._pending = [function]

    def __call__(self) -> None:
        if self._pending:
            self._pending.pop()()

    __del__ = __call__


class Compiled:
    _active: Compiled | None = None

    def __init__(
        self,
        traceable: Sequence[Patch],
        latest_batch: Callable[[], int],
        optimizer_number: Callable[[object], int],
        never_compiled: Sequence[Callable[..., None]],
        on_compiler: Callable[[object], None],
    ) -> None:
        self.on_compiler = on_compiler
        self._traceable = traceable
        self._latest_batch = latest_batch
        self._optimizer_number = optimizer_number
        self._never_compiled = never_compiled
        self._depth = 0
        Compiled._active = self
        self._imports = AfterImport({"torch._dynamo.eval_frame": self._attach})

    def remove(self) -> None:
        Compiled._active = None
        self._imports.remove()

    def _attach(self, eval_frame: Any) -> None:
        for function in self._never_compiled:
            eval_frame.skip_code(function.__code__)
        context = eval_frame.OptimizeContext
        if getattr(context, "_hotstep_attached", False):
            return
        context._hotstep_attached = True
        construct = context.__init__

        def construct_with_hook(self: Any, *args: Any, **kwargs: Any) -> None:
            construct(self, *args, **kwargs)
            _add_hook(self)
            if Compiled._active and not Compiled._active._depth:
                Compiled._active.on_compiler(kwargs.get("dynamic"))

        context.__init__ = construct_with_hook
        # Functions that were compiled before a profile() block began.
        if hasattr(sys.modules.get("torch._dynamo"), "optimize"):
            import gc

            for instance in gc.get_referrers(context):
                if type(instance) is context:
                    _add_hook(instance)

    def enter(self) -> Callable[[], None]:
        begun = _engine.begin_compiled(self._latest_batch())
        self._depth += 1
        if self._depth == 1:
            for patch in self._traceable:
                patch.remove()

        def leave() -> None:
            self._depth -= 1
            optimizer = None
            if self._depth == 0:
                optimizer, traced.optimizer = traced.optimizer, None
                for patch in self._traceable if Compiled._active is self else ():
                    patch.apply()
            _engine.end_compiled(begun, optimizer, self._optimizer_number(optimizer))

        return _Once(leave)


def _enter() -> Callable[[], None]:
    return Compiled._active.enter() if Compiled._active else lambda: None


def _add_hook(context: Any) -> None:
    """torch calls these on the way into compiled code, and what they return on the way out."""
    if hasattr(context, "enter_exit_hooks"):
        context.enter_exit_hooks.append(_enter)
        return
    # Before torch 2.2, the one way in is the backend's context manager.
    from contextlib import ExitStack

    make_backend_context = context.extra_ctx_ctor

    def make_both() -> ExitStack:
        stack = ExitStack()
        stack.callback(_enter())
        stack.enter_context(make_backend_context())
        return stack

    context.extra_ctx_ctor = make_both
