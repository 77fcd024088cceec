"""Fix functions for data loading: workers, caching, pinned memory and batch sizes. See `candidates`."""

from __future__ import annotations

import ast
import multiprocessing
from collections.abc import Iterator

from .._source.ast_utils import function_at
from .candidates import Candidate, Effect, FixRequest, SourceLine, insert_module_statement, is_int_literal
from .edits import Edit
from .source_file import Unpatchable, callee_name, find_argument

_DATALOADER_POSITIONS = {"batch_size": 1, "num_workers": 5, "pin_memory": 7}
_MAX_BATCH_SIZE = 512


class _LoaderCall:
    """The call that configures a loader: a DataLoader's constructor, or that of a trainer's arguments.

    The methods take DataLoader's names for the options, and translate them for a trainer.
    """

    def __init__(self, request: FixRequest, line: SourceLine) -> None:
        self._request = request
        self._line = line
        if request.by_trainer:
            self._call = line.require_call("the trainer's arguments", "Arguments$|Config$", "^dict$")
        else:
            self._call = line.require_call("the loader being made", "DataLoader$", "[Ll]oader|^__init__$")

    def _keyword_and_position(self, option: str) -> tuple[str, int | None]:
        position = _DATALOADER_POSITIONS.get(option) if callee_name(self._call) == "DataLoader" else None
        return _keyword(self._request, option), position

    def _argument(self, option: str) -> ast.expr | None:
        return find_argument(self._call, *self._keyword_and_position(option))

    def set_number(self, option: str, number: int) -> list[Edit]:
        """Set an option, at the constant that defines it if there is one."""
        return self._request.set_number(self._line, self._call, *self._keyword_and_position(option), number)

    def set(self, option: str, value: str) -> list[Edit]:
        keyword, position = self._keyword_and_position(option)
        return self._line.file.set_argument(self._call, keyword, value, position)

    def set_if_given(self, option: str, value: str) -> list[Edit]:
        return self.set(option, value) if self._argument(option) else []

    def make_workers_persistent(self, patch_sets_count: bool) -> list[Edit]:
        """Turn on `persistent_workers`. `patch_sets_count` says that the patch also sets `num_workers`.

        torch rejects persistent workers if there are 0 workers. So if the count is a variable in the patched
        source, the value is `count > 0` rather than `True`.
        """
        file = self._line.file
        count = self._argument("num_workers")
        if isinstance(count, ast.Name | ast.Attribute | ast.Subscript):
            becomes_literal = patch_sets_count and not self._request.constant_behind(file, count)
            if not becomes_literal:
                return self.set("persistent_workers", f"{file.source(count)} > 0")
        return self.set("persistent_workers", "True")


def _keyword(request: FixRequest, option: str) -> str:
    """The keyword that sets a DataLoader option, which differs in Hugging Face's TrainingArguments."""
    if not request.by_trainer:
        return option
    return "per_device_train_batch_size" if option == "batch_size" else f"dataloader_{option}"


def _loader_calls(request: FixRequest) -> list[_LoaderCall]:
    return [_LoaderCall(request, line) for line in request.require_lines()]


def _needs_fork(request: FixRequest) -> bool:
    """Whether a loader that gets its first workers must be told to fork them.

    From Python 3.14 on, workers import the main script by default, which needs a `__main__` guard.
    """
    has_main_guard = any("__main__" in line.file.text for line in (request.line, *request.loop))
    forks_by_default = multiprocessing.get_all_start_methods()[0] == "fork"
    return not (forks_by_default or has_main_guard or request.current or request.by_trainer)


def _with_workers(request: FixRequest, count: int, effect: Effect = "reshuffles") -> Candidate:
    edits: list[Edit] = []
    for loader in _loader_calls(request):
        edits += loader.set_number("num_workers", count)
        if count:
            edits += loader.make_workers_persistent(patch_sets_count=True)
            if _needs_fork(request):
                edits += loader.set("multiprocessing_context", '"fork"')
        else:  # torch rejects these options without workers.
            edits += loader.set_if_given("persistent_workers", "False")
            edits += loader.set_if_given("prefetch_factor", "None")
    return Candidate(f"{_keyword(request, 'num_workers')}={count}", edits, effect, workers=count)


