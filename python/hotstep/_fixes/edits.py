"""Text edits, the patches that are made of them, and how patches are combined and applied.

Every edit refers to its file as it was first read, so patches can be combined without adjusting offsets. Two
edits clash if they overlap, or if they give one setting different values; so do two values for one option.
Patches that clash are never combined. Identical changes are no clash, and count once.
"""

from __future__ import annotations

import difflib
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations, islice
from typing import NamedTuple

from .options import Option

# Values of `Edit.key` for the edits of a diff that the user gives.
GIVEN_LINES = "given lines"
NEW_FILE = "new file"
DELETED_FILE = "deleted file"


class Edit(NamedTuple):
    """Replaces the characters from `start` up to `end` with `text`. If `start == end`, it is an insertion."""

    path: str
    start: int
    end: int
    text: str
    # What an insertion sets, such as an argument's name. One offset has room for one value of each key.
    key: str = ""
    order: int = 0  # Of several insertions at one offset, those with a lower order come first in the text.


Change = Edit | Option


class Patch(NamedTuple):
    """The changes of one candidate fix, or of one that the user gives."""

    title: str
    changes: list[Change]
    # A later round's patch is written for the job with the kept patches, and may give a new value to a
    # setting of theirs, such as the number of workers. Its trial measures and prints exactly that change.
    # These are the (patch number, change) pairs that it replaces.
    revises: frozenset[tuple[int, Change]] = frozenset()


class Clash(Exception):
    """The patches with these numbers, which may be equal, cannot both be applied at `change`."""

    def __init__(self, first: int, second: int, change: Change) -> None:
        super().__init__(first, second, change)
        self.first = first
        self.second = second
        self.change = change


def split_lines(text: str) -> list[str]:
    """Split at the line ends that Python's parser knows (LF, CRLF and CR), and keep the ends."""
    return io.StringIO(text, newline="").readlines()


def _have_same_target(a: Change, b: Change) -> bool:
    """Whether two changes set one option, replace the same text, or insert for one key at one offset."""
    if isinstance(a, Option) or isinstance(b, Option):
        return isinstance(a, Option) and isinstance(b, Option) and a.is_same_setting(b)
    if (a.path, a.start, a.end) != (b.path, b.start, b.end):
        return False
    return a.start < a.end or (a.key or a.text) == (b.key or b.text)


def _value(change: Change) -> object:
    return change.value if isinstance(change, Option) else (change.text, change.key == DELETED_FILE)


def _clash(a: Change, b: Change) -> bool:
    if _have_same_target(a, b):
        return _value(a) != _value(b)
    if isinstance(a, Option) or isinstance(b, Option) or a.path != b.path:
        return False
    return DELETED_FILE in (a.key, b.key) or (a.start < b.end and b.start < a.end)


def _unrevised(patches: Mapping[int, Patch]) -> list[tuple[int, Change]]:
    """(patch number, change) for each change of `patches` that none of them revises."""
    revised = {pair for patch in patches.values() for pair in patch.revises}
    pairs = ((number, change) for number, patch in patches.items() for change in patch.changes)
    return [pair for pair in pairs if pair not in revised]


def patch_on_top(base: Mapping[int, Patch], title: str, changes: list[Change]) -> Patch:
    """Make a patch from changes that were written for the job with the patches `base`."""
    revises = frozenset(
        (number, old)
        for number, old in _unrevised(base)
        if any(_have_same_target(old, new) and _value(old) != _value(new) for new in changes)
    )
    return Patch(title, changes, revises)


def combine(patches: Mapping[int, Patch]) -> list[Change]:
    """Return the distinct changes of `patches`, which are keyed by number, or raise Clash."""
    by_file: dict[str, list[tuple[int, Change]]] = {}  # Options are under "".
    for number, change in _unrevised(patches):
        by_file.setdefault(change.path if isinstance(change, Edit) else "", []).append((number, change))
    distinct: list[Change] = []
    for numbered in by_file.values():
        for (first, a), (second, b) in combinations(numbered, 2):
            if _clash(a, b):
                raise Clash(first, second, b)
        for index, (_, change) in enumerate(numbered):
            if not any(_have_same_target(change, other) for _, other in numbered[:index]):
                distinct.append(change)
    return distinct


def options_in(changes: Iterable[Change]) -> list[Option]:
    return [change for change in changes if isinstance(change, Option)]


def edits_in(changes: Iterable[Change]) -> list[Edit]:
    return [change for change in changes if isinstance(change, Edit)]


def edits_for(path: str, combined: Iterable[Change]) -> list[Edit]:
    """Select the edits for one file from a result of `combine()`, and sort them by position."""
    selected = (edit for edit in edits_in(combined) if edit.path == path)
    return sorted(selected, key=lambda edit: (edit.start, edit.end, edit.order))


def apply_edits(text: str, edits: list[Edit]) -> str:
    """Return `text` with a result of `edits_for()` applied."""
    for edit in reversed(edits):
        text = text[: edit.start] + edit.text + text[edit.end :]
    return text


def original_offset(offset: int, edits: list[Edit]) -> int | None:
    """Map an offset in the edited text back to the original.

    A fix's new text maps to the start of its edit. The text of a given diff has no original, and gives None.
    """
    for edit in edits:
        if offset < edit.start:
            break
        if offset < edit.start + len(edit.text):
            return None if edit.key in (GIVEN_LINES, NEW_FILE) else edit.start
        offset -= len(edit.text) - (edit.end - edit.start)
    return offset


def split_at_line_feeds(text: str) -> list[str]:
    """Split as `diff` and `patch` do, to which only a line feed ends a line, and keep the ends."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def diff_header(name: str, existed: bool, exists: bool) -> str:
    """The two lines that name a file for `git apply` and `patch -p1`."""
    if " " in name:
        name += "\t"  # Without a tab, `patch` ends the name at the first space.
    old = f"a/{name}" if existed else "/dev/null"
    new = f"b/{name}" if exists else "/dev/null"
    return f"--- {old}\n+++ {new}\n"


def diff_hunks(before: str, after: str) -> Iterator[str]:
    """Yield the lines of a unified diff that follow its header."""
    lines = difflib.unified_diff(split_at_line_feeds(before), split_at_line_feeds(after), n=2)
    for line in islice(lines, 2, None):
        yield line if line.endswith("\n") else line + "\n\\ No newline at end of file\n"
