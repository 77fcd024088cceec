"""Text edits, the patches that are made of them, and how patches are combined and applied.

Every edit refers to its file as it was first read, so patches can be combined without adjusting offsets. Two
edits clash if they overlap, or if they give one setting different values. Patches that clash are never
combined. Identical edits are no clash, and count once.
"""

from __future__ import annotations

import difflib
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from typing import NamedTuple


class Edit(NamedTuple):
    """Replaces the characters from `start` up to `end` with `text`. If `start == end`, it is an insertion."""

    path: str
    start: int
    end: int
    text: str
    # What an insertion sets, such as an argument's name. One offset has room for one value of each key.
    key: str = ""
    order: int = 0  # Of several insertions at one offset, those with a lower order come first in the text.


class Patch(NamedTuple):
    """The edits of one candidate fix."""

    title: str
    edits: list[Edit]
    # A later round's patch is written for the code with the kept patches, and may give a new value to a
    # setting of theirs, such as the number of workers. Its trial measures and prints exactly that change.
    # These are the (patch number, edit) pairs that it replaces.
    revises: frozenset[tuple[int, Edit]]


class Clash(Exception):
    """The patches with these numbers, which may be equal, cannot both be applied at `edit`."""

    def __init__(self, first: int, second: int, edit: Edit) -> None:
        super().__init__(first, second, edit)
        self.first = first
        self.second = second
        self.edit = edit


def split_lines(text: str) -> list[str]:
    """Split at the line ends that Python's parser knows (LF, CRLF and CR), and keep the ends."""
    return io.StringIO(text, newline="").readlines()


def _have_same_target(a: Edit, b: Edit) -> bool:
    """Whether two edits replace the same text, or insert a value for the same key at the same offset."""
    if (a.path, a.start, a.end) != (b.path, b.start, b.end):
        return False
    return a.start < a.end or (a.key or a.text) == (b.key or b.text)


def _clash(a: Edit, b: Edit) -> bool:
    if _have_same_target(a, b):
        return a.text != b.text
    return a.path == b.path and a.start < b.end and b.start < a.end


def _unrevised_edits(patches: Mapping[int, Patch]) -> list[tuple[int, Edit]]:
    """(patch number, edit) for each edit of `patches` that none of them revises."""
    revised = {pair for patch in patches.values() for pair in patch.revises}
    pairs = ((number, edit) for number, patch in patches.items() for edit in patch.edits)
    return [pair for pair in pairs if pair not in revised]


def patch_on_top(base: Mapping[int, Patch], title: str, edits: list[Edit]) -> Patch:
    """Make a patch from edits that were written for the code with the patches `base`."""
    revises = frozenset(
        (number, old)
        for number, old in _unrevised_edits(base)
        if any(_have_same_target(old, new) and old.text != new.text for new in edits)
    )
    return Patch(title, edits, revises)


def combine(patches: Mapping[int, Patch]) -> list[Edit]:
    """Return the distinct edits of `patches`, which are keyed by number, or raise Clash."""
    numbered = _unrevised_edits(patches)
    for (first, a), (second, b) in combinations(numbered, 2):
        if _clash(a, b):
            raise Clash(first, second, b)
    distinct: list[Edit] = []
    for _, edit in numbered:
        if not any(_have_same_target(edit, other) for other in distinct):
            distinct.append(edit)
    return distinct


def edits_for(path: str, combined: Iterable[Edit]) -> list[Edit]:
    """Select the edits for one file from a result of `combine()`, and sort them by position."""
    selected = (edit for edit in combined if edit.path == path)
    return sorted(selected, key=lambda edit: (edit.start, edit.end, edit.order))


def apply_edits(text: str, edits: list[Edit]) -> str:
    """Return `text` with a result of `edits_for()` applied."""
    for edit in reversed(edits):
        text = text[: edit.start] + edit.text + text[edit.end :]
    return text


def original_offset(offset: int, edits: list[Edit]) -> int:
    """Map an offset in the edited text back to the original. New text maps to the start of its edit."""
    for edit in edits:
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
