"""Hides hotstep's hooks from torch.compile, and times each compiled call as a whole.

The hooks that the compiler could trace into are suspended for the length of a compiled call, so the compiler
traces and guards exactly what it would without hotstep.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import torch

from .. import _engine
from .._patching import AfterImport
from .._torch import compat
from .hook_set import HookSet, report_import_error

_COMPILER_PACKAGE = compat.OPTIMIZE_CONTEXT.module.rpartition(".")[0]

# This must be torch's own function: the compiler recognises it, and replaces its result with True.
is_compiling: Callable[[], bool] = (
    getattr(torch.compiler, "is_compiling", None) or compat.IS_COMPILING.peek() or (lambda: False)
)


class _TracedState:
    """Compiled code stores the optimizer that it stepped here, for hotstep to read when the code returns."""

    optimizer: object = None


traced = _TracedState()


class _CallOnce:
    """Calls `function` when called or when freed, whichever is first.

    On some errors torch drops its exit hooks without calling them.
    """

    def __init__(self, function: Callable[[], None]) -> None:
        self._pending = [function]

    def __call__(self) -> None:
        if self._pending:
            self._pending.pop()()

    __del__ = __call__


class CompiledCalls:
    """Follows calls into and out of compiled code.

    traceable          The hooks to suspend during a compiled call.
    latest_batch_size  Gives the size of the batch that was fetched last.
    optimizer_number   Gives an optimizer's id in the log.
    never_compiled     Functions that the compiler must not compile as frames of their own.
    on_compile         Called for each use of torch.compile, with its `dynamic` argument.
    """

    # Entry hooks outlive a recording, so they look the current instance up here.
    active: CompiledCalls | None = None

    def __init__(
        self,
        traceable: HookSet,
        latest_batch_size: Callable[[], int],
        optimizer_number: Callable[[object], int],
        never_compiled: Sequence[Callable[..., None]],
        on_compile: Callable[[object], None],
    ) -> None:
        self._traceable = traceable
        self._latest_batch_size = latest_batch_size
        self._optimizer_number = optimizer_number
        self._never_compiled = never_compiled
        self._on_compile = on_compile
        self._depth = 0  # How many compiled calls are running, one inside the other.
        self._fallback = HookSet()
        if not hasattr(torch.compiler, "is_compiling") and compat.IS_COMPILING.peek() is None:
            compat.IS_COMPILING.report_missing()
        CompiledCalls.active = self
        self._is_attached = False
        # The package is listed too, so that a torch without the submodule is noticed.
        modules = compat.OPTIMIZE_CONTEXT.module, _COMPILER_PACKAGE
        self._imports = AfterImport(dict.fromkeys(modules, self._attach), report_import_error)

    def remove(self) -> None:
        CompiledCalls.active = None
        self._imports.remove()
        self._fallback.remove()

    def _attach(self, module: object) -> None:
        if self._is_attached:
            return
        self._is_attached = True
        try:
            self._hook_contexts()
        finally:
            if skip_code := compat.SKIP_CODE.get():
                for function in self._never_compiled:
                    skip_code(function.__code__)

    def _hook_contexts(self) -> None:
        """Give an entry hook to each OptimizeContext, the object that torch.compile wraps a function in."""
        context_class = compat.OPTIMIZE_CONTEXT.get()
        if context_class is None:
            compile_ = compat.Name("torch", "compile", "the compiler may trace hotstep's hooks")
            self._fallback.add(compile_, before=lambda *_: self.remove_traceable_hooks())
            return
        if getattr(context_class, "_hotstep_attached", False):
            return
        context_class._hotstep_attached = True
        original_init = context_class.__init__

        def init_with_hook(context: Any, *args: Any, **kwargs: Any) -> None:
            original_init(context, *args, **kwargs)
            _add_entry_hook(context)
            active = CompiledCalls.active
            if active and not active._depth:
                active._on_compile(kwargs.get("dynamic"))

        context_class.__init__ = init_with_hook
        if _may_have_compiled_already():
            for referrer in gc.get_referrers(context_class):
                if type(referrer) is context_class:
                    _add_entry_hook(referrer)

    def remove_traceable_hooks(self) -> None:
        """For when compiled calls cannot be followed. A hook that the compiler met would break its graph."""
        self._traceable.remove()

    def enter(self) -> Callable[[], None]:
        """Begin a compiled call. Returns the function that ends it."""
        span_began = _engine.begin_compiled(self._latest_batch_size())
        self._depth += 1
        if self._depth == 1:
            self._traceable.suspend()

        def leave() -> None:
            self._depth -= 1
            optimizer = None
            if self._depth == 0:
                optimizer = traced.optimizer
                traced.optimizer = None
                if CompiledCalls.active is self:
                    self._traceable.resume()
            _engine.end_compiled(span_began, optimizer, self._optimizer_number(optimizer))

        return _CallOnce(leave)


def _may_have_compiled_already() -> bool:
    """Whether the compiler was fully imported before the recording began, as it can be under profile()."""
    package = sys.modules.get(_COMPILER_PACKAGE)
    is_being_imported = getattr(getattr(package, "__spec__", None), "_initializing", False)
    return package is not None and not is_being_imported


def _enter_compiled_call() -> Callable[[], None]:
    if CompiledCalls.active is None:
        return lambda: None
    return CompiledCalls.active.enter()


def _add_entry_hook(context: Any) -> None:
    # torch calls each of these hooks on the way into compiled code, and the hook's result on the way out.
    hooks = getattr(context, compat.ENTER_EXIT_HOOKS.attribute, None)
    if hooks is not None:
        hooks.append(_enter_compiled_call)
        return

    # Before 2.3 there is no such list, but torch enters a context manager for the backend.
    make_backend_context = getattr(context, compat.BACKEND_CONTEXT.attribute, None)
    if make_backend_context is not None:

        def make_both_contexts() -> ExitStack:
            stack = ExitStack()
            stack.callback(_enter_compiled_call())
            stack.enter_context(make_backend_context())
            return stack

        setattr(context, compat.BACKEND_CONTEXT.attribute, make_both_contexts)
    elif CompiledCalls.active:
        compat.ENTER_EXIT_HOOKS.report_missing()
        compat.BACKEND_CONTEXT.report_missing()
        CompiledCalls.active.remove_traceable_hooks()
