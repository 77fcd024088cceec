"""The user's source: which files are theirs, and what the log needs to know of the lines that ran."""

from __future__ import annotations

import ast
import linecache
import os
import sys
import warnings
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, takewhile
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from .. import _engine
from .._source import batch_dataflow, config_sites, loop_dependence
from .._source.constants import Place as Place

_MOST_FILES = 100
_MOST_CHARACTERS = 300_000

_LONGEST_LINE = 400
_LONGEST_LISTING = 500  # In lines.
_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_GENERATED = ("/site-packages/", "/dist-packages/", "/torchinductor_")


def encode(text: str) -> bytes:
    return text.replace("\0", "").encode(errors="replace")


def _library_folders() -> tuple[str, ...]:
    torch_file = getattr(sys.modules.get("torch"), "__file__", None) or __file__
    folders = [
        os.path.dirname(os.__file__),
        os.path.dirname(torch_file),
        _PACKAGE,
        os.path.join(sys.prefix, "bin"),
    ]
    if os.environ.get("TORCHINDUCTOR_CACHE_DIR"):
        folders.append(os.environ["TORCHINDUCTOR_CACHE_DIR"])
    return tuple(os.path.abspath(folder) + "/" for folder in folders)


def _parse(text: str) -> ast.Module | None:
    # Python has already said what it thinks of this file. catch_warnings() would make it repeat others.
    silence = ("ignore", None, Warning, None, 0)
    warnings.filters.insert(0, silence)  # type: ignore[attr-defined]
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None
    finally:
        warnings.filters.remove(silence)  # type: ignore[attr-defined]


class _File:
    def __init__(self, shown: str, path: str) -> None:
        self.shown = encode(shown)
        self.lines = linecache.getlines(path)
        self.text = "".join(self.lines)
        self.model_calls: set[int] = set()
        self._listed: set[ast.stmt] = set()
        self._noted: set[tuple[int, int, int, str]] = set()

    @cached_property
    def tree(self) -> ast.Module | None:
        return _parse(self.text)

    @cached_property
    def unjudged_loops(self) -> dict[int, list[loop_dependence.Loop]]:
        found: dict[int, list[loop_dependence.Loop]] = {}
        for loop in loop_dependence.all_loops(self.tree) if self.tree else ():
            found.setdefault(loop.lineno, []).append(loop)
        return found

    def note(self, kind: int, first: int, last: int, text: str = "") -> None:
        """Log it, unless that was done before."""
        if (kind, first, last, text) not in self._noted:
            self._noted.add((kind, first, last, text))
            _engine.note_lines(kind, self.shown, first, last, encode(text))

    def note_line(self, line: int) -> None:
        text = self.lines[line - 1].strip() if 0 < line <= len(self.lines) else ""
        is_first = not self._noted
        self.note(_engine.LINES_SOURCE, line, line, text[:_LONGEST_LINE])
        for first, last, rule in (
            config_sites.ignores(self.lines) if is_first and "hotstep:" in self.text and self.tree else ()
        ):
            self.note(_engine.LINES_IGNORE, first, last, rule)

    def note_listing(self, line: int) -> None:
        """The function or the top-level statement around it, for the HTML report."""
        body = self.tree.body if self.tree else []
        while node := next((each for each in body if each.lineno <= line <= (each.end_lineno or 0)), None):
            if not isinstance(node, ast.ClassDef):
                break
            body = node.body
        if node and node.end_lineno and node not in self._listed:
            self._listed.add(node)
            lines = self.lines[node.lineno - 1 : node.end_lineno][:_LONGEST_LISTING]
            text = "\n".join(each.rstrip().expandtabs(4)[:_LONGEST_LINE] for each in lines)
            self.note(_engine.LINES_LISTING, node.lineno, node.lineno + len(lines) - 1, text)

    def note_batch_size(self, settings: list[tuple[int, str]], used_at: int) -> None:
        for line, name in settings:
            self.note_line(line)
            self.note(_engine.LINES_SET_BATCH_SIZE, line, used_at, name)


