"""torch's profiler, run for a few steps without a word on standard error."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import threading
from collections.abc import Iterator
from typing import Any

import torch
from torch.autograd import profiler

from .record_functions import OpenRanges

_CPP_ERROR_LEVEL = 2
_TAIL_BYTES = 64
_ENDING = re.compile(rb'["\d\]]\s*}\s*\Z')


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


def _size_if_whole(path: str) -> int:
    """torch does not tell when it cannot write. What it left would keep the room that the job needs."""
    with contextlib.suppress(OSError), open(path, "rb") as trace:
        size = trace.seek(-_TAIL_BYTES, os.SEEK_END) + _TAIL_BYTES
        if _ENDING.search(trace.read()):
            return size
    for remains in (path, path + ".tmp"):
        with contextlib.suppress(OSError):
            os.unlink(remains)
    raise OSError("cannot write a window's trace; the disk may be full")


class Window:
    def __init__(self) -> None:
        self._profile: Any = None
        self._thread = 0
        self._undo = contextlib.ExitStack()
        self._ranges = OpenRanges()

    def open(self) -> bool:
        if _uses_cuda() and torch.cuda.is_current_stream_capturing():
            return False
        # torch.profiler.profile would spend seconds on imports here.
        device: dict[str, Any] = {}
        if _uses_cuda():
            device = {"use_device": "cuda"} if torch.__version__ >= "2.4" else {"use_cuda": True}
        profile = profiler.profile(use_kineto=True, record_shapes=True, profile_memory=True, **device)
        self._undo.enter_context(_quiet_torch())
        self._ranges.follow()
        self._undo.callback(self._ranges.end)
        with _quiet_kineto():
            profile.__enter__()
        self._profile, self._thread = profile, threading.get_ident()
        return True

    def close(self, path: str | None) -> int:
        """Stop, and export to `path` unless that is None. Returns the trace's size, or -1 if it is lost."""
        profile, self._profile = self._profile, None
        with self._undo:
            if profile is None:
                return 0
            if self._thread != threading.get_ident():  # Only its own thread can stop a profiler.
                return -1
            profile.__exit__(None, None, None)
            if path is None:
                return -1
            profile.export_chrome_trace(path)
        return _size_if_whole(path)

    def mute_in_child(self) -> bool:
        """A process forked during a window inherits a profiler that it cannot stop. True if so."""
        if self._profile is None:
            return False
        torch._C._autograd._enable_record_function(False)
        self._undo.close()
        return True
