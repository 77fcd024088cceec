"""Gets the trace file of a finished torch profile, in a way that lets the script still export the profile."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import weakref
from typing import Any

from . import compat


class _SavedResults:
    """Wraps a profile's results. torch can save them only once, so later exports copy the saved file."""

    def __init__(self, results: Any) -> None:
        self._results = results
        folder = tempfile.mkdtemp(prefix="hotstep-")
        weakref.finalize(self, _remove_folder, folder, os.getpid())
        self.path = os.path.join(folder, "trace.json")
        results.save(self.path)

    def save(self, path: str) -> None:
        try:
            shutil.copyfile(self.path, path)
        except OSError as error:  # torch only logs this.
            print(f"ERROR: Failed to save the trace: {error}", file=sys.stderr)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._results, name)


def _remove_folder(folder: str, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # Not in a forked child.
        shutil.rmtree(folder, ignore_errors=True)


def trace_of(profiler: Any) -> str | None:
    """The path of a file that lasts as long as `profiler`. None if torch has exported the trace already."""
    results = compat.KINETO_RESULTS.require_from(profiler)
    if not isinstance(results, _SavedResults):
        try:
            results = _SavedResults(results)
        except RuntimeError as error:
            if "already saved" not in str(error):
                raise
            return None
        setattr(profiler, compat.KINETO_RESULTS.attribute, results)
    return str(results.path)
