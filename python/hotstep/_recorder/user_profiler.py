"""A profiler of the script's own. hotstep's would empty it, and be emptied by it; so hotstep keeps out of its
way, and takes the first few of its profiles for windows."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable
from typing import Any

import torch

from .. import _engine
from .._torch.saved_trace import trace_of
from .record_functions import OpenRanges

_MOST_EVENTS = 300_000


class Adoption:
    def __init__(self, warn: Callable[[str], None], trace_path: Callable[[int], str]) -> None:
        self._warn = warn
        self._trace_path = trace_path
        self._ranges = OpenRanges()
        self._scheduled = False
        self._since_ns = 0
        self._window = 0

    @property
    def is_in_the_way(self) -> bool:
        return self._scheduled or bool(self._since_ns) or bool(torch.autograd._profiler_enabled())

    def scheduled(self, running: bool) -> None:
        """Between start() and stop(), a profiler with a schedule may begin at any step."""
        self._scheduled = running
        if running:
            self.step_aside()
        else:
            self.finish()

    def step_aside(self) -> None:
        self._warn(
            "the script runs a profiler of its own; hotstep uses the first few of those profiles as its "
            "windows, and takes none of its own meanwhile"
        )
        if not self._window:
            _engine.close_window()

    def preparing(self) -> None:
        self.step_aside()
        self._since_ns = self._since_ns or time.monotonic_ns()

    def started(self) -> None:
        self._ranges.follow()
        if torch.autograd.kineto_available():
            self._window = self._window or _engine.adopt_window()

    def stopping(self) -> None:
        if self._window:
            _engine.pause_window()

    def stopped(self, profile: Any) -> None:
        window, self._window = self._window, 0
        if window:
            _engine.close_window()
            if len(profile.kineto_results.events()) > _MOST_EVENTS:
                self._warn(
                    "a profile of the script's was too large to keep; `hotstep report` reads its trace"
                )
            elif saved := trace_of(profile):
                shutil.copyfile(saved, self._trace_path(window))
        self.finish()

    def finish(self) -> None:
        self._ranges.end()
        if self._since_ns:
            _engine.note_profiled(self._since_ns)
        self._since_ns = 0