def more_workers(request: FixRequest, effect: Effect = "reshuffles") -> Iterator[Candidate]:
    """Try the wanted number of workers; then fewer threads with them, or half as many; then twice as many."""
    plain = _with_workers(request, request.wanted, effect)
    yield plain
    if request.threads:
        call = f"set_num_threads({request.threads})"
        edits = insert_module_statement(request.line.file, request.line.statement, "torch", call)
        yield plain._replace(title=f"{plain.title}, torch.{call}", changes=[*plain.changes, *edits])
    elif request.wanted // 2 > request.current + 1:
        yield _with_workers(request, request.wanted // 2, effect)
    yield _with_workers(request, request.wanted * 2, effect)  # Workers that wait for a disk need no core.


def stream_workers(request: FixRequest) -> Iterator[Candidate]:
    """Like `more_workers`, for an IterableDataset.

    Unless the dataset shards itself by `get_worker_info()`, every worker repeats the whole stream. That moves
    the losses too little to notice among random changes, so then they must not change at all.
    """
    is_sharded = any("get_worker_info" in line.file.text for line in (*request.lines, *request.loop))
    return more_workers(request, "reshuffles" if is_sharded else "keeps")


def fewer_workers(request: FixRequest) -> Iterator[Candidate]:
    """Try the wanted number of workers, and half as many."""
    for count in dict.fromkeys((request.wanted, request.wanted // 2)):
        yield _with_workers(request, count)


def persistent_workers(request: FixRequest) -> Iterator[Candidate]:
    """Keep the workers alive between epochs."""
    edits: list[Edit] = []
    for loader in _loader_calls(request):
        edits += loader.make_workers_persistent(patch_sets_count=False)
    yield Candidate(f"{_keyword(request, 'persistent_workers')}=True", edits, "reshuffles")


def loader_in_loop(request: FixRequest) -> Iterator[Candidate]:
    """Use no workers for a loader that is rebuilt each epoch, since even persistent workers end with it."""
    if request.by_trainer:  # A trainer reuses a loader whose workers are persistent.
        yield from persistent_workers(request)
    yield _with_workers(request, 0)


def cached_samples(request: FixRequest) -> Iterator[Candidate]:
    """Cache the dataset's `__getitem__`. That would freeze random augmentation, so no loss may change."""
    file = request.line.file
    method = function_at(file.tree, request.line.number)
    if isinstance(method, ast.FunctionDef):
        functools, imports = file.ensure_import("functools", method)
        edits = imports + file.insert_before(method, f"@{functools}.cache")
        yield Candidate("each sample kept once it is made", edits, "keeps")


def pinned_memory(request: FixRequest) -> Iterator[Candidate]:
    """Pin memory in the loader on the first line, and make the copies on the other lines asynchronous."""
    edits = _LoaderCall(request, request.line).set("pin_memory", "True")
    for line in request.lines[1:]:
        for call in line.calls("^(to|cuda)$"):
            # The result of an asynchronous copy to the CPU could be read before the copy is complete.
            if "cpu" not in line.file.source(call):
                edits += line.file.set_argument(call, "non_blocking", "True")
    yield Candidate(f"{_keyword(request, 'pin_memory')}=True", edits, "keeps")


def _batch_sizes(request: FixRequest) -> list[int]:
    return [size for size in (request.wanted, request.wanted * 2) if size <= _MAX_BATCH_SIZE]


def loader_batch(request: FixRequest) -> Iterator[Candidate]:
    """Raise the batch size of a loader."""
    for size in _batch_sizes(request):
        edits = [edit for loader in _loader_calls(request) for edit in loader.set_number("batch_size", size)]
        yield Candidate(f"{_keyword(request, 'batch_size')}={size}", edits, "alters", size / request.current)


def _loop_stride(line: SourceLine) -> list[ast.expr]:
    """The `step` of `for i in range(start, stop, step)`, from the innermost `for` around the line, or []."""
    loop = next((each for each in line.file.ancestors(line.statement) if isinstance(each, ast.For)), None)
    return loop.iter.args[2:] if loop and isinstance(loop.iter, ast.Call) else []


def _batch_size_literals(request: FixRequest) -> tuple[SourceLine, list[ast.expr]]:
    """Find the literals that give the size of hand-sliced batches, and the line that led to them."""
    for line in request.lines:
        expressions = [
            node
            for node in ast.walk(line.statement)
            if isinstance(node, ast.expr) and node.lineno <= line.number
        ]
        literals = [node for node in expressions if is_int_literal(node, request.current)]

        # The line defines a setting, as in `BATCH = 2` or `add_argument("--batch", default=2)`.
        has_other_call = bool(line.calls("^(?!add_argument$|dict$)"))
        has_subscript = any(isinstance(node, ast.Subscript) for node in expressions)
        if literals and not has_other_call and not has_subscript:
            return line, literals if len(literals) == 1 else []

        # The line uses a setting, as in `x[i : i + BATCH]`.
        for node in expressions:
            if constant := request.constant_behind(line.file, node):
                return line, [constant]

        # The line has the number itself, as in `x[i : i + 2]`. A literal 1 could mean anything.
        if literals and request.current > 1:
            return line, literals + [
                node for node in _loop_stride(line) if is_int_literal(node, request.current)
            ]
    return request.line, []


def sliced_batch(request: FixRequest) -> Iterator[Candidate]:
    """Raise the size of batches that the script slices by hand, without a loader."""
    line, literals = _batch_size_literals(request)
    if not literals:
        raise Unpatchable("the batch size is not a number in the source")
    for size in _batch_sizes(request):
        edits = [edit for literal in literals for edit in line.file.replace(literal, str(size))]
        yield Candidate(f"batches of {size}", edits, "alters", size / request.current)
