"""Runs torch's profiler for a window of a few steps."""

from __future__ import annotations

import contextlib
import os
import re
import threading
from collections.abc import Callable
from pathlib import Path
from time import sleep
from typing import Any

import torch
from torch.autograd import profiler

from .. import _engine
from .._torch import compat
from . import gpu, kineto
from .record_functions import OpenRanges

_TAIL_BYTES = 64
_WAIT_SECONDS = 0.005
_MAX_WAITS = 200  # In a whole recording.
_COMPLETE_TRACE_ENDING = re.compile(rb'["\d\]]\s*}\s*\Z')


def interrupt_window(action: str) -> None:
    """Stop torch's profiler, because the script is about to do something that would notice it."""
    _engine.interrupt_window(
        f"the script {action}, which torch's profiler would disturb, so some of the run has no operators"
    )


def _cheaper_arguments() -> dict[str, Any]:
    """hotstep needs only the exported trace, and newer versions can skip building the rest."""
    if compat.TRACE_ONLY.peek() is None:
        return {}
    return {"experimental_config": compat.TRACE_ONLY.owner()(**{compat.TRACE_ONLY.attribute: True})}


def _device_arguments(uses_gpu: bool) -> dict[str, Any]:
    """The arguments that say whether torch's profiler traces the GPU. They are its attributes too."""
    if torch.__version__ >= "2.4":
        return {"use_device": "cuda" if uses_gpu else None}
    return {"use_cuda": uses_gpu}


def _is_in_backward() -> bool:
    return bool(compat.CURRENT_GRAPH_TASK.peek(lambda: -1)() != -1)


def _stop(profile: Any, waits: bool) -> None:
    """Stop the profiler, whatever else fails.

    By itself the profiler would wait for the current device, which may not be the job's, or be capturing.
    """
    try:
        if waits:
            gpu.wait_for_queued_work()
    finally:
        vars(profile).update(_device_arguments(False))
        with kineto.block_signals():
            profile.__exit__(None, None, None)


def _check_exported_trace(path: str) -> int:
    """Returns the size of a complete trace. Deletes a partial trace, to free the disk, and raises OSError.

    torch does not report a failed write, so the end of the file is the only evidence.
    """
    with contextlib.suppress(OSError), Path(path).open("rb") as trace:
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
        self._thread = 0  # The thread that started it, and the only one that can stop it.
        self._is_stranded = False  # It is still on, though its window has closed.
        self._waits_left = _MAX_WAITS
        self._cleanup = contextlib.ExitStack()
        self._ranges = OpenRanges()
        # Looked up now, since the forked child that needs it may have no log to report its absence in.
        self._enable_record_function = compat.ENABLE_RECORD_FUNCTION.get()
        _engine.know_operator_count(kineto.operator_count_address())

    def open(self) -> bool:
        """Start the profiler. Returns False, and does nothing, while a CUDA graph is being captured."""
        if not self.stop_stranded():
            return False
        uses_gpu = torch.cuda.is_initialized()
        if uses_gpu and torch.cuda.is_current_stream_capturing():
            return False
        if uses_gpu and not self._has_traced_gpu and gpu.profiling_may_crash():
            self._warn(
                "under CUDA 11, profiling a CUDA graph can crash the job, so windows leave the GPU out"
            )
            uses_gpu = False
        self._has_traced_gpu |= uses_gpu
        arguments = _device_arguments(uses_gpu) | _cheaper_arguments()
        # Not torch.profiler.profile, which would spend seconds on imports here.
        profile = profiler.profile(use_kineto=True, record_shapes=True, profile_memory=True, **arguments)
        self._cleanup.enter_context(kineto.silence_torch_warnings())
        self._ranges.start_tracking()
        self._cleanup.callback(self._ranges.end_all)
        with kineto.start_silently():
            profile.__enter__()
        self._profile = profile
        self._thread = threading.get_ident()
        return True

    def close(self, path: str | None, waits: bool = False) -> int:
        """Stop the profiler, after the GPU's last kernels if `waits`. Export its trace to `path`, if given.

        Returns the trace's size in bytes; 0 if no profiler was running; -1 if the trace is lost or unwanted.
        """
        if self._profile is None or self._is_stranded:
            return 0
        # When a backward pass ends, autograd puts the thread's profiler back, and a second stop crashes.
        if not self._is_own_thread() or _is_in_backward():
            self._is_stranded = True
            _engine.strand_profiler()
            return -1
        self._stop_and_export(path, waits)
        return -1 if path is None else _check_exported_trace(path)

    def _stop_and_export(self, path: str | None, waits: bool) -> None:
        try:
            with self._cleanup:
                _stop(self._profile, waits and self._has_traced_gpu and path is not None)
                if path is not None:
                    self._profile.export_chrome_trace(path)
        finally:
            self._profile = None  # Frees its weak references to tensors.
            self._is_stranded = False

    def _is_own_thread(self) -> bool:
        return self._thread == threading.get_ident()

    def stop_stranded(self) -> bool:
        """Stop a profiler whose window was closed on another thread, or inside a backward pass.

        Returns whether none is left.
        """
        if self._is_stranded and self._is_own_thread() and not _is_in_backward():
            self._stop_and_export(None, waits=False)
        return not self._is_stranded

    def wait_until_stopped(self) -> None:
        """Once the window has been told to close: give its thread, which may be asleep, a moment to do so."""
        self.stop_stranded()
        while self._profile is not None and not self._is_own_thread() and self._waits_left:
            self._waits_left -= 1
            sleep(_WAIT_SECONDS)

    def mute_in_child(self) -> bool:
        """After a fork: stop feeding operators to an inherited profiler, which the child cannot stop.

        Returns whether there was such a profiler: the fork came from where no window can close.
        """
        if self._profile is None:
            return False
        if self._enable_record_function is not None and self._is_own_thread():
            self._enable_record_function(False)
        self._cleanup.close()
        return True
