"""Tells the engine when torch.compile's code runs (binding/recorder/compiled_calls.h).

The compiler meets none of hotstep's objects: hooks leave torch's functions as they are, and probes are taken
off the graph before compiled autograd sees it.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from .. import _engine
from .._after_import import AfterImport
from .._torch import compat
from .hook_set import HookSet, report_import_error

_COMPILER_PACKAGE = compat.OPTIMIZE_CONTEXT.module.rpartition(".")[0]


class CompiledCalls:
    """Hooks the compiler once the script imports it.

    on_compile            Called for each use of torch.compile, with its `dynamic` argument.
    on_compiled_autograd  Called before compiled autograd is turned on.
    """

    def __init__(
        self, on_compile: Callable[[object], None], on_compiled_autograd: Callable[[], None]
    ) -> None:
        self._on_compile = on_compile
        self._on_compiled_autograd = on_compiled_autograd
        self._hooks = HookSet()
        self._is_attached = False
        callbacks = {
            # The package is listed too, so that a torch without the submodule is noticed.
            _COMPILER_PACKAGE: self._hook_contexts,
            compat.OPTIMIZE_CONTEXT.module: self._hook_contexts,
            compat.CAPTURE_GRAPH.module: lambda _: self._hooks.add(compat.CAPTURE_GRAPH, mode="compiler"),
            compat.COMPILED_AUTOGRAD_IS_ON.module: self._hook_compiled_autograd,
        }
        self._imports = AfterImport(callbacks, report_import_error)

    def remove(self) -> None:
        self._imports.remove()
        self._hooks.remove()

    def _hook_contexts(self, module: object) -> None:
        """Give an entry hook to each OptimizeContext, the object that torch.compile wraps a function in."""
        if self._is_attached:
            return
        self._is_attached = True
        _engine.know_compiler_switch(compat.SET_EVAL_FRAME.get())
        context_class = compat.OPTIMIZE_CONTEXT.get()
        if context_class is None:
            self._hooks.add(compat.COMPILE_FRAME, mode="compiler")
            return
        init = context_class.__init__
        self._hooks.add_function(
            init, before=lambda _, kwargs: self._on_compile((kwargs or {}).get("dynamic"))
        )
        self._hooks.add_function(init, after=lambda args, _: _add_entry_hook(args[0]), mode="always")
        if _may_have_compiled_already():
            for referrer in gc.get_referrers(context_class):
                if type(referrer) is context_class:
                    _add_entry_hook(referrer)

    def _hook_compiled_autograd(self, module: object) -> None:
        def before_switch(args: tuple[Any, ...], kwargs: object) -> None:
            if args and args[0] is not None:
                self._on_compiled_autograd()

        self._hooks.add(compat.SET_AUTOGRAD_COMPILER, before=before_switch, mode="compiled code too")
        if compat.COMPILED_AUTOGRAD_IS_ON.peek():
            self._on_compiled_autograd()


def _may_have_compiled_already() -> bool:
    """Whether the compiler was fully imported before the recording began, as it can be under profile()."""
    package = sys.modules.get(_COMPILER_PACKAGE)
    is_being_imported = getattr(getattr(package, "__spec__", None), "_initializing", False)
    return package is not None and not is_being_imported


def _add_entry_hook(context: Any) -> None:
    """The hook stays when the recording ends. It then records nothing."""
    # torch calls each of these hooks on the way into compiled code, and the hook's result on the way out.
    hooks = getattr(context, compat.ENTER_EXIT_HOOKS.attribute, None)
    if hooks is not None:
        if _engine.enter_compiled not in hooks:
            hooks.append(_engine.enter_compiled)
        return

    # Before 2.3 there is no such list, but torch enters a context manager for the backend.
    make_backend_context = getattr(context, compat.BACKEND_CONTEXT.attribute, None)
    if make_backend_context is None:
        compat.ENTER_EXIT_HOOKS.report_missing()
        compat.BACKEND_CONTEXT.report_missing()
    elif getattr(make_backend_context, "__module__", None) != __name__:

        def make_both_contexts() -> ExitStack:
            stack = ExitStack()
            stack.callback(_engine.enter_compiled())
            stack.enter_context(make_backend_context())
            return stack

        if skip_code := compat.SKIP_CODE.get():
            skip_code(make_both_contexts.__code__)
        setattr(context, compat.BACKEND_CONTEXT.attribute, make_both_contexts)