class Source:
    def __init__(self, root: str) -> None:
        self._root = root
        self._libraries = _library_folders()
        self._paths: dict[str, str | None] = {}
        self._files: dict[str, _File] = {}

    def _path_if_users(self, filename: str) -> str | None:
        if filename not in self._paths:
            if filename.startswith("<"):
                typed = filename.startswith(("<stdin>", "<ipython-input", "<python-input"))
                self._paths[filename] = (
                    filename if typed or (filename == "<string>" and sys.argv[:1] == ["-c"]) else None
                )
            else:
                path = os.path.normpath(os.path.join(self._root, filename))
                library = path.startswith(self._libraries) or any(part in path for part in _GENERATED)
                self._paths[filename] = None if library else path
        return self._paths[filename]

    def is_users(self, filename: str) -> bool:
        return self._path_if_users(filename) is not None

    def is_torchs_or_ours(self, filename: str) -> bool:
        """Or Python's own."""
        return filename.startswith(self._libraries[1:3]) or not any(part in filename for part in _GENERATED)

    def _shown(self, path: str) -> str:
        return path.removeprefix(self._root.rstrip("/") + "/")

    def file(self, filename: str) -> _File:
        path = self._path_if_users(filename) or filename
        if path not in self._files:
            self._files[path] = _File(self._shown(path), path)
        return self._files[path]

    def name_code(self, code: CodeType) -> tuple[bytes, bytes] | None:
        path = self._path_if_users(code.co_filename)
        name = getattr(code, "co_qualname", code.co_name).rpartition("<locals>.")[2]
        return (encode(self._shown(path)), encode(name)) if path else None

    def find_line(self, innermost: FrameType | None) -> tuple[bytes, int, bytes, bytes]:
        """The file, line, function and source where a stack is in the user's code. Any thread may ask."""
        for frame in self.user_frames(innermost) if innermost else ():
            file, function = self.name_code(frame.f_code) or (b"", b"")
            line = frame.f_lineno or 0
            text = linecache.getline(self._path_if_users(frame.f_code.co_filename) or "", line)
            return file, line, function, encode(text.strip()[:_LONGEST_LINE])
        return b"", 0, b"", b""

    def user_frames(self, frame: FrameType | None = None) -> Iterator[FrameType]:
        frame = frame or sys._getframe()
        while frame is not None:
            if self._path_if_users(frame.f_code.co_filename):
                yield frame
            frame = frame.f_back

    def user_places(self) -> Iterator[Place]:
        return ((frame.f_code.co_filename, frame.f_lineno or 1) for frame in self.user_frames())

    def _imported_by(self, space: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
        """The user's modules that it holds, or holds a function, a class or an object of. A lazy one must not
        be woken."""
        for value in list(space.values()):
            kind = type(value)
            if not issubclass(kind, ModuleType):
                home = (
                    value.__module__
                    if kind is FunctionType
                    else type.__getattribute__(value if issubclass(kind, type) else kind, "__module__")
                )
                value = sys.modules.get(home) if isinstance(home, str) else None
            inner = object.__getattribute__(value, "__dict__") if issubclass(type(value), ModuleType) else {}
            file = inner.get("__file__")
            if isinstance(file, str) and file.endswith(".py") and self.is_users(file):
                yield file, inner

    def user_modules(self) -> list[tuple[str, dict[str, Any]]]:
        """The file and the variables of each: those on the stack, then what they import, and so on."""
        found = {
            id(frame.f_globals): (frame.f_code.co_filename, frame.f_globals) for frame in self.user_frames()
        }
        modules = list(found.values())
        for _, space in modules:
            for module in self._imported_by(space) if len(modules) < _MOST_FILES else ():
                if found.setdefault(id(module[1]), module) is module:
                    modules.append(module)
        return modules

    def user_files(self) -> list[str]:
        """In that order, until they add up to more than can be read in a moment."""
        names = {
            self._path_if_users(name): name for name, _ in (*self.user_places(), *self.user_modules())
        }.values()
        sizes = accumulate((len(self.file(name).text) for name in names), initial=0)
        return [
            name
            for name, _ in zip(names, takewhile(lambda size: size < _MOST_CHARACTERS, sizes), strict=False)
        ]

    def trees_with(self, words: set[str]) -> Iterator[tuple[str, ast.Module]]:
        for name in self.user_files():
            if any(word in self.file(name).text for word in words) and (tree := self.file(name).tree):
                yield name, tree

    def note_lines(self, places: list[Place]) -> None:
        for filename, line in places:
            file = self.file(filename)
            file.note_line(line)
            file.note_listing(line)
            for loop in file.unjudged_loops.pop(line, ()):
                if loop_dependence.is_free(loop):
                    file.note(
                        _engine.LINES_FREE_LOOP,
                        line,
                        loop.end_lineno or line,
                        "call" * isinstance(loop, ast.Call),
                    )

    def note_loader_call(self) -> None:
        for frame in self.user_frames():
            file = self.file(frame.f_code.co_filename)
            if file.tree:
                file.note_batch_size(
                    batch_dataflow.loader_settings(file.tree, frame.f_lineno), frame.f_lineno
                )
            return

    def note_model_call(self, batch: int) -> None:
        """Label the lines that feed the call, from its own function out to the one with the loop."""
        for depth, frame in enumerate(self.user_frames()):
            file, line = self.file(frame.f_code.co_filename), frame.f_lineno
            if not file.tree:
                return
            file.model_calls.add(line)
            if depth == 0:
                file.note_batch_size(batch_dataflow.size_constants(file.tree, batch), line)
            feed = batch_dataflow.trace_input(file.tree, line, file.model_calls)
            file.note(_engine.LINES_BESIDE_BATCH, *feed.function)
            for kind, ranges in (
                (_engine.LINES_MAKE_BATCH, feed.makes),
                (_engine.LINES_PREPARE_BATCH, feed.prepares),
            ):
                for first, last in ranges:
                    file.note(kind, first, last)
            if feed.feeds_back:
                file.note(_engine.LINES_FEEDS_BACK, line, line)
            if feed.in_loop:
                return
