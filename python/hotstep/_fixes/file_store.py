"""The user's files as the patcher first read them. Stages, diffs or writes them with changes."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from .edits import DELETED_FILE, NEW_FILE, Change, apply_edits, diff_header, diff_hunks, edits_for, edits_in
from .source_file import SourceFile, Unpatchable


def _read(path: str) -> bytes | None:
    try:
        return Path(path).read_bytes()
    except FileNotFoundError:
        return None


class FileStore:
    def __init__(self, originals: dict[str, bytes | None]) -> None:
        self.originals = originals  # The content of each tracked file when it was first read; None if absent.
        self._files = {path: SourceFile(path, content) for path, content in originals.items()}

    def read(self, path: str) -> SourceFile:
        """Return the file at `path`, which need not exist. Each file is read only once."""
        folder, name = os.path.split(path)
        path = os.path.join(os.path.realpath(folder), name)
        if path not in self._files:
            self._files[path] = SourceFile(path, _read(path))
        return self._files[path]

    def track(self, path: str) -> SourceFile:
        """Like `read`, and keep the content for later calls. Only tracked files are written."""
        file = self.read(path)
        self.originals[file.path] = file.content
        return file

    def _patched_text(self, path: str, changes: list[Change]) -> str | None:
        edits = edits_for(path, changes)
        keys = {edit.key for edit in edits}
        if DELETED_FILE in keys or (self.originals[path] is None and NEW_FILE not in keys):
            return None
        return apply_edits(self._files[path].text, edits)

    def patched(self, changes: list[Change]) -> dict[str, bytes | None]:
        """The content of every tracked file, with `changes` applied."""
        texts = {path: self._patched_text(path, changes) for path in self.originals}
        return {
            path: None if text is None else text.encode(self._files[path].encoding)
            for path, text in texts.items()
        }

    def stage(self, changes: list[Change], folder: str) -> None:
        """Unpatched files are staged too, so that no run sees an edit that the user makes meanwhile."""
        os.makedirs(folder, exist_ok=True)
        for path, content in self.patched(changes).items():
            if content is not None:
                for alias in {path, os.path.realpath(path)}:  # The two differ for a symbolic link.
                    staged = _write(f"{folder}/files{alias}", content)
                    with suppress(OSError):
                        shutil.copymode(path, staged)
            elif self.originals[path] is not None:
                _write(f"{folder}/gone{path}", b"")

    def diff(self, old: list[Change], new: list[Change]) -> Iterator[bytes]:
        """Yield the parts of a unified diff. Names are in the file system's encoding, hunks in the file's."""
        for path in sorted(self.originals):
            before, after = self._patched_text(path, old), self._patched_text(path, new)
            if before == after:
                continue
            name = os.path.relpath(os.path.realpath(path))
            if before is None or after is None:  # Only this header can make or delete an empty file.
                state, blobs = (
                    ("new", "0000000..e69de29") if before is None else ("deleted", "e69de29..0000000")
                )
                yield os.fsencode(f"diff --git a/{name} b/{name}\n{state} file mode 100644\n")
                if not before and not after:
                    yield f"index {blobs}\n".encode()
                    continue
            elif self._has_new_or_deleted_file(
                old, new
            ):  # After one such header, git needs one for each file.
                yield os.fsencode(f"diff --git a/{name} b/{name}\n")
            yield os.fsencode(diff_header(name, before is not None, after is not None))
            yield "".join(diff_hunks(before or "", after or "")).encode(self._files[path].encoding)

    def _has_new_or_deleted_file(self, old: list[Change], new: list[Change]) -> bool:
        return any(edit.key in (NEW_FILE, DELETED_FILE) for edit in edits_in(old + new))

    def write(self, changes: list[Change]) -> None:
        """No file is replaced until every new version is on disk, and every original is found unchanged."""
        changed = {path: new for path, new in self.patched(changes).items() if new != self.originals[path]}
        with ExitStack() as cleanup:
            drafts = {path: _draft(path, new, cleanup) for path, new in changed.items() if new is not None}
            for path in changed:
                if _read(path) != self.originals[path]:
                    raise Unpatchable(f"{os.path.relpath(path)} has changed since it was measured")
            for path, draft in drafts.items():
                os.makedirs(os.path.dirname(path), exist_ok=True)
                os.replace(draft, os.path.realpath(path))
            for path in changed.keys() - drafts.keys():
                os.unlink(path)


def _write(path: str, content: bytes) -> str:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    Path(path).write_bytes(content)
    return path


def _draft(path: str, content: bytes, cleanup: ExitStack) -> Path:
    """Write `content` to a temporary file that can be renamed over `path`, with the same mode and owner."""
    import tempfile  # It is slow to import, and only --apply needs it.

    if path.endswith(".py"):
        compile(content, path, "exec")
    target = Path(os.path.realpath(path))
    folder = next(filter(Path.is_dir, target.parents))
    draft = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix=".", dir=folder)), target.name)
    with open(draft, "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file)
    with suppress(FileNotFoundError, PermissionError):
        shutil.copymode(path, draft)
        original = os.stat(path)
        os.chown(draft, original.st_uid, original.st_gid)
    return draft
