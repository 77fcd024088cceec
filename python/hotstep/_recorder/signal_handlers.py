"""Hooks the script's signal handlers, so that none runs in hotstep's code (binding/recorder/own_code.h)."""

from __future__ import annotations

import contextlib
import functools
import signal
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from .. import _engine


def _function_of(handler: Any) -> Any:
    """The function that a call of `handler` comes to, with the signal and the frame as its last arguments."""
    kind = type(handler)
    if issubclass(kind, FunctionType | BuiltinFunctionType):
        return handler
    if kind is MethodType:
        return _function_of(handler.__func__)
    if kind is functools.partial:
        return _function_of(handler.func)
    return next((vars(base)["__call__"] for base in kind.__mro__ if "__call__" in vars(base)), None)


class SignalHandlers:
    def __init__(self) -> None:
        self._hooks: dict[int, _engine.Hook] = {}  # By the signal's number.
        for number in signal.valid_signals():
            self._hook_handler(number)
        self._on_change = _engine.Hook(signal.signal, after=self._after_change, mode="compiled code too")
        self._on_change.install()

    def _after_change(self, args: tuple[Any, ...], previous: object) -> None:
        for number in args[:1] or signal.valid_signals():
            self._hook_handler(int(number))

    def _hook_handler(self, number: int) -> None:
        previous = self._hooks.pop(number, None)
        with contextlib.suppress(TypeError):  # It is SIG_DFL, or a type that is written in C.
            hook = _engine.Hook(_function_of(signal.getsignal(number)), mode="signal handler")
            hook.install()
            self._hooks[number] = hook
        if previous:
            previous.remove()

    def remove(self) -> None:
        self._on_change.remove()
        while self._hooks:
            self._hooks.popitem()[1].remove()
