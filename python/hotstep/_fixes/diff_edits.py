"""Turns a parsed diff into edits: finds the files that it names and the place of each hunk."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from itertools import accumulate
from pathlib import Path

from .diff_parser import FileDiff, Hunk
from .edits import DELETED_FILE, GIVEN_LINES, NEW_FILE, Edit, split_at_line_feeds
from .file_store import FileStore
from .source_file import BOM, SourceFile, Unpatchable


def _bare(line: str) -> str:
    return line.lstrip(BOM).rstrip("\r\n")


def _trimmed(line: str) -> str:
    return line.lstrip(BOM).rstrip()


def _find(lines: list[str], wanted: list[str], near: int, first: int) -> int | None:
    """Where `lines` has `wanted`, from `first` on and nearest to `near`; at need without trailing space."""
    normalizers: tuple[Callable[[str], str], ...] = (_bare, _trimmed)
    for normalize in normalizers:
        have, want = list(map(normalize, lines)), list(map(normalize, wanted))
        starts = [i for i in range(first, len(have) - len(want) + 1) if have[i : i + len(want)] == want]
        if starts:
            return min(starts, key=lambda start: abs(start - near))
    return None


def _in_encoding(text: str, file: SourceFile) -> str:
    """A line of a diff that was not UTF-8 holds bytes in the encoding of its file."""
    try:
        text.encode(file.encoding)
    except UnicodeError:
        return text.encode(errors="surrogateescape").decode(file.encoding)
    return text


def _patch_lines(hunk: Hunk, old: list[str], newline: str) -> Iterator[str]:
    """Yield what becomes of the lines `old`, which the hunk matches. Context keeps the file's own text."""
    remaining = iter(old)
    for mark, text in hunk.lines:
        if mark == "+":
            yield text.lstrip(BOM).replace("\n", newline)
        elif mark == " ":
            yield next(remaining)
        else:
            next(remaining)


def _apply_hunks(text: str, hunks: list[Hunk], file: SourceFile, name: str) -> str:
    has_bom = text.startswith(BOM)
    lines = split_at_line_feeds(text.removeprefix(BOM))
    shift = 0  # How far the last hunk's end is from where its header put it.
    done = 0
    for number, written in enumerate(hunks, 1):
        hunk = Hunk(written.start, [(mark, _in_encoding(line, file)) for mark, line in written.lines])
        old, new = hunk.side("-"), hunk.side("+")
        near = done if hunk.start is None else hunk.start + shift
        start = _find(lines, old, near, done)
        if start is None:  # The hunks may be out of order.
            start = _find(lines, old, near, 0)
        # The old lines of a hunk that only adds at one end are still there once it is applied.
        applied = _find(lines, new, near, 0) if new and old != new else None
        surrounds = (
            start is not None and applied is not None and applied <= start <= applied + len(new) - len(old)
        )
        if applied is not None and (start is None or (surrounds and len(new) > len(old) > 0)):
            raise Unpatchable(f"hunk {number} of {name} is already applied")
        if start is None:
            raise Unpatchable(f"hunk {number} of {name} does not apply")
        lines[start : start + len(old)] = _patch_lines(hunk, lines[start : start + len(old)], file.newline)
        done = start + len(new)
        if hunk.start is not None:
            shift = done - hunk.start - len(old)
    # A line that was the last, and had no end, needs one if lines now follow it.
    lines[:-1] = [line if line.endswith("\n") else line + file.newline for line in lines[:-1]]
    return BOM * has_bom + "".join(lines)


def _line_edits(file: SourceFile, text: str | None) -> Iterator[Edit]:
    """Yield the edits, each of whole lines, that give `file` the new `text`, or delete it for None."""
    if text is None:
        if file.content is not None:
            yield Edit(file.path, 0, len(file.text), "", DELETED_FILE)
    elif file.content is None:
        yield Edit(file.path, 0, 0, text, NEW_FILE)
    else:
        old, new = (split_at_line_feeds(each.removeprefix(BOM)) for each in (file.text, text))
        offsets = list(accumulate(map(len, old), initial=int(file.text.startswith(BOM))))
        for tag, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
            if tag != "equal":
                yield Edit(
                    file.path, offsets[start], offsets[end], "".join(new[new_start:new_end]), GIVEN_LINES
                )


