"""The numbered patches of one proof, and the files that they edit."""

from __future__ import annotations

import os

from .edits import Change, Clash, Edit, Patch, combine
from .file_store import FileStore
from .source_file import Unpatchable


class PatchStore:
    def __init__(self, originals: dict[str, bytes | None], patches: list[Patch]) -> None:
        self.files = FileStore(originals)
        self.patches = patches  # Indexed by the patch's number.

    def add(self, patch: Patch) -> int:
        """Return the number of a patch. One that was added before keeps its number, whatever its title."""
        for number, known in enumerate(self.patches):
            if (known.changes, known.revises) == (patch.changes, patch.revises):
                return number
        self.patches.append(patch)
        return len(self.patches) - 1

    def select(self, patch_set: str) -> dict[int, Patch]:
        """The patches, by number, in a bit set that is written in decimal."""
        bits = int(patch_set)
        return {number: patch for number, patch in enumerate(self.patches) if bits >> number & 1}

    def combine(self, patches: dict[int, Patch]) -> list[Change]:
        """Return the changes of `patches`. If they clash, raise Unpatchable with the titles and the place."""
        try:
            return combine(patches)
        except Clash as clash:
            place = self._place(clash.change)
            first, second = patches[clash.first].title, patches[clash.second].title
            if clash.first == clash.second:
                raise Unpatchable(f'the patch "{first}" has two edits that clash at {place}') from None
            raise Unpatchable(f'the patches "{first}" and "{second}" clash at {place}') from None

    def changes(self, patch_set: str) -> list[Change]:
        return self.combine(self.select(patch_set))

    def _place(self, change: Change) -> str:
        if isinstance(change, Edit):
            return f"{os.path.relpath(change.path)}:{self.files.read(change.path).line_at(change.start)}"
        return change.words[0].partition("=")[0]
