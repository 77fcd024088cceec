"""Tells whether every statement that a patch changes has run yet, in any process of the job.

markers.py puts markers in the staged files. A marker fires at most once during set-up and once after it, and
otherwise costs one lookup in builtins. Each process appends its records to one file in the run folder:

    import <path>      A marked file was compiled.
    setup <marker>     Reached before the first step ended.
    later <marker>     Reached after that, or in a DataLoader worker.
"""

from __future__ import annotations

import _io
import ast
import builtins
import os
import sys
from contextlib import suppress
from types import CodeType

from .._torch import compat
from . import staged_files
from .later_code import LaterCode
from .markers import FLAG_PREFIX, REACH, Branch, Change, MarkedFile
from .user_files import Place, loaded_modules, place_of, real_path, scopes_around, user_frames

_LOG_FILE = "coverage"


def _is_compiling() -> bool:
    context = compat.TRACING_CONTEXT
    return context.module in sys.modules and context.peek(lambda: None)() is not None


def _is_worker() -> bool:
    data = sys.modules.get("torch.utils.data")
    return hasattr(data, "get_worker_info") and data.get_worker_info() is not None  # type: ignore[union-attr]


def _scripted_classes() -> set[str]:
    """The names of the modules that TorchScript compiled from source, whose markers never fire."""
    types = compat.SCRIPTED_TYPES
    return {kind.__name__ for kind in types.peek(())} if types.module in sys.modules else set()


class _Coverage:
    def __init__(self, run_folder: str) -> None:
        self.run_folder = run_folder
        self._side, self._other_side = staged_files.sides(run_folder)
        self._log_path = f"{run_folder}/{_LOG_FILE}"
        self._log_offset = 0
        self._files: dict[str, MarkedFile] = {}
        self._written: set[str] = set()
        self._imported: list[str] = []
        self._reached: set[int] = set()
        self._reached_later: set[int] = set()
        self._stack_after_setup: list[Place] | None = None
        self._answer: Place | None = None
        self._is_answer_stale = True
        os.register_at_fork(after_in_child=self._set_flags)

    def is_changed(self, path: str) -> bool:
        is_comparable = path in self._side.paths and bool(self._other_side.paths)
        return is_comparable and self._side.read(path) != self._other_side.read(path)

    def mark(self, path: str, tree: ast.Module) -> None:
        try:
            other = self._other_side.parse(path)
        except SyntaxError:
            other = ast.Module([], [])
        self._files[path] = MarkedFile(path, tree, other)
        vars(builtins)[REACH] = _reach
        for number in self._files[path].numbers:
            vars(builtins)[f"{FLAG_PREFIX}{number}"] = True

    def mark_all(self) -> None:
        for path in self._side.paths - self._files.keys():
            with suppress(Exception):
                if path.endswith(".py") and self.is_changed(path):
                    self.mark(path, self._side.parse(path))

    def _set_flags(self) -> None:
        for file in list(self._files.values()):
            vars(builtins).update({f"{FLAG_PREFIX}{number}": True for number in file.numbers})

    def write(self, record: str) -> None:
        if record not in self._written:
            self._written.add(record)
            with _io.FileIO(self._log_path, "a") as log:
                log.write(os.fsencode(record + "\n"))

    def reach(self, number: int) -> None:
        if not _is_compiling():  # The compiler may guard on the flag, and would then compile again.
            vars(builtins)[f"{FLAG_PREFIX}{number}"] = False
        is_later = self._stack_after_setup is not None or _is_worker()
        self.write(f"{'later' if is_later else 'setup'} {number}")

    def end_setup(self, stack: list[Place]) -> None:
        self._stack_after_setup = stack
        self._is_answer_stale = True
        self._set_flags()

    def _read_log(self) -> None:
        try:
            with _io.FileIO(self._log_path) as log:
                log.seek(self._log_offset)
                *records, _unfinished = log.readall().split(b"\n")
        except FileNotFoundError:
            return
        for record in records:
            self._log_offset += len(record) + 1
            self._is_answer_stale = True
            kind, _, value = os.fsdecode(record).partition(" ")
            if kind == "import":
                if value not in self._files:
                    self.mark(value, self._side.parse(value))
                if value not in self._imported:
                    self._imported.append(value)
            else:
                self._reached.add(int(value))
                if kind == "later":
                    self._reached_later.add(int(value))

    def _ran_only_in_setup(self, marker: int) -> bool:
        return marker in self._reached and marker not in self._reached_later

    def function_ran_only_in_setup(self, path: str, line: int) -> bool:
        self._read_log()
        marker = self._files[path].entries.get(line)
        return marker is None or self._ran_only_in_setup(marker)

    def _is_ruled_out(self, path: str, branch: Branch, later: LaterCode) -> bool:
        if branch.tested not in self._reached or branch.taken in self._reached:
            return False
        if branch.depends_on_machine:
            return True
        if self._stack_after_setup is None or not self._ran_only_in_setup(branch.tested):
            return False
        # An `if` at the top of the loop over epochs has also run only during set-up, until the second epoch.
        return not later.may_run((path, branch.line))

    def _is_expected(self, path: str, change: Change, later: LaterCode) -> bool:
        place = path, change.line
        with suppress(Exception):  # A failure must not pass for coverage.
            if any(self._is_ruled_out(path, branch, later) for branch in change.branches):
                return False
            is_scripted = any(scope.name in _scripted_classes() for scope in scopes_around(place))
            return not is_scripted and not later.is_unused(place)
        return True

    def first_unreached(self) -> Place | None:
        self._read_log()
        if self._is_answer_stale:
            later = LaterCode(self._stack_after_setup or [], {*loaded_modules(), *self._imported})
            unreached = (
                (path, change.line)
                for path in self._imported
                for change in self._files[path].changes
                if change.marker not in self._reached and self._is_expected(path, change, later)
            )
            self._answer = next(unreached, None)
            self._is_answer_stale = False
        return self._answer


