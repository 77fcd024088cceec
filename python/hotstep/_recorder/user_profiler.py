"""Shares torch's profiler with a script that runs one itself.

Two profilers at once empty each other's results. So hotstep opens no window while the script profiles, and
uses the script's first few profiles as its windows instead.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable
from time import monotonic_ns
from typing import Any

import torch

from .. import _engine
from .._torch import compat
from .._torch.saved_trace import trace_of
from . import kineto
from .record_functions import OpenRanges
from .window import Window

_MAX_EVENTS = 300_000


class UserProfiler:
    """The hooks call the before_ and after_ methods, in the order in which they appear here."""

    def __init__(
        self, warn: Callable[[str], None], trace_path: Callable[[int], str], own_window: Window
    ) -> None:
        self._own_window = own_window
        self._warn = warn
        self._trace_path = trace_path
        self._ranges = OpenRanges()
        self._has_schedule = False  # Between its start() and stop(), a profiler may begin at any step.
        self._prepared_ns = 0  # When the script's current profile was prepared, or 0.
        self._window = 0  # The number of the window that the script's current profile serves as, or 0.

    @property
    def is_active(self) -> bool:
        """Whether the script is profiling, or may begin to at any step."""
        return self._has_schedule or bool(self._prepared_ns) or kineto.is_profiler_running()

    @property
    def is_collecting(self) -> bool:
        """Whether a profile of the script's is under way, on any thread."""
        return bool(self._prepared_ns)

    def yield_to_user(self) -> None:
        """Close hotstep's own window, since the script is about to start a profiler."""
        self._warn(
            "the script runs a profiler of its own; hotstep uses the first few of those profiles as its "
            "windows, and takes none of its own meanwhile"
        )
        if not self._window:
            _engine.close_window()
        if not self._prepared_ns:
            self._own_window.wait_until_stopped()
        kineto.restore_log()

    def before_schedule_start(self) -> None:
        self._has_schedule = True
        self.yield_to_user()

    def before_prepare(self) -> None:
        self.yield_to_user()
        self._prepared_ns = self._prepared_ns or monotonic_ns()

    def after_start(self) -> None:
        self._ranges.start_tracking()
        if torch.autograd.kineto_available():
            self._window = self._window or _engine.open_user_profiler_window()

    def before_stop(self) -> None:
        if self._window:
            _engine.pause_window()

    def after_stop(self, profile: Any) -> None:
        window = self._window
        self._window = 0
        if window:
            _engine.close_window()
            self._copy_trace(profile, window)
        self.finish()

    def after_schedule_stop(self) -> None:
        self._has_schedule = False
        self.finish()

    def _copy_trace(self, profile: Any, window: int) -> None:
        results = compat.KINETO_RESULTS.get_from(profile)
        if results is None:
            return
        if len(results.events()) > _MAX_EVENTS:
            self._warn("a profile of the script's was too large to keep; `hotstep report` reads its trace")
        elif saved := trace_of(profile):
            shutil.copyfile(saved, self._trace_path(window))

    def finish(self) -> None:
        """End the ranges that the script's profile left open, and log the interval that it slowed down."""
        self._ranges.end_all()
        if self._prepared_ns:
            _engine.log_user_profiler(self._prepared_ns)
        self._prepared_ns = 0
