"""torch's profiler, run for a few steps without a word on standard error."""

from __future__ import annotations

import contextlib
import ctypes
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.autograd import profiler

from .. import _engine
from .patches import Patch

_CPP_ERROR_LEVEL = 2


@contextlib.contextmanager
def _quiet_torch() -> Iterator[None]:
    """While memory is profiled, torch warns about each block that predates the window."""
    try:
        library = ctypes.CDLL(os.path.join(os.path.dirname(torch.__file__), "lib", "libc10.so"))
        level = ctypes.c_int.in_dll(library, "FLAGS_caffe2_log_level")
    except (OSError, ValueError):
        level = ctypes.c_int()  # A build that logs through glog.
    before, level.value = level.value, max(level.value, _CPP_ERROR_LEVEL)
    try:
        yield
    finally:
        level.value = before


@contextlib.contextmanager
def _quiet_kineto() -> Iterator[None]:
    """Kineto reads this once, as it is first used."""
    ours = "KINETO_LOG_LEVEL" not in os.environ
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    try:
        yield
    finally:
        if ours:
            del os.environ["KINETO_LOG_LEVEL"]


def _uses_cuda() -> bool:
    return bool(torch.cuda.is_initialized())


class Window:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._profile: Any = None
        self._thread = 0
        self._displaced = False
        self._undo = contextlib.ExitStack()
        # A range that began under one profiler and ends under the next writes to freed memory.
        self._open_ranges: weakref.WeakSet[object] = weakref.WeakSet()

    def open(self) -> bool | None:
        if self._displaced or torch.autograd._profiler_enabled():
            self._warn(
                "the script runs a profiler of its own, so hotstep took no more windows; "
                "`hotstep report` reads that profiler's traces"
            )
            return None
        if not torch.autograd.kineto_available():
            self._warn("this build of torch lacks Kineto, which a window needs")
            return None
        if self._open_ranges or (_uses_cuda() and torch.cuda.is_current_stream_capturing()):
            return False
        # torch.profiler.profile would spend seconds on imports here.
        device: dict[str, Any] = {}
        if _uses_cuda():
            device = {"use_device": "cuda"} if torch.__version__ >= "2.4" else {"use_cuda": True}
        profile = profiler.profile(use_kineto=True, record_shapes=True, profile_memory=True, **device)
        self._undo.enter_context(_quiet_torch())
        ranges = profiler.record_function
        self._undo.callback(
            Patch(ranges, "__enter__", after=lambda args, _: self._open_ranges.add(args[0])).remove
        )
        self._undo.callback(
            Patch(ranges, "__exit__", after=lambda args, _: self._open_ranges.discard(args[0])).remove
        )
        with _quiet_kineto():
            profile.__enter__()
        self._profile, self._thread = profile, threading.get_ident()
        return True

    def close(self, path: str | None) -> int:
        """Stop, and export to `path` unless that is None. Returns the trace's size, or -1 without one."""
        profile, self._profile = self._profile, None
        with self._undo:
            # Only its own thread can stop a profiler.
            if profile is None or self._thread != threading.get_ident():
                return -1
            profile.__exit__(None, None, None)
            if path is None:
                return -1
            profile.export_chrome_trace(path)
        return os.path.getsize(path) if os.path.exists(path) else 0

    def step_aside(self) -> None:
        """The script is starting a profiler, which would empty ours, and be emptied by it."""
        self._displaced = True
        _engine.close_window()

    def mute_in_child(self) -> bool:
        """A process forked during a window inherits a profiler that it cannot stop. True if so."""
        if self._profile is None:
            return False
        torch._C._autograd._enable_record_function(False)
        self._undo.close()
        return True
