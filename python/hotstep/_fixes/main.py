"""The patcher: the program that src/prove/patcher_client.c runs, under the job's Python, to edit source.

    SCRATCH propose PATCHES     Reads fix requests as JSON, about the code with PATCHES; prints candidates
    SCRATCH clash PATCHES       Prints why the patches cannot be combined, or nothing if they can
    SCRATCH stage PATCHES RUN   Writes the patched files into the overlay in the folder RUN
    SCRATCH diff PATCHES MORE   Prints the diff from the code with PATCHES to the code with MORE
    SCRATCH apply PATCHES       Writes the patches to the user's files

Patches are numbered as they are proposed, and PATCHES and MORE are bit sets of those numbers, in decimal.
Each call is a new process, and the state is kept in the folder SCRATCH. A failure prints one line on standard
error and exits with status 1. `stage`, `diff` and `apply` fail on patches that clash, and then write nothing.
"""

from __future__ import annotations

import json
import os
import pickle
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from .._trial import ROOT_FILE
from . import compute_fixes, loader_fixes
from .candidates import Candidate, FixRequest, SourceLine
from .edits import (
    Clash,
    Edit,
    Patch,
    apply_edits,
    combine,
    edits_for,
    original_offset,
    patch_on_top,
    split_lines,
    unified_diff,
)
from .source_file import BOM, SourceFile, Unpatchable

_FIX_FUNCTIONS = vars(loader_fixes) | vars(compute_fixes)
_NO_PATCH = -1


