"""Reads unified diffs as people save them: from git or `diff -u`, through mail, editors, shells and chats.

Text around the diff is skipped. The counts in a hunk's header are often wrong after editing, so the hunk's
own lines decide where it ends, and the counts only settle what those leave open.
"""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass, field
from itertools import takewhile

from .source_file import Unpatchable

_HUNK_HEADER = re.compile(r"@@+(?: *-(\d+)(?:,(\d+))? +\+\d+(?:,(\d+))?)?")
_EPOCH = re.compile(r"\t(1970-01-01|1969-12-31) ")  # The date that `diff -N` gives a file that is missing.
_MARKS = ("", " ", "-", "+", "\\")  # The first character of a hunk's line. Editors strip a blank line's.
_QUOTED = r'"(?:[^"\\]|\\.)*"'


@dataclass
class Hunk:
    start: int | None  # The index of its first line in the old file, as far as the header can be trusted.
    lines: list[
        tuple[str, str]
    ]  # (" ", "-" or "+", text). A text ends in a line feed unless its line has none.

    def side(self, mark: str) -> list[str]:
        """The lines before the change, for "-", or after it, for "+"."""
        return [text for each, text in self.lines if each in (" ", mark)]


@dataclass
class FileDiff:
    old: str | None  # The name as written, with any prefix. None if the file is new.
    new: str | None  # None if the file is deleted.
    hunks: list[Hunk] = field(default_factory=list)
    action: str = ""  # git's "rename" or "copy", whose names have no prefix.


def decode(content: bytes) -> str:
    """PowerShell redirects to UTF-16. Other bytes that are not UTF-8 survive as surrogates."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "replace")
    return content.decode("utf-8-sig", "surrogateescape")


def _unquote(name: str) -> str:
    """Undo the C quoting that git gives an unusual name."""
    if not re.fullmatch(_QUOTED, name):
        return name
    escaped = name[1:-1].encode(errors="surrogateescape")
    return escaped.decode("unicode_escape").encode("latin-1").decode(errors="surrogateescape")


def _header_name(line: str) -> str | None:
    name = re.split(r"\t| +\d{4}-\d\d-\d\d \d\d:", line[len("--- ") :])[0].strip()
    return None if name == "/dev/null" else _unquote(name)


def _git_names(line: str) -> tuple[str, str]:
    """The names in `diff --git a/x b/x`. They may hold spaces, but only a rename has two that differ."""
    names = line.removeprefix("diff --git ")
    middle = len(names) // 2
    return _unquote(names[:middle]), _unquote(names[middle + 1 :])


def _is_file_header(lines: list[str], index: int) -> bool:
    return [line[:4] for line in lines[index : index + 2]] == ["--- ", "+++ "] and any(
        line.startswith("@@") for line in lines[index + 2 : index + 3]
    )


def _counted_length(body: list[str], old_count: int, new_count: int) -> int | None:
    """The number of lines of `body` that make up these counts, or None if no number does."""
    for index, line in enumerate(body):
        old_count -= line[:1] in ("", " ", "-")
        new_count -= line[:1] in ("", " ", "+")
        if old_count == new_count == 0:
            return index + 2 if body[index + 1 : index + 2] and body[index + 1][:1] == "\\" else index + 1
    return None


def _ends_hunk(lines: list[str], index: int) -> bool:
    """Whether the line is a header, a Markdown fence, or the signature that `git format-patch` adds."""
    is_signature = re.match(r"-- ?\n\d", "\n".join(lines[index : index + 2]))
    return (
        lines[index].startswith(("@@", "diff ", "Binary files ", "```"))
        or bool(is_signature)
        or _is_file_header(lines, index)
    )


def _hunk_body(lines: list[str], counts: tuple[int, int] | None) -> list[str]:
    """The hunk's own lines, among all those up to the next header. Prose may follow them."""
    marked = list(takewhile(lambda line: line[:1] in _MARKS, lines))
    length = _counted_length(marked, *counts) if counts else None
    changed = [index for index, line in enumerate(lines) if line[:1] in ("-", "+")]
    if length is None and changed and changed[-1] > len(marked):
        # More changes follow a line without a mark. As context, it matches the file or the hunk is refused.
        return [line if line[:1] in _MARKS else f" {line}" for line in lines[: changed[-1] + 1]]
    while marked and not marked[-1] and len(marked) != length:
        marked.pop()
    return marked


def _read_hunk(lines: list[str], index: int) -> tuple[Hunk, int]:
    """Read the hunk whose header is at `index`. Also return the index of the next header."""
    header = _HUNK_HEADER.match(lines[index])
    assert header
    end = next((each for each in range(index + 1, len(lines)) if _ends_hunk(lines, each)), len(lines))
    counts = (int(header[2] or 1), int(header[3] or 1)) if header[1] else None
    body = _hunk_body(lines[index + 1 : end], counts)

    hunk = Hunk(None, [])
    for line in body:
        if not line.startswith("\\"):
            hunk.lines.append((line[:1] or " ", line[1:] + "\n"))
        elif hunk.lines:
            mark, text = hunk.lines.pop()
            hunk.lines.append((mark, text.removesuffix("\n")))
    if header[1]:  # A hunk without old lines gives the line that it follows.
        hunk.start = max(0, int(header[1]) - 1) if hunk.side("-") else int(header[1])
    return hunk, end


def _read_git_header(line: str, diff: FileDiff) -> None:
    if line.startswith("new file mode"):
        diff.old = None
    elif line.startswith("deleted file mode"):
        diff.new = None
    elif match := re.match(r"(rename|copy) (from|to) (.+)", line):
        diff.action = match[1]
        setattr(diff, "old" if match[2] == "from" else "new", _unquote(match[3]))


def _split(text: str) -> list[str]:
    """The lines, without their ends, without colours, and without the indentation of a quoted diff."""
    text = re.sub(r"\x1b\[[\d;]*m", "", text)
    lines = [line.rstrip("\r") for line in text.removesuffix("\n").split("\n")]
    first_hunk = re.search(r"^( *)@@", text, re.MULTILINE)
    return [line.removeprefix(first_hunk[1]) for line in lines] if first_hunk else lines


def parse(text: str) -> list[FileDiff]:
    """Return each file's part of the diff, in order. A file may come more than once."""
    lines = _split(text)
    diffs: list[FileDiff] = []
    is_in_git_header = False
    index = 0
    while index < len(lines):
        line = lines[index]
        if line.startswith("@@") and diffs:
            hunk, index = _read_hunk(lines, index)
            diffs[-1].hunks.append(hunk)
            continue
        if line.startswith("diff --git "):
            diffs.append(FileDiff(*_git_names(line)))
            is_in_git_header = True
        elif _is_file_header(lines, index):
            if not is_in_git_header:
                diffs.append(FileDiff(None, None))
            if not diffs[-1].action:
                names = lines[index : index + 2]
                diffs[-1].old, diffs[-1].new = (None if _EPOCH.search(n) else _header_name(n) for n in names)
            is_in_git_header = False
        elif match := re.match(r"GIT binary patch|Binary files (.+) and (.+) differ", line):
            name = (diffs[-1].new or diffs[-1].old) if is_in_git_header else match[2]
            raise Unpatchable(f"its change to {name or 'a file'} is binary")
        elif is_in_git_header:
            _read_git_header(line, diffs[-1])
        index += 1
    return diffs
