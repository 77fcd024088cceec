"""Hides the log lines and the threads of torch's profiler, and of Kineto below it.

Their Python interface has no switch for either, so this uses C++ symbols that the libraries export.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import signal
from collections.abc import Iterator
from time import monotonic, sleep
from typing import Any

from .._torch import compat

_CPP_ERROR_LEVEL = 2
_LEVEL_VARIABLE = "KINETO_LOG_LEVEL"
_UNUSED_LEVEL = 0  # Kineto's log level until it is first used.
_SILENT_LEVEL = 6
# Kineto's thread misses a request to stop that comes before its first wait, and then sleeps for seconds.
_THREAD_START_SECONDS = 0.02

_scripts_level: int | None = None  # The level that hotstep has replaced, while it is replaced.
_thread_started_at: float | None = None  # When hotstep made Kineto start its thread, while that runs.


@functools.cache
def _library(name: str) -> ctypes.CDLL:
    """The copy that torch has loaded, wherever its package keeps it."""
    return ctypes.CDLL(f"{name}.so", os.RTLD_NOLOAD)


def _variable(symbol: compat.Name, kind: Any = ctypes.c_int) -> Any:
    """The variable, or None if this build does not export it."""
    try:
        return kind.in_dll(_library(symbol.owner_path[-1]), symbol.attribute)
    except (OSError, ValueError):
        return None


def _function(symbol: compat.Name) -> Any:
    """The function, or None if this build does not export it. Its result is taken for an address."""
    try:
        function = _library(symbol.owner_path[-1])[symbol.attribute]
    except (OSError, AttributeError):
        return None
    function.restype = ctypes.c_void_p
    return function


def is_profiler_running() -> bool:
    """Whether any profiler runs on this thread, hotstep's included. True if torch cannot tell."""
    is_enabled = compat.PROFILER_ENABLED.get()
    return is_enabled is None or bool(is_enabled())


def operator_count_address() -> int:
    """The address of the profiler's count of blocks of operators, or 0."""
    count = _variable(compat.OPERATOR_BLOCKS, ctypes.c_uint64)
    return 0 if count is None else ctypes.addressof(count)


@contextlib.contextmanager
def silence_torch_warnings() -> Iterator[None]:
    """While it profiles memory, torch's C++ code warns on freeing a block that is older than the window."""
    level = _variable(compat.CPP_LOG_LEVEL)
    if level is None:
        level = ctypes.c_int()
    previous = level.value
    level.value = max(previous, _CPP_ERROR_LEVEL)
    try:
        yield
    finally:
        level.value = previous


@contextlib.contextmanager
def block_signals() -> Iterator[None]:
    """Threads that start in the block inherit the mask, and so take none of the script's signals."""
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


@contextlib.contextmanager
def start_silently() -> Iterator[None]:
    """Start the profiler in this block. Kineto's log then stays off until restore_log()."""
    global _scripts_level, _thread_started_at
    level = _variable(compat.KINETO_LOG_LEVEL)
    is_first_use = level is not None and level.value == _UNUSED_LEVEL and _scripts_level is None
    if level is not None:
        if _scripts_level is None:
            _scripts_level = level.value
        level.value = _SILENT_LEVEL
    os.putenv(_LEVEL_VARIABLE, str(_SILENT_LEVEL))  # Kineto reads it when it is first used.
    try:
        with block_signals():
            yield
    finally:
        if _LEVEL_VARIABLE in os.environ:
            os.putenv(_LEVEL_VARIABLE, os.environ[_LEVEL_VARIABLE])
        else:
            os.unsetenv(_LEVEL_VARIABLE)
        if is_first_use and not os.environ.get("KINETO_USE_DAEMON"):  # The thread serves that daemon.
            _thread_started_at = monotonic()


def restore_log() -> None:
    """Give Kineto the log level that it would have without hotstep, for a profiler of the script's."""
    global _scripts_level
    if _scripts_level is None:
        return
    level, _scripts_level = _scripts_level, None
    chosen = os.environ.get(_LEVEL_VARIABLE, "")
    is_first_use = level == _UNUSED_LEVEL
    _variable(compat.KINETO_LOG_LEVEL).value = int(chosen) if is_first_use and chosen.isdecimal() else level
    if is_first_use and (set_usual_level := _function(compat.KINETO_SET_USUAL_LEVEL)):
        set_usual_level()  # As torch does on first use. It leaves a chosen level alone.


def stop_thread() -> None:
    """End the thread that polls for Kineto's settings. A forked child would wait for it at exit, for ever."""
    global _thread_started_at
    if _thread_started_at is None:
        return
    started_at, _thread_started_at = _thread_started_at, None
    sleep(max(0, started_at + _THREAD_START_SECONDS - monotonic()))
    get_loader, stop = _function(compat.KINETO_CONFIG_LOADER), _function(compat.KINETO_STOP_THREAD)
    if get_loader and stop:
        stop(ctypes.c_void_p(get_loader()))
