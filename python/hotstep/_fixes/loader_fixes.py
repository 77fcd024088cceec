"""Patches for how batches are made."""

from __future__ import annotations

import ast
import multiprocessing
from collections.abc import Iterator

from .._source.ast_utils import function_at
from .candidates import Choice, Effect, Line, Remedy, is_number, statement_before
from .edits import Edit
from .source_file import Unpatchable, argument, callee

_POSITIONS = {"batch_size": 1, "num_workers": 5, "pin_memory": 7}
_LARGEST_BATCH = 512


class _Loader:
    """The call that sets a loader up: a DataLoader's, or that of a trainer's arguments."""

    def __init__(self, remedy: Remedy, line: Line) -> None:
        self._remedy, self._line = remedy, line
        if remedy.by_trainer:
            self._call = line.call("the trainer's arguments", "Arguments$|Config$", "^dict$")
        else:
            self._call = line.call("the loader being made", "DataLoader$", "[Ll]oader|^__init__$")

    def _spelled(self, name: str) -> tuple[str, int | None]:
        return _option(self._remedy, name), _POSITIONS.get(name) if callee(
            self._call
        ) == "DataLoader" else None

    def set_number(self, name: str, number: int) -> list[Edit]:
        return self._remedy.set_number(self._line, self._call, *self._spelled(name), number)

    def set(self, name: str, value: str) -> list[Edit]:
        name, position = self._spelled(name)
        return self._line.script.set_argument(self._call, name, value, position)

    def reset(self, name: str, value: str) -> list[Edit]:
        """Only if it is given."""
        return self.set(name, value) if argument(self._call, *self._spelled(name)) else []

    def keep_workers(self, is_counted_here: bool) -> list[Edit]:
        """torch refuses persistent workers once someone sets their number to 0."""
        count, script = argument(self._call, *self._spelled("num_workers")), self._line.script
        follows = isinstance(count, ast.Name | ast.Attribute | ast.Subscript) and (
            not is_counted_here or self._remedy.constant_behind(script, count)
        )
        return self.set("persistent_workers", f"{script.source(count)} > 0" if count and follows else "True")


def _option(remedy: Remedy, name: str) -> str:
    if not remedy.by_trainer:
        return name
    return "per_device_train_batch_size" if name == "batch_size" else f"dataloader_{name}"


def _loaders(remedy: Remedy) -> list[_Loader]:
    return [_Loader(remedy, line) for line in (remedy.line, *remedy.lines[1:])]


def _needs_fork(remedy: Remedy) -> bool:
    """From Python 3.14 on, each worker imports the script anew, which one without a guard cannot bear."""
    is_guarded = any("__main__" in line.script.text for line in (remedy.line, *remedy.loop))
    is_fresh = multiprocessing.get_all_start_methods()[0] != "fork"
    return is_fresh and not (is_guarded or remedy.present or remedy.by_trainer)


def _with_workers(remedy: Remedy, count: int, effect: Effect = "reshuffles") -> Choice:
    edits: list[Edit] = []
    for loader in _loaders(remedy):
        edits += loader.set_number("num_workers", count)
        if count:
            edits += loader.keep_workers(is_counted_here=True)
            edits += loader.set("multiprocessing_context", '"fork"') if _needs_fork(remedy) else []
        else:
            edits += loader.reset("persistent_workers", "False") + loader.reset("prefetch_factor", "None")
    return Choice(f"{_option(remedy, 'num_workers')}={count}", edits, effect, workers=count)


