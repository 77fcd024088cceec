"""Runs torch's profiler for a window of a few steps, and keeps it from printing to standard error."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.autograd import profiler

from .._torch import compat
from . import gpu
from .record_functions import OpenRanges

_CPP_ERROR_LEVEL = 2
_TAIL_BYTES = 64
_COMPLETE_TRACE_ENDING = re.compile(rb'["\d\]]\s*}\s*\Z')


@contextlib.contextmanager
def _silence_torch_warnings() -> Iterator[None]:
    """While it profiles memory, torch's C++ code warns on freeing a block that is older than the window."""
    try:
        library = ctypes.CDLL(os.path.join(os.path.dirname(torch.__file__), "lib", "libc10.so"))
        level = ctypes.c_int.in_dll(library, compat.CPP_LOG_LEVEL.attribute)
    except (OSError, ValueError):
        level = ctypes.c_int()  # A build that logs through glog has no such variable.
    previous = level.value
    level.value = max(previous, _CPP_ERROR_LEVEL)
    try:
        yield
    finally:
        level.value = previous


@contextlib.contextmanager
def _silence_kineto() -> Iterator[None]:
    """Kineto reads its log level from the environment once, when it is first used."""
    was_set = "KINETO_LOG_LEVEL" in os.environ
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    try:
        yield
    finally:
        if not was_set:
            del os.environ["KINETO_LOG_LEVEL"]


def _device_arguments(uses_gpu: bool) -> dict[str, Any]:
    """The arguments that say whether torch's profiler traces the GPU. They are its attributes too."""
    if torch.__version__ >= "2.4":
        return {"use_device": "cuda" if uses_gpu else None}
    return {"use_cuda": uses_gpu}


def _stop(profile: Any, waits: bool) -> None:
    """Stop the profiler, whatever else fails.

    By itself the profiler would wait for the current device, which may not be the job's, or be capturing.
    """
    try:
        if waits:
            gpu.wait_for_queued_work()
    finally:
        vars(profile).update(_device_arguments(False))
        profile.__exit__(None, None, None)


def _check_exported_trace(path: str) -> int:
    """Returns the size of a complete trace. Deletes a partial trace, to free the disk, and raises OSError.

    torch does not report a failed write, so the end of the file is the only evidence.
    """
    with contextlib.suppress(OSError), open(path, "rb") as trace:
        size_bytes = trace.seek(-_TAIL_BYTES, os.SEEK_END) + _TAIL_BYTES
        if _COMPLETE_TRACE_ENDING.search(trace.read()):
            return size_bytes
    for partial in (path, path + ".tmp"):
        with contextlib.suppress(OSError):
            os.unlink(partial)
    raise OSError("cannot write a window's trace; the disk may be full")


class Window:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._has_traced_gpu = False
        self._profile: Any = None  # torch's profiler, while a window with operators is open.
        self._thread = 0  # The thread that started it.
        self._cleanup = contextlib.ExitStack()
        self._ranges = OpenRanges()
        # Looked up now, since the forked child that needs it may have no log to report its absence in.
        self._enable_record_function = compat.ENABLE_RECORD_FUNCTION.get()

    def open(self) -> bool:
        """Start the profiler. Returns False, and does nothing, while a CUDA graph is being captured."""
        uses_gpu = torch.cuda.is_initialized()
        if uses_gpu and torch.cuda.is_current_stream_capturing():
            return False
        if uses_gpu and not self._has_traced_gpu and gpu.profiling_may_crash():
            self._warn(
                "under CUDA 11, profiling a CUDA graph can crash the job, so windows leave the GPU out"
            )
            uses_gpu = False
        self._has_traced_gpu |= uses_gpu
        device = _device_arguments(uses_gpu)
        # Not torch.profiler.profile, which would spend seconds on imports here.
        profile = profiler.profile(use_kineto=True, record_shapes=True, profile_memory=True, **device)
        self._cleanup.enter_context(_silence_torch_warnings())
        self._ranges.start_tracking()
        self._cleanup.callback(self._ranges.end_all)
        with _silence_kineto():
            profile.__enter__()
        self._profile = profile
        self._thread = threading.get_ident()
        return True

    def close(self, path: str | None, waits: bool = False) -> int:
        """Stop the profiler, after the GPU's last kernels if `waits`. Export its trace to `path`, if given.

        Returns the trace's size in bytes; 0 if no profiler was running; -1 if the trace is lost or unwanted.
        """
        profile = self._profile
        self._profile = None
        with self._cleanup:
            if profile is None:
                return 0
            if self._thread != threading.get_ident():  # Only the thread that started a profiler can stop it.
                return -1
            _stop(profile, waits and self._has_traced_gpu and path is not None)
            if path is None:
                return -1
            profile.export_chrome_trace(path)
        return _check_exported_trace(path)

    def mute_in_child(self) -> bool:
        """After a fork: stop feeding operators to an inherited profiler, which the child cannot stop.

        Returns whether there was such a profiler.
        """
        if self._profile is None:
            return False
        if self._enable_record_function is not None:
            self._enable_record_function(False)
        self._cleanup.close()
        return True
