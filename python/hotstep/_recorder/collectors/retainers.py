"""Names the variables that retain ever more tensors, graphs or values, and the lines that add to them.

The engine asks for a heap walk when memory or graphs pile up. Growth is found by comparing successive walks.
"""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from ... import _engine
from ..._source import container_writes
from ..._source.ast_utils import function_at
from ..._source.container_writes import container_name
from ..user_code import Place
from . import heap_walk
from .heap_walk import RetainedSize, VariablePath
from .observations import Observations, disable_on_error

_MAX_RETAINERS = 3  # Logged for one walk.
_MAX_NAMES = 3  # Of one retainer, that the source is searched for.
_MAX_GRAPH_CANDIDATES = 8
_MIN_GROWTH_DIVISOR = 50  # A retainer has grown by more than its size divided by this.
_DROPS_TENSOR = r"\.item\(\)|\bfloat\(|\.tolist\(\)"
_DROPS_GRAPH = _DROPS_TENSOR + r"|\.detach\(\)|\.data\b"


class _AddingLine(NamedTuple):
    location: Place | None  # The statement that most likely adds to a retainer.
    is_limited: bool  # Whether some statement limits the retainer's length.


def _rank_statement(
    statement: ast.stmt, name: VariablePath, is_in_scope: bool, of_graphs: bool
) -> tuple[bool, ...]:
    """A key that is highest for the statement most likely to be the one that fills the variable `name`."""
    text = ast.unparse(statement)
    is_attribute = "." in name.path  # Any function may then reach it.
    keeps_tensor = not re.search(_DROPS_GRAPH if of_graphs else _DROPS_TENSOR, text)
    has_keys = all(key in text for key in re.findall(r"\['([^']*)'\]", name.path))
    is_rebinding = isinstance(statement, ast.Assign) and not isinstance(statement.targets[0], ast.Subscript)
    return is_in_scope or is_attribute, keeps_tensor, has_keys, is_in_scope, not is_rebinding


def _lines_in_scope(name: VariablePath, file: str, tree: ast.Module) -> range:
    """The lines of `file` that can see the variable that `name` starts from."""
    if file != name.file:
        return range(0)
    scope = function_at(tree, name.first_line + 1) if name.first_line else tree
    return range(getattr(scope, "lineno", 1), getattr(scope, "end_lineno", sys.maxsize - 1) + 1)


