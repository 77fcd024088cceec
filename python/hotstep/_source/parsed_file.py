"""A source file's lines and syntax tree, with searches whose cost follows what they find."""

from __future__ import annotations

import ast
import gc
import linecache
import re
import warnings
from collections.abc import Iterator
from functools import cached_property

from .ast_utils import nodes_on

_FILENAME = "<hotstep>"
# Python gave the file's SyntaxWarnings when it compiled the file. catch_warnings() would hide them too, but
# it resets the registry of warnings already shown, so that the script's would be repeated.
_IGNORE_OWN_WARNINGS = ("ignore", None, Warning, re.compile(re.escape(_FILENAME)), 0)


def _parse(text: str) -> ast.Module | None:
    filters: list[object] = warnings.filters  # type: ignore[assignment]
    filters.insert(0, _IGNORE_OWN_WARNINGS)
    gc_was_enabled = gc.isenabled()
    gc.disable()  # So many new objects would cause full collections, which take twice as long as parsing.
    try:
        return ast.parse(text, _FILENAME)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    finally:
        if gc_was_enabled:
            gc.enable()
        filters.remove(_IGNORE_OWN_WARNINGS)


def _normalize(text: str) -> str:
    """The option --batch-size sets args.batch_size."""
    return text.lower().replace("-", "_")


class ParsedFile:
    """It is parsed on first need."""

    def __init__(self, path: str) -> None:
        was_cached = path in linecache.cache
        self.lines = linecache.getlines(path)
        if not was_cached:  # The script's own tracebacks must read the file as it will be then.
            linecache.cache.pop(path, None)
        self.text = "".join(self.lines)

    @cached_property
    def tree(self) -> ast.Module | None:
        return _parse(self.text)

    def text_of(self, line: int) -> str:
        return self.lines[line - 1].strip() if 0 < line <= len(self.lines) else ""

    def nodes_on(self, line: int) -> Iterator[ast.AST]:
        return nodes_on(self.tree, [line]) if self.tree else iter(())

    def nodes_mentioning(self, words: set[str]) -> list[ast.AST]:
        """The nodes on each line that holds any of `words`, in any letter case and as part of any other."""
        pattern = re.compile("|".join(re.escape(_normalize(word)) for word in words))
        lines = _normalize(self.text).split("\n") if words else []
        numbers = [number for number, line in enumerate(lines, 1) if pattern.search(line)]
        return list(nodes_on(self.tree, numbers)) if numbers and self.tree else []
