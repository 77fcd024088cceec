"""Text edits, and how they are merged and applied.

Every edit refers to its file as it was first read, so patches can be combined without adjusting offsets.
"""

from __future__ import annotations

import difflib
import io
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple


class Edit(NamedTuple):
    """Replaces the characters from `start` up to `end` with `text`. If `start == end`, it is an insertion."""

    path: str
    start: int
    end: int
    text: str
    # What an insertion sets, such as an argument's name. Insertions at one offset clash if this is equal.
    key: str = ""
    order: int = 0  # Of several insertions at one offset, those with a lower order come first in the text.


def split_lines(text: str) -> list[str]:
    """Split at the line ends that Python's parser knows (LF, CRLF and CR), and keep the ends."""
    return io.StringIO(text, newline="").readlines()


def _clash(a: Edit, b: Edit) -> bool:
    if a.start == a.end == b.start == b.end:
        return (a.key or a.text) == (b.key or b.text)
    return a.start < b.end and b.start < a.end


def merge(edits: Iterable[Edit], path: str) -> list[Edit]:
    """The distinct edits for the file `path`, sorted by position. Of two that clash, the later wins."""
    kept: list[Edit] = []
    for edit in edits:
        if edit.path == path and edit not in kept:
            kept = [*(each for each in kept if not _clash(each, edit)), edit]
    return sorted(kept, key=lambda each: (each.start, each.end, each.order))


def apply_edits(text: str, merged: list[Edit]) -> str:
    """Return `text` with a result of `merge()` applied."""
    for edit in reversed(merged):
        text = text[: edit.start] + edit.text + text[edit.end :]
    return text


def original_offset(offset: int, merged: list[Edit]) -> int:
    """Map an offset in the edited text back to the original. New text maps to the start of its edit."""
    for edit in merged:
        if offset < edit.start + len(edit.text):
            return min(offset, edit.start)
        offset -= len(edit.text) - (edit.end - edit.start)
    return offset


def _split_at_line_feeds(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def unified_diff(name: str, before: str, after: str) -> Iterator[str]:
    """Yield the lines of a diff for `git apply` and `patch -p1`, to which only a line feed ends a line."""
    if " " in name:
        name += "\t"  # Without a tab, `patch` ends the name at the first space.
    old, new = _split_at_line_feeds(before), _split_at_line_feeds(after)
    for line in difflib.unified_diff(old, new, f"a/{name}", f"b/{name}", n=2):
        yield line if line.endswith("\n") else line + "\n\\ No newline at end of file\n"
