"""Makes patches of the changes that the user gives with `--patch`, `--try` and `--env`."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable
from pathlib import Path

from . import diff_parser
from .diff_edits import edits_of
from .edits import Patch
from .file_store import FileStore
from .options import Option, Words, is_flag, option_name
from .source_file import Unpatchable


def _read_diff(path: str, files: FileStore) -> Patch:
    try:
        text = diff_parser.decode(Path(path).read_bytes())
        diffs = diff_parser.parse(text)
        if "\0" in text:
            raise Unpatchable("it is binary, and not a unified diff")
        if text.strip() and not diffs:
            raise Unpatchable("it is not a unified diff; make one with `git diff` or `diff -u`")
        return Patch(path, [*edits_of(diffs, files)])
    except OSError as error:
        subject = path if error.filename == path else f"{path}: {error.filename}"
        raise Unpatchable(f"{subject}: {error.strerror}") from None
    except (Unpatchable, ValueError) as error:
        raise Unpatchable(f"{path}: {error}") from None


def _group(words: list[str]) -> list[Option]:
    """One option for each flag or override, with its values, so that each can clash by itself.

    The words keep their order. If a flag is repeated, as in `--tag a --tag b`, they stay one option.
    """
    groups: list[list[str]] = []
    for word in words:
        needs_value = (
            bool(groups) and len(groups[-1]) == 1 and "=" not in groups[-1][0] and is_flag(groups[-1][0])
        )
        if not groups or is_flag(word) or (option_name(word) and not needs_value):
            groups.append([])
        groups[-1].append(word)
    names = [option_name(group[0]) or group[0] for group in groups]
    if len(set(names)) < len(names):
        return [Option("append", tuple(names), tuple(words))]
    return [Option("append", (name,), tuple(group)) for name, group in zip(names, groups, strict=True)]


def _read_arguments(text: str, _files: FileStore) -> Patch:
    try:
        options = _group(shlex.split(text.replace("\\\n", "")))
    except ValueError as error:
        raise Unpatchable(f"--try {text}: {str(error).lower()}") from None
    return Patch(Words.of(options).title or "pass nothing more", [*options])


def _read_variable(text: str, _files: FileStore) -> Patch:
    match = re.match(r"([^=\s]+)=", text)
    if not match:
        raise Unpatchable(f"--env takes NAME=VALUE, not '{text}'")
    option = Option("environment", (match[1],), (text,))
    return Patch(Words.of([option]).title, [option])


READERS: dict[str, Callable[[str, FileStore], Patch]] = {
    "patch": _read_diff,
    "arguments": _read_arguments,
    "environment": _read_variable,
}
