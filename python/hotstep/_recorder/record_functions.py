"""A record_function that begins under one profiler and ends under the next writes to freed memory."""

from __future__ import annotations

import weakref
from typing import Any

import torch

from .._patching import Patch


class OpenRanges:
    def __init__(self) -> None:
        self._open: weakref.WeakSet[Any] = weakref.WeakSet()
        self._patches: list[Patch] = []

    def follow(self) -> None:
        ranges = torch.autograd.profiler.record_function
        self._patches = self._patches or [
            Patch(ranges, "__enter__", after=lambda args, _: self._open.add(args[0])),
            Patch(ranges, "__exit__", after=lambda args, _: self._open.discard(args[0])),
        ]

    def end(self) -> None:
        """Once the profiler has stopped, end those that outlive it. Their own exits then do nothing."""
        while self._patches:
            self._patches.pop().remove()
        while self._open:
            with torch._C.DisableTorchFunctionSubclass():
                torch.ops.profiler._record_function_exit._RecordFunction(self._open.pop().record)
