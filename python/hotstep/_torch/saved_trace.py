"""The trace of a finished profile of torch's, taken so that the profile can still be exported."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from typing import Any


class _SavedResults:
    """Takes the place of a profile's results. torch can save them only once, so later exports get a copy."""

    def __init__(self, results: Any) -> None:
        self._results = results
        folder = tempfile.mkdtemp(prefix="hotstep-")
        weakref.finalize(self, _remove, folder, os.getpid())
        self.path = os.path.join(folder, "trace.json")
        results.save(self.path)

    def save(self, path: str) -> None:
        shutil.copyfile(self.path, path)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._results, name)


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def trace_of(profiler: Any) -> str | None:
    """None if torch has exported it already, and so cannot again."""
    if not isinstance(profiler.kineto_results, _SavedResults):
        try:
            profiler.kineto_results = _SavedResults(profiler.kineto_results)
        except RuntimeError as error:
            if "already saved" not in str(error):
                raise
            return None
    return str(profiler.kineto_results.path)