class Patcher:
    """Each public method is one of the program's commands."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._state_path = scratch / "patches"
        self._originals: dict[str, bytes] = {}  # The content of each file when it was first read.
        self._patches: list[Patch] = []  # Indexed by the patch's number.
        if self._state_path.exists():
            self._originals, self._patches = pickle.loads(self._state_path.read_bytes())
        self._files = {path: SourceFile(path, content) for path, content in self._originals.items()}

    def _select(self, patch_set: str) -> dict[int, Patch]:
        bits = int(patch_set)
        return {number: patch for number, patch in enumerate(self._patches) if bits >> number & 1}

    def _combine(self, patches: dict[int, Patch]) -> list[Edit]:
        """Return the edits of `patches`. If they clash, raise Unpatchable with the titles and the line."""
        try:
            return combine(patches)
        except Clash as clash:
            path = clash.edit.path
            location = f"{os.path.relpath(path)}:{self._files[path].line_at(clash.edit.start)}"
            first, second = patches[clash.first].title, patches[clash.second].title
            if clash.first == clash.second:
                raise Unpatchable(f'the patch "{first}" has two edits that clash at {location}') from None
            raise Unpatchable(f'the patches "{first}" and "{second}" clash at {location}') from None

    def _edits_of(self, patch_set: str) -> list[Edit]:
        return self._combine(self._select(patch_set))

    def _patched_texts(self, edits: list[Edit]) -> dict[str, str]:
        """The text of every file that has been read, with `edits` applied."""
        return {path: apply_edits(file.text, edits_for(path, edits)) for path, file in self._files.items()}

    def _patched_bytes(self, edits: list[Edit]) -> dict[str, bytes]:
        texts = self._patched_texts(edits)
        return {path: text.encode(self._files[path].encoding) for path, text in texts.items()}

    def _load(self, relative_path: str) -> SourceFile:
        """Return the file at a path relative to the job's working folder. Each file is read only once."""
        root = os.fsdecode((self._scratch / ROOT_FILE).read_bytes())
        folder, name = os.path.split(os.path.join(root, relative_path))
        path = os.path.join(os.path.realpath(folder), name)
        if path not in self._files:
            content = Path(path).read_bytes()
            self._files[path] = SourceFile(path, content)
            self._originals[path] = content
        return self._files[path]

    def _original_line(self, location: dict[str, Any], base: list[Edit]) -> SourceLine:
        """Map a location in the code that ran, with the edits `base`, to a line of the unpatched file."""
        file = self._load(location["file"])
        edits = edits_for(file.path, base)
        lines = split_lines(apply_edits(file.text, edits))
        *lines_above, line = lines[: location["line"]] or [""]
        if not line.strip().lstrip(BOM).startswith(location["source"].lstrip(BOM)):
            raise Unpatchable(f"{location['file']} has changed since the job ran")
        indent = len(line) - len(line.lstrip())
        offset = sum(map(len, lines_above)) + indent
        return SourceLine(file, file.line_at(original_offset(offset, edits)))

    def _candidates(
        self, fields: dict[str, Any], job: list[str], base: dict[int, Patch]
    ) -> Iterator[tuple[Candidate, Patch]]:
        """Run the fix function that a request names, and yield those candidates that change the code."""
        base_edits = self._combine(base)
        request = FixRequest(
            lines=[self._original_line(location, base_edits) for location in fields["lines"]],
            loop=[self._original_line(location, base_edits) for location in fields["loop"]],
            current=fields["current"],
            wanted=fields["wanted"],
            threads=fields["threads"],
            by_trainer=fields["by_trainer"],
            job=job,
        )
        for candidate in _FIX_FUNCTIONS[fields["name"]](request):
            patch = patch_on_top(base, candidate.title, candidate.edits)
            patched = self._patched_bytes(self._combine(base | {len(self._patches): patch}))
            for path in {edit.path for edit in candidate.edits}:
                compile(patched[path], path, "exec")  # Raises SyntaxError if the patch broke the file.
            if patched != self._patched_bytes(base_edits):
                yield candidate, patch

    def _number(self, patch: Patch) -> int:
        """The number of a patch. A patch that was proposed before keeps its number, whatever its title."""
        for number, known in enumerate(self._patches):
            if (known.edits, known.revises) == (patch.edits, patch.revises):
                return number
        self._patches.append(patch)
        return len(self._patches) - 1

    def _answers(
        self, fields: dict[str, Any], job: list[str], base: dict[int, Patch]
    ) -> list[tuple[object, ...]]:
        """(patch number, effect, batch ratio, workers, title) for each candidate of one request.

        If there is no candidate, the only answer has the number -1, and the reason as its title.
        """
        reason = "the source has that already"
        answers: list[tuple[object, ...]] = []
        try:
            for candidate, patch in self._candidates(fields, job, base):
                number = self._number(patch)
                answers.append(
                    (number, candidate.effect, candidate.batch_ratio, candidate.workers, candidate.title)
                )
        except (Unpatchable, OSError) as error:
            reason = str(error)
        except (SyntaxError, ValueError, LookupError):
            reason = "the source is of a form that cannot be patched"
        return answers or [(_NO_PATCH, "keeps", 1, 0, reason)]

    def propose(self, patch_set: str) -> None:
        """Print each answer after the id of its request. Every field ends with a NUL."""
        message = json.load(sys.stdin.buffer)
        for fields in message["requests"]:
            for answer in self._answers(fields, message["job"], self._select(patch_set)):
                record = "".join(f"{field}\0" for field in (fields["id"], *answer))
                sys.stdout.buffer.write(record.encode(errors="replace"))
        self._state_path.write_bytes(pickle.dumps((self._originals, self._patches)))

    def clash(self, patch_set: str) -> None:
        try:
            self._edits_of(patch_set)
        except Unpatchable as error:
            sys.stdout.buffer.write(str(error).encode(errors="replace"))

    def stage(self, patch_set: str, run_folder: str) -> None:
        """Unpatched files are staged too, so that no run sees an edit that the user makes meanwhile."""
        for path, content in self._patched_bytes(self._edits_of(patch_set)).items():
            for alias in {path, os.path.realpath(path)}:  # The two differ if the file is a symbolic link.
                staged = Path(f"{run_folder}/files{alias}")
                staged.parent.mkdir(parents=True, exist_ok=True)
                staged.write_bytes(content)
                with suppress(OSError):
                    shutil.copymode(path, staged)

    def diff(self, old_set: str, new_set: str) -> None:
        before = self._patched_texts(self._edits_of(old_set))
        after = self._patched_texts(self._edits_of(new_set))
        for path in sorted(before):
            name = os.path.relpath(os.path.realpath(path))
            lines = list(unified_diff(name, before[path], after[path]))
            # The two header lines are in the file system's encoding, and the hunks in the file's.
            sys.stdout.buffer.write(os.fsencode("".join(lines[:2])))
            sys.stdout.buffer.write("".join(lines[2:]).encode(self._files[path].encoding))

    def apply(self, patch_set: str) -> None:
        """No file is replaced until every new version is on disk, and every original is found unchanged."""
        patched = self._patched_bytes(self._edits_of(patch_set))
        changed = {path: content for path, content in patched.items() if content != self._originals[path]}
        with ExitStack() as cleanup:
            drafts = {}
            for path, content in changed.items():
                compile(content, path, "exec")
                drafts[path] = _write_draft(path, content, cleanup)
            for path in changed:
                if Path(path).read_bytes() != self._originals[path]:
                    sys.exit(f"{os.path.relpath(path)} has changed since it was measured")
            for path, draft in drafts.items():
                os.replace(draft, os.path.realpath(path))


def _write_draft(path: str, content: bytes, cleanup: ExitStack) -> Path:
    """Write `content` to a temporary file that can be renamed over `path`, with the same mode and owner."""
    folder, name = os.path.split(os.path.realpath(path))
    draft = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix=".", dir=folder)), name)
    with open(draft, "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file)
    shutil.copymode(path, draft)
    original = os.stat(path)
    with suppress(PermissionError):
        os.chown(draft, original.st_uid, original.st_gid)
    return draft


def main(scratch: str, command: str, *arguments: str) -> None:
    try:
        getattr(Patcher(Path(scratch)), command)(*arguments)
    except (OSError, SyntaxError, Unpatchable) as error:
        sys.exit(str(error))
