"""The program that prove/patcher_client.c runs, under the job's Python, to read or write source.

    SCRATCH propose PATCHES     Reads remedies as JSON, for the code with those patches; lists their choices
    SCRATCH stage PATCHES RUN   Lays the patched files into a run's overlay
    SCRATCH diff PATCHES MORE   Prints the change from the code with PATCHES to the code with MORE
    SCRATCH apply PATCHES       Writes them to the user's files

PATCHES is a number with a bit for each patch. A failure is one line on standard error, and status 1.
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

from .._trial import ROOT_NOTE
from . import compute_fixes, edits, loader_fixes
from .candidates import Choice, Line, Remedy
from .source_file import Script, Unpatchable

_WRITERS = vars(loader_fixes) | vars(compute_fixes)


class Patcher:
    def __init__(self, scratch: Path) -> None:
        self._scratch, self._state = scratch, scratch / "patches"
        # Each file as it was first read, and each patch so far.
        self._contents: dict[str, bytes] = {}
        self._patches: list[list[edits.Edit]] = []
        if self._state.exists():
            self._contents, self._patches = pickle.loads(self._state.read_bytes())
        self._scripts = {path: Script(path, content) for path, content in self._contents.items()}

    def _edits(self, bits: str) -> list[edits.Edit]:
        return [
            edit for number, patch in enumerate(self._patches) if int(bits) >> number & 1 for edit in patch
        ]

    def _texts(self, wanted: list[edits.Edit]) -> dict[str, str]:
        return {
            path: edits.edited(each.text, edits.settle(wanted, path)) for path, each in self._scripts.items()
        }

    def _files(self, wanted: list[edits.Edit]) -> dict[str, bytes]:
        return {path: text.encode(self._scripts[path].encoding) for path, text in self._texts(wanted).items()}

    def _line(self, place: dict[str, Any], made: list[edits.Edit]) -> Line:
        """From a line of the code that ran to the one that it was at first."""
        folder, name = os.path.split(
            os.path.join(os.fsdecode((self._scratch / ROOT_NOTE).read_bytes()), place["file"])
        )
        path = os.path.join(os.path.realpath(folder), name)
        if path not in self._scripts:
            content = Path(path).read_bytes()
            self._scripts[path], self._contents[path] = Script(path, content), content
        script, settled = self._scripts[path], edits.settle(made, path)
        *above, line = edits.lines_of(edits.edited(script.text, settled))[: place["line"]] or [""]
        if not line.strip().lstrip("\ufeff").startswith(place["source"].lstrip("\ufeff")):
            raise Unpatchable(f"{place['file']} has changed since the job ran")
        offset = sum(map(len, above)) + len(line) - len(line.lstrip())
        return Line(script, script.line_at(edits.offset_before(offset, settled)))

    def _choices(self, asked: dict[str, Any], job: list[str], made: list[edits.Edit]) -> Iterator[Choice]:
        lines, loop = ([self._line(place, made) for place in asked[key]] for key in ("lines", "loop"))
        numbers = {key: asked[key] for key in ("present", "wanted", "threads", "by_trainer")}
        for choice in _WRITERS[asked["name"]](Remedy(lines, loop, **numbers, job=job)):
            patched = self._files(made + choice.edits)
            for path in {edit.path for edit in choice.edits}:
                compile(patched[path], path, "exec")
            if patched != self._files(made):
                yield choice

    def _answers(
        self, asked: dict[str, Any], job: list[str], made: list[edits.Edit]
    ) -> Iterator[tuple[object, ...]]:
        """Each choice's number, effect, growth, workers and title; or -1, with a reason as the title."""
        why = "the source has that already"
        choices: list[Choice] = []
        try:
            choices.extend(self._choices(asked, job, made))
        except (Unpatchable, OSError) as error:
            why = str(error)
        except (SyntaxError, ValueError, LookupError):
            why = "the source is of a form that cannot be patched"
        for choice in choices:
            if choice.edits not in self._patches:
                self._patches.append(choice.edits)
            yield (
                self._patches.index(choice.edits),
                choice.effect,
                choice.growth,
                choice.workers,
                choice.title,
            )
        if not choices:
            yield -1, "keeps", 1, 0, why

    def propose(self, bits: str) -> None:
        request = json.load(sys.stdin.buffer)
        for asked in request["remedies"]:
            for answer in self._answers(asked, request["job"], self._edits(bits)):
                fields = (asked["offer"], *answer)
                sys.stdout.buffer.write("".join(f"{field}\0" for field in fields).encode(errors="replace"))
        self._state.write_bytes(pickle.dumps((self._contents, self._patches)))

    def stage(self, bits: str, run: str) -> None:
        """The files without patches too, so that an edit meanwhile reaches neither side of a comparison."""
        for path, content in self._files(self._edits(bits)).items():
            for spelling in {path, os.path.realpath(path)}:
                staged = Path(f"{run}/files{spelling}")
                staged.parent.mkdir(parents=True, exist_ok=True)
                staged.write_bytes(content)
                with suppress(OSError):
                    shutil.copymode(path, staged)

    def diff(self, bits: str, more: str) -> None:
        before, after = self._texts(self._edits(bits)), self._texts(self._edits(more))
        for path in sorted(before):
            lines = list(edits.unified(os.path.relpath(os.path.realpath(path)), before[path], after[path]))
            sys.stdout.buffer.write(os.fsencode("".join(lines[:2])))
            sys.stdout.buffer.write("".join(lines[2:]).encode(self._scripts[path].encoding))

    def apply(self, bits: str) -> None:
        """Nothing is replaced until all are written, and found as they were."""
        files = {
            path: new for path, new in self._files(self._edits(bits)).items() if new != self._contents[path]
        }
        with ExitStack() as cleaning:
            drafts = {}
            for path, content in files.items():
                compile(content, path, "exec")
                folder, name = os.path.split(os.path.realpath(path))
                drafts[path] = Path(
                    cleaning.enter_context(tempfile.TemporaryDirectory(prefix=".", dir=folder)), name
                )
                with open(drafts[path], "wb") as draft:
                    draft.write(content)
                    draft.flush()
                    os.fsync(draft)
                shutil.copymode(path, drafts[path])
                with suppress(PermissionError):
                    os.chown(drafts[path], os.stat(path).st_uid, os.stat(path).st_gid)
            for path in files:
                if Path(path).read_bytes() != self._contents[path]:
                    sys.exit(f"{os.path.relpath(path)} has changed since it was measured")
            for path, draft_path in drafts.items():
                os.replace(draft_path, os.path.realpath(path))


def main(scratch: str, command: str, *words: str) -> None:
    try:
        getattr(Patcher(Path(scratch)), command)(*words)
    except (OSError, SyntaxError) as error:
        sys.exit(str(error))
