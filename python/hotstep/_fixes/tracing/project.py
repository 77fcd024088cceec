"""The job's own Python files: the script, the files that a finding names, and all that those import."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from ..._source.ast_utils import dotted
from ..file_store import FileStore
from ..job import Job
from ..source_file import SourceFile, callee_name
from .hydra_config import HydraConfig

_MAX_CHARACTERS = 2_000_000  # Imports are followed until this much source is parsed, which takes a second.


def is_hydra_main(decorator: ast.expr) -> bool:
    return isinstance(decorator, ast.Call) and dotted(decorator.func) in ("hydra.main", "hydra_runner")


class Project:
    """Reads a file only when a question needs it. Another script in the same folder is no part of the job."""

    def __init__(
        self, files: FileStore, job: Job, environment: Mapping[str, str], named: Sequence[SourceFile]
    ) -> None:
        self.files = files
        self.job = job
        self.environment = environment
        scripts = [files.read(job.script)] if job.script else []
        self._first_files = list(dict.fromkeys((*scripts, *named)))
        folders = [os.path.dirname(file.path) for file in self._first_files]
        self._roots = list(dict.fromkeys((*folders[:1], os.getcwd(), "src", *map(os.path.dirname, folders))))

    def module(self, importer: SourceFile, name: str, level: int = 0) -> SourceFile | None:
        """The file that `importer` gets for the module `name`, after `level` dots; None for a library."""
        folder = os.path.dirname(importer.path)
        for root in [folder + "/.." * (level - 1)] if level else [*self._roots, folder]:
            stem = os.path.abspath(os.path.join(root, *name.split(".")))
            for path in filter(os.path.isfile, (f"{stem}/__init__.py", f"{stem}.py")):
                file = self.files.read(path)
                return file if _parses(file) else None
        return None

    def _imported(self, file: SourceFile) -> Iterator[SourceFile | None]:
        for node in ast.walk(file.tree):
            if isinstance(node, ast.Import):
                yield from (self.module(file, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                package = node.module or ""
                yield self.module(file, package, node.level)
                yield from (self.module(file, f"{package}.{alias.name}", node.level) for alias in node.names)

    @cached_property
    def sources(self) -> list[SourceFile]:
        """The nearest to the script come first."""
        sources = list(filter(_parses, self._first_files))
        for file in sources:  # The list grows meanwhile.
            if sum(len(each.text) for each in sources) < _MAX_CHARACTERS:
                sources += [
                    each for each in dict.fromkeys(self._imported(file)) if each and each not in sources
                ]
        return sources

    def calls(self, word: str) -> Iterator[tuple[SourceFile, ast.Call]]:
        """Yield every call in the files whose text has `word`."""
        for file in self.sources:
            if word in file.text:
                yield from ((file, call) for call in file.calls)

    def calls_of(self, name: str) -> Iterator[tuple[SourceFile, ast.Call]]:
        return ((file, call) for file, call in self.calls(name) if callee_name(call) == name)

    @cached_property
    def hydra(self) -> HydraConfig | None:
        for file, call in self.calls("hydra"):
            if is_hydra_main(call):
                return HydraConfig(self.files, file, call, self.job.arguments)
        return None


def _parses(file: SourceFile) -> bool:
    try:
        return bool(file.tree)
    except (SyntaxError, ValueError):
        return False