_current: _Coverage | None = None


def _coverage() -> _Coverage:
    """The job may remove the variable from its environment."""
    global _current
    run_folder = os.environ.get("HOTSTEP_TRIAL")
    if _current is None or run_folder not in (None, _current.run_folder):
        _current = _Coverage(os.environ["HOTSTEP_TRIAL"])
    return _current


def _reach(number: int) -> bool:
    try:  # noqa: SIM105 (torch.compile would trace a context manager, if it met this frame.)
        _coverage().reach(number)
    except Exception:
        pass
    return False


compat.call_while_tracing(_reach)


def define_markers() -> None:
    """Define the names of all markers. A function pickled by value runs where its file was never compiled."""
    with suppress(Exception):
        _coverage().mark_all()


def compile_source(path: str, source: bytes) -> CodeType:
    """Compile a file, with markers if the other side's version differs. Raises only what compile() would."""
    tree = ast.parse(source, path)
    with suppress(Exception):
        if _coverage().is_changed(real_path(path)):
            _coverage().mark(real_path(path), tree)
            _coverage().write(f"import {real_path(path)}")
    return compile(tree, path, "exec", dont_inherit=True)


def end_setup() -> None:
    """Call it from the training thread, whose stack tells which loops are running."""
    with suppress(Exception):
        _coverage().end_setup([place_of(frame) for frame in user_frames(sys._getframe())])


def first_unreached() -> Place | None:
    """A changed statement that is expected to run and has not. Costs one read unless a marker has fired."""
    with suppress(Exception):
        return _coverage().first_unreached()
    return None


def ran_only_in_setup(path: str, line: int) -> bool:
    """Whether the changed function that begins at `line` has run, but not since set-up; or has no marker."""
    return _coverage().function_ran_only_in_setup(path, line)
