"""Ends the record_function ranges that are still open when a profiler stops.

In torch, a range that begins under one profiler and ends under the next writes to freed memory.
"""

from __future__ import annotations

from .._torch import compat
from .by_identity import ByIdentity
from .hook_set import HookSet

_ENTER = compat.Name("torch.autograd.profiler", "record_function.__enter__", compat.END_RANGE.loss)
_EXIT = compat.Name("torch.autograd.profiler", "record_function.__exit__", compat.END_RANGE.loss)


def can_end_ranges() -> bool:
    """Whether torch has all that OpenRanges needs. Reports the loss if not."""
    needed = (_ENTER, _EXIT, compat.END_RANGE)
    return all(name.get() is not None for name in needed)


class OpenRanges:
    def __init__(self) -> None:
        self._open: ByIdentity[None] = ByIdentity()
        self._hooks = HookSet()
        self._is_tracking = False

    def start_tracking(self) -> None:
        """Call this as a profiler starts."""
        if self._is_tracking or not can_end_ranges():
            return
        self._is_tracking = True
        mode = "compiled code too"
        self._hooks.add(_ENTER, after=lambda args, _: self._open.__setitem__(args[0], None), mode=mode)
        self._hooks.add(_EXIT, after=lambda args, _: self._open.discard(args[0]), mode=mode)

    def end_all(self) -> None:
        """Call this once the profiler has stopped. The later __exit__ of an ended range does nothing."""
        self._hooks.remove()
        self._is_tracking = False
        for each in self._open:
            self._open.discard(each)
            compat.END_RANGE.require()(each.record)
