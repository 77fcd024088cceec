"""A patch is a list of edits to the files as they were first read, so any patches can be put together."""

from __future__ import annotations

import difflib
import io
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple


class Edit(NamedTuple):
    path: str
    start: int
    end: int
    text: str
    # Of two insertions at one place, the later replaces the earlier if this is the same.
    subject: str = ""
    order: int = 0


def lines_of(text: str) -> list[str]:
    """As Python counts them, with their endings."""
    return io.StringIO(text, newline="").readlines()


def _clash(a: Edit, b: Edit) -> bool:
    if a.start == a.end == b.start == b.end:
        return (a.subject or a.text) == (b.subject or b.text)
    return a.start < b.end and b.start < a.end


def settle(edits: Iterable[Edit], path: str) -> list[Edit]:
    """Those for one file, in its order. Where two clash, the later wins."""
    kept: list[Edit] = []
    for edit in edits:
        if edit.path == path and edit not in kept:
            kept = [*(each for each in kept if not _clash(each, edit)), edit]
    return sorted(kept, key=lambda each: (each.start, each.end, each.order))


def edited(text: str, settled: list[Edit]) -> str:
    for edit in reversed(settled):
        text = text[: edit.start] + edit.text + text[edit.end :]
    return text


def offset_before(offset: int, settled: list[Edit]) -> int:
    """Where a place in the edited text was at first."""
    for edit in settled:
        if offset < edit.start + len(edit.text):
            return min(offset, edit.start)
        offset -= len(edit.text) - (edit.end - edit.start)
    return offset


def unified(name: str, before: str, after: str) -> Iterator[str]:
    """As `git apply` and `patch -p1` read it; to them, only a line feed ends a line."""
    sides = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
    name += "\t" * (" " in name)
    for line in difflib.unified_diff(next(sides), next(sides), f"a/{name}", f"b/{name}", n=2):
        yield line if line.endswith("\n") else line + "\n\\ No newline at end of file\n"