class _Worktree:
    """The working folder and its repository, with the parts of a diff applied in memory, in order."""

    def __init__(self, files: FileStore) -> None:
        self._files = files
        self.texts: dict[SourceFile, str | None] = {}  # None for a file that has been deleted.
        folder = Path.cwd()
        self._top = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)
        self._roots = [folder, self._top]

    def _text(self, file: SourceFile) -> str | None:
        return self.texts.get(file, None if file.content is None else file.text)

    def _is_inside(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self._top)

    def _paths(self, name: str, strips: range) -> Iterator[tuple[Path, Path]]:
        """Yield (root, path) for each reading of `name`, with each of `strips` leading folders taken off."""
        parts = Path(name).parts
        for strip in strips:
            is_prefix = not os.path.isabs(name) and ".." not in parts[:strip]
            if not strip or (is_prefix and strip < len(parts)):
                yield from ((root, root.joinpath(*parts[strip:])) for root in self._roots)

    def _existing(self, names: list[str]) -> tuple[Path, SourceFile]:
        """The first file that `names` may mean, after the root that its name is relative to."""
        paths = [pair for name in names for pair in self._paths(name, range(2))]
        for root, path in paths:
            if self._is_inside(path) and not path.is_dir():
                file = self._files.read(str(path))
                if self._text(file) is not None:
                    return root, file
        if not all(self._is_inside(path) for _, path in paths):
            raise Unpatchable(f"{names[0]} is outside the working folder and its repository")
        raise Unpatchable(f"hunk 1 of {names[0]} does not apply: there is no such file")

    def _create(self, name: str, has_prefix: bool, text: str) -> None:
        paths = [path for _, path in self._paths(name, range(has_prefix, has_prefix + 1))]
        path = next((each for each in paths if each.parent.is_dir()), paths[0])
        if not self._is_inside(path):
            raise Unpatchable(f"{name} is outside the working folder and its repository")
        file = self._files.read(str(path))
        if (present := self._text(file)) is not None:
            problem = "is already applied" if present == text else "makes a file that exists"
            raise Unpatchable(f"hunk 1 of {os.path.relpath(path)} {problem}")
        try:
            text.encode()
        except UnicodeError:
            raise Unpatchable(f"the new file {os.path.relpath(path)} is not UTF-8") from None
        self.texts[file] = text

    def _patched(self, diff: FileDiff, names: list[str]) -> tuple[SourceFile, str]:
        """The file that `names` mean, and its text with the hunks applied."""
        root, file = self._existing(names)
        self._roots.sort(key=lambda each: each != root)  # The diff's other names have the same root.
        name = os.path.relpath(file.path)
        if "\0" in file.text:
            raise Unpatchable(f"{name} is binary")
        try:
            text = _apply_hunks(self._text(file) or "", diff.hunks, file, name)
            text.encode(file.encoding)
        except UnicodeError:
            raise Unpatchable(f"its text does not fit the encoding of {name}") from None
        return file, text

    def apply(self, diff: FileDiff, prefixes: set[str]) -> None:
        """`prefixes` are the first folders that are no part of a new file's name."""
        if diff.old is None:
            if diff.new is None:
                raise Unpatchable("a part of it names no file")
            folder, _, rest = diff.new.partition("/")
            has_prefix = bool(rest) and folder in prefixes
            self._create(
                diff.new, has_prefix, "".join(line for hunk in diff.hunks for line in hunk.side("+"))
            )
            return
        file, text = self._patched(diff, [diff.old] if diff.action or diff.new is None else _likeliest(diff))
        if diff.new is None:
            if text.removeprefix(BOM) and diff.hunks:
                raise Unpatchable(f"hunk 1 of {os.path.relpath(file.path)} does not apply")
            self.texts[file] = None
        elif diff.action:
            self._create(diff.new, False, text)
            if diff.action == "rename":
                self.texts[file] = None
        else:
            self.texts[file] = text


def _likeliest(diff: FileDiff) -> list[str]:
    """Of `train.py.orig` and `train.py`, or `train.py` and `train_fast.py`, the shorter is the job's file."""
    names = [name for name in (diff.old, diff.new) if name]
    return sorted(names, key=lambda name: len(os.path.basename(name)))


def edits_of(diffs: list[FileDiff], files: FileStore) -> list[Edit]:
    """Raise Unpatchable, with the file and the hunk, unless all of `diffs` apply."""
    worktree = _Worktree(files)
    # In a diff of two folders, such as old/ and new/, a new file's name has the prefix that the others have.
    prefixes = {
        diff.new.partition("/")[0] for diff in diffs if diff.old and diff.new and _differ_in_prefix(diff)
    }
    for diff in diffs:
        worktree.apply(diff, prefixes | {"b"})
    return [edit for file, text in worktree.texts.items() for edit in _line_edits(file, text)]


def _differ_in_prefix(diff: FileDiff) -> bool:
    old, new = ((name or "").partition("/") for name in (diff.old, diff.new))
    return not diff.action and old[0] != new[0] and old[2] == new[2] != ""