class RetainerSearch:
    def __init__(self, observations: Observations) -> None:
        self._observations = observations
        self._user_code = observations.user_code
        # What earlier walks found, by each variable's path.
        self._peak_bytes: dict[str, int] | None = None  # None before the first walk.
        self._tensor_counts: dict[str, float] = {}
        self._value_bytes: dict[str, int] = {}
        self._graphs: dict[str, range] = {}
        self._adding_lines: dict[tuple[str, bool], _AddingLine] = {}  # Caches _find_adding_line().

    @disable_on_error("the variables that hold tensors could not be searched")
    def search(self, step: int, graphs_pile_up: bool) -> None:
        sizes = heap_walk.walk(self._roots(), self._user_code.is_user_file)
        self._log_tensor_retainers(sizes, step)
        self._log_value_retainer(sizes, step)
        self._log_graph_retainer(sizes, step, graphs_pile_up)

    def _roots(self) -> Iterator[tuple[VariablePath, Any]]:
        """The variables of the user's running functions, then those of their modules."""
        frames = list(self._user_code.user_frames())
        namespaces = [
            (frame.f_code.co_filename, frame.f_code.co_firstlineno, heap_walk.frame_variables(frame))
            for frame in frames
            if frame.f_code.co_name != "<module>"
        ]
        namespaces += [(file, 0, dict(variables)) for file, variables in self._user_code.user_modules()]
        for file, line, variables in namespaces:
            for name, value in variables.items():
                if isinstance(name, str) and not name.startswith("__") and heap_walk.is_worth_visiting(value):
                    yield VariablePath(name, file, line), value
        # The user may have passed a model to a trainer without keeping it in a variable.
        for model in heap_walk.modules_on_stack():
            model_file = getattr(sys.modules.get(type(model).__module__), "__file__", None)
            if model_file and self._user_code.is_user_file(model_file):
                yield VariablePath(type(model).__name__, model_file), model

    # Choosing the retainers.

    def _log_tensor_retainers(self, sizes: list[RetainedSize], step: int) -> None:
        """Log the variables whose tensors have grown the most beyond their earlier peaks."""
        earlier = self._peak_bytes
        self._peak_bytes = dict(earlier or {})
        for size in sizes:
            self._peak_bytes[size.path] = max(size.bytes, self._peak_bytes.get(size.path, 0))
        if earlier is not None:
            growths = [(size.bytes - earlier.get(size.path, 0), size) for size in sizes]
            # A collection grows with its parts. Among equal growths, the longest path is the most exact.
            growths.sort(key=lambda pair: (-pair[0], -len(pair[1].path)))
            for growth, size in growths[:_MAX_RETAINERS]:
                if growth > 0 and growth * _MIN_GROWTH_DIVISOR > size.bytes:
                    self._log(_engine.OBS_TENSOR_RETAINER, size, step, size.bytes)
        self._tensor_counts = {size.path: size.tensors for size in sizes}

    def _log_value_retainer(self, sizes: list[RetainedSize], step: int) -> None:
        """Of the variables whose numbers and strings grew by over half the most, log the longest path."""
        earlier = self._value_bytes
        self._value_bytes = {size.path: size.value_bytes for size in sizes}
        growths = [(size.value_bytes - earlier.get(size.path, size.value_bytes), size) for size in sizes]
        max_growth = max((growth for growth, _ in growths), default=0)
        if max_growth <= 0:
            return
        candidates = [size for growth, size in growths if growth * 2 > max_growth]
        retainer = max(candidates, key=lambda size: len(size.path))
        self._log(_engine.OBS_VALUE_RETAINER, retainer, step, retainer.value_bytes)

    def _has_longer_graph(self, size: RetainedSize) -> bool:
        """Whether the variable holds new nodes, and still holds nodes from before the previous walk."""
        earlier = self._graphs.get(size.path)
        return bool(earlier and size.graph.start < earlier.stop < size.graph.stop)

    def _log_graph_retainer(self, sizes: list[RetainedSize], step: int, graphs_pile_up: bool) -> None:
        """Log a variable that holds one of the longest graphs, preferring one that some line adds to.

        `graphs_pile_up` comes from probes on the model's output. A graph that the output is no part of,
        such as that of a moving average of the weights, shows only by growing between walks.
        """
        candidates = [size for size in sizes if graphs_pile_up or self._has_longer_graph(size)]
        self._graphs = {size.path: size.graph for size in sizes}
        max_length = max((len(size.graph) for size in candidates), default=0)
        if not max_length:
            return
        longest = [size for size in candidates if len(size.graph) * 2 > max_length]

        def preference(size: RetainedSize) -> tuple[bool, int]:
            has_line = self._adding_line(size, of_graphs=True).location is not None
            return has_line, len(size.path) if size.is_collection else 0

        retainer = max(longest[:_MAX_GRAPH_CANDIDATES], key=preference)
        self._log(_engine.OBS_GRAPH_RETAINER, retainer, step, len(retainer.graph))

    def _log(self, kind: int, size: RetainedSize, step: int, value: int) -> None:
        location, is_limited = self._adding_line(size, size.has_graphs)
        flags = 0
        if is_limited or size.is_bounded:
            flags |= _engine.OBS_BOUNDED
        if size.has_graphs:
            flags |= _engine.OBS_WITH_GRAPH
        if size.has_only_scalars and size.tensors > 0:
            flags |= _engine.OBS_SCALARS
        if kind == _engine.OBS_TENSOR_RETAINER and self._was_replaced(size):
            flags |= _engine.OBS_REPLACED
        location = location or self._find_definition(size.path)
        self._observations.log(kind, location, size.path, "", step, value, flags)

    # Finding their lines.

    def _nodes_near(self, name: str) -> Iterator[tuple[str, ast.AST]]:
        """Each syntax node, with its filename, on the user's lines that contain `name`."""
        for file, nodes in self._user_code.nodes_mentioning({name}):
            for node in nodes:
                yield file, node

    def _adding_line(self, size: RetainedSize, of_graphs: bool) -> _AddingLine:
        key = size.path, of_graphs
        if key not in self._adding_lines:
            self._adding_lines[key] = self._find_adding_line(size, of_graphs)
        return self._adding_lines[key]

    def _find_adding_line(self, size: RetainedSize, of_graphs: bool) -> _AddingLine:
        candidates: list[tuple[tuple[bool, ...], Place, VariablePath]] = []
        is_limited = False
        for name in size.names[:_MAX_NAMES]:
            container = container_name(name.path)
            for file, tree in self._user_code.trees_containing({container}):
                in_scope = _lines_in_scope(name, file, tree)
                for node in self._user_code.file(file).nodes_mentioning({container}):
                    is_limited |= container_writes.limits_length(node, container)
                    if isinstance(node, ast.stmt) and container_writes.adds_to(node, container):
                        rank = _rank_statement(node, name, node.lineno in in_scope, of_graphs)
                        candidates.append((rank, (file, node.lineno), name))
        if not candidates:
            return _AddingLine(None, is_limited)
        _, location, name = max(candidates, key=lambda candidate: candidate[0])
        self._log_caller(location, name)
        return _AddingLine(location, is_limited)

    def _log_caller(self, location: Place, name: VariablePath) -> None:
        """If `location` is in a method, such as a meter's update(), relate to it the line that calls it."""
        filename, line = location
        tree = self._user_code.file(filename).tree
        method = getattr(function_at(tree, line), "name", "") if tree else ""
        owner = container_name(name.path.rpartition(".")[0])
        if not method or owner in ("", "self"):
            return
        for file, node in self._nodes_near(owner):
            if isinstance(node, ast.Expr) and method in container_writes.methods_called_on(node, owner):
                self._observations.log_related((file, node.lineno), "they are handed over here", location)
                return

    def _find_definition(self, path: str) -> Place | None:
        """Where the variable is defined, for one that no statement adds to, such as a cached function."""
        name = container_name(path)
        for file, node in self._nodes_near(name):
            if isinstance(node, ast.FunctionDef) and node.name == name:
                return file, node.decorator_list[0].lineno if node.decorator_list else node.lineno
            if isinstance(node, ast.Assign | ast.AnnAssign) and container_writes.assigns(node, name):
                return file, node.lineno
        return None

    def _was_replaced(self, size: RetainedSize) -> bool:
        """Whether larger tensors replaced the old ones: no more of them, and no line concatenates them."""
        if size.tensors > self._tensor_counts.get(size.path, 0 if size.is_collection else 1):
            return False
        containers = {container_name(name.path) for name in size.names[:_MAX_NAMES]}
        return not any(
            isinstance(node, ast.Assign)
            and container_writes.adds_to(node, container)
            and container_writes.concatenates(node, container)
            for container in containers
            for _, node in self._nodes_near(container)
        )
