"""The source files of this side of a trial and of the other side, as staged in the run folder.

The overlay takes a path under `files/` for the path that it stands for, so this module uses the native calls,
which the overlay leaves alone.
"""

from __future__ import annotations

import _io
import ast
import posix
from collections.abc import Iterator
from functools import cache
from importlib.util import decode_source

from .._source.parsed_file import _parse


def _paths_under(root: str, folder: str = "") -> Iterator[str]:
    try:
        entries = list(posix.scandir(root + folder))
    except OSError:
        return
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from _paths_under(root, f"{folder}/{entry.name}")
        elif entry.is_file():
            yield f"{folder}/{entry.name}"


class Side:
    def __init__(self, root: str) -> None:
        self._root = root
        self.paths = frozenset(_paths_under(root))  # What the job writes there afterwards is not listed.

    def read(self, path: str) -> bytes:
        """A file that the side lacks is empty."""
        if path not in self.paths:
            return b""
        with _io.FileIO(self._root + path) as file:
            return file.readall()

    def parse(self, path: str) -> ast.Module:
        """A new tree, which the caller may change. Gives no SyntaxWarning."""
        tree = _parse(decode_source(self.read(path)))
        if tree is None:
            raise SyntaxError(f"cannot parse {path}")
        return tree


@cache
def sides(run_folder: str) -> tuple[Side, Side]:
    """This side and the other."""
    return Side(f"{run_folder}/files"), Side(f"{run_folder}/other/files")
