"""Validation of arguments and formatting of quantities. This module does not import torch."""

from __future__ import annotations

import math
from numbers import Integral, Real

from .. import _engine

PHASES = ("data_fetch", "data_prep", "forward", "loss", "backward", "optimizer")


def _check_sign(value: float, name: str, allow_zero: bool) -> bool:
    if not math.isfinite(value) or value < 0 or (value == 0 and not allow_zero):
        raise ValueError(f"{name} must be {'zero or more' if allow_zero else 'above zero'}, not {value}")
    return True


def validate_positive_integer(value: object, name: str, allow_zero: bool = False) -> bool:
    """Return True, or raise TypeError or ValueError with a message about the argument `name`."""
    if not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    return _check_sign(int(value), name, allow_zero)


def validate_positive_float(value: object, name: str, allow_zero: bool = False) -> bool:
    """Return True, or raise TypeError or ValueError with a message about the argument `name`."""
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    return _check_sign(float(value), name, allow_zero)


def format_bytes(size_bytes: float | None) -> str:
    """Format a size, as in "227 KiB". None and negative sizes give "N/A"."""
    return "N/A" if size_bytes is None or size_bytes < 0 else _engine.format_size(int(size_bytes))


def format_time(seconds: float | None) -> str:
    """Format a duration, as in "1.13 ms". None and negative durations give "N/A"."""
    return "N/A" if seconds is None or seconds < 0 else _engine.format_duration(round(seconds * 1e9))


def print_section(title: str, char: str = "=", length: int = 60) -> None:
    """Print `title` centred in a line of `char`, or only the line if the title is empty."""
    if title:
        heading = f" {title} ".center(length, char[:1] or " ")
        print(f"\n{heading}\n")
    else:
        print(char * length)