def more_workers(remedy: Remedy, effect: Effect = "reshuffles") -> Iterator[Choice]:
    yield (plain := _with_workers(remedy, remedy.wanted, effect))
    if remedy.threads:
        threads = f"set_num_threads({remedy.threads})"
        edits = statement_before(remedy.line.script, remedy.line.statement, "torch", threads)
        yield plain._replace(title=f"{plain.title}, torch.{threads}", edits=plain.edits + edits)
    elif remedy.wanted // 2 > remedy.present + 1:
        yield _with_workers(remedy, remedy.wanted // 2, effect)
    yield _with_workers(remedy, remedy.wanted * 2, effect)  # Workers that wait for a disk need no core.


def stream_workers(remedy: Remedy) -> Iterator[Choice]:
    """Unless the stream splits itself, each worker repeats all of it, which the losses hardly show."""
    splits = any("get_worker_info" in line.script.text for line in (*remedy.lines, *remedy.loop))
    return more_workers(remedy, "reshuffles" if splits else "keeps")


def fewer_workers(remedy: Remedy) -> Iterator[Choice]:
    for count in dict.fromkeys((remedy.wanted, remedy.wanted // 2)):
        yield _with_workers(remedy, count)


def persistent_workers(remedy: Remedy) -> Iterator[Choice]:
    edits = [edit for loader in _loaders(remedy) for edit in loader.keep_workers(is_counted_here=False)]
    yield Choice(f"{_option(remedy, 'persistent_workers')}=True", edits, "reshuffles")


def loader_in_loop(remedy: Remedy) -> Iterator[Choice]:
    """Workers die with their loader, but a trainer keeps one whose workers are persistent."""
    yield from persistent_workers(remedy) if remedy.by_trainer else ()
    yield _with_workers(remedy, 0)


def cached_samples(remedy: Remedy) -> Iterator[Choice]:
    """It would freeze random augmentation, so the losses must stay as they are."""
    script = remedy.line.script
    if isinstance(method := function_at(script.tree, remedy.line.number), ast.FunctionDef):
        name, imports = script.module("functools", method)
        edits = imports + script.insert_before(method, f"@{name}.cache")
        yield Choice("each sample kept once it is made", edits, "keeps")


def pinned_memory(remedy: Remedy) -> Iterator[Choice]:
    edits = _Loader(remedy, remedy.line).set("pin_memory", "True")
    for line in remedy.lines[1:]:
        for call in line.calls("^(to|cuda)$"):
            if "cpu" not in line.script.source(call):  # A copy to the host would be read before it is done.
                edits += line.script.set_argument(call, "non_blocking", "True")
    yield Choice(f"{_option(remedy, 'pin_memory')}=True", edits, "keeps")


def _sizes(remedy: Remedy) -> list[int]:
    return [size for size in (remedy.wanted, remedy.wanted * 2) if size <= _LARGEST_BATCH]


def loader_batch(remedy: Remedy) -> Iterator[Choice]:
    for size in _sizes(remedy):
        edits = [edit for loader in _loaders(remedy) for edit in loader.set_number("batch_size", size)]
        yield Choice(f"{_option(remedy, 'batch_size')}={size}", edits, "alters", size / remedy.present)


def _size_literals(remedy: Remedy) -> tuple[Line, list[ast.expr]]:
    """The constant that gives the size; or each literal that does, where the loop cuts its batch."""
    for line in remedy.lines:
        parts = [
            each
            for each in ast.walk(line.statement)
            if isinstance(each, ast.expr) and each.lineno <= line.number
        ]
        literals = [each for each in parts if is_number(each, remedy.present)]
        named = filter(None, (remedy.constant_behind(line.script, each) for each in parts))
        is_setting = not line.calls("^(?!add_argument$|dict$)") and not any(
            isinstance(each, ast.Subscript) for each in parts
        )
        if literals and is_setting:
            return line, literals[:1] if len(literals) == 1 else []
        if constant := next(named, None):
            return line, [constant]
        if literals and remedy.present > 1:  # A 1 could be anything.
            loops = [each for each in line.script.around(line.statement) if isinstance(each, ast.For)]
            stride = loops[0].iter.args[2:] if loops and isinstance(loops[0].iter, ast.Call) else []
            return line, literals + [each for each in stride if is_number(each, remedy.present)]
    return remedy.line, []


def cut_batch(remedy: Remedy) -> Iterator[Choice]:
    line, literals = _size_literals(remedy)
    if not literals:
        raise Unpatchable("the batch size is not a number in the source")
    for size in _sizes(remedy):
        edits = [edit for each in literals for edit in line.script.replace(each, str(size))]
        yield Choice(f"batches of {size}", edits, "alters", size / remedy.present)
