"""Walks the heap from the user's variables, and measures the tensors, graphs and values that each retains.

The walk runs none of the user's code and keeps nothing alive. Its cost is bounded by the limits below.
"""

from __future__ import annotations

import functools
import gc
import math
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from types import CellType, CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import torch

from ... import _engine
from ..._torch import compat
from ..._torch.model_info import node_of

_MAX_OBJECTS = 40000  # In a whole walk.
_MAX_OBJECTS_PER_VARIABLE = 2000
_MAX_SAMPLED_ITEMS = 48  # Of one collection.
_MAX_SHORT_LENGTH = 12  # The items of a collection up to this long get paths of their own.
_MAX_DEPTH = 12
_MAX_GRAPH_DESCENT = 4000
_MIN_VALUE_BYTES = 1 << 16
_MAX_SCALAR_BYTES = 8
_VALUE_TYPES = (str, bytes, int, float)
_LEAF_TYPES = (*_VALUE_TYPES, complex, type(None), ModuleType, CodeType, FrameType)
_SEQUENCE_TYPES = (list, tuple, set, frozenset, deque)
_CACHE_TYPE = type(functools.cache(len))
_CO_OPTIMIZED = 1  # The flag of a code object whose variables are not stored in a dict.

Block = tuple[int, int]  # The address and the size in bytes of an array's memory.
IsUserFile = Callable[[str], bool]


class VariablePath(NamedTuple):
    path: str  # As the user would write it, such as `trainer.history['loss']`.
    file: str  # The file of the variable that the path starts from.
    first_line: int = 0  # Where that variable's function begins; 0 for a global.

    def extended(self, suffix: str) -> VariablePath:
        return self._replace(path=self.path + suffix)


def frame_variables(frame: FrameType) -> dict[str, Any]:
    """A copy of the frame's variables. An unset one may be None."""
    code = frame.f_code
    if sys.version_info >= (3, 13) or not code.co_flags & _CO_OPTIMIZED:
        return dict(frame.f_locals)
    cells = (*code.co_cellvars, *code.co_freevars)
    names: Iterable[str] = (*code.co_varnames, *cells)
    if sys.version_info >= (3, 11):  # An argument that is a cell has one slot.
        names = dict.fromkeys(names)
    slots = zip(names, _engine.frame_slots(frame), strict=False)
    return {
        name: _content_of(value) if name in cells and type(value) is CellType else value
        for name, value in slots
    }


def _content_of(cell: CellType) -> object:
    return next(iter(gc.get_referents(cell)), None)


def modules_on_stack() -> list[torch.nn.Module]:
    """The modules that are `self` in a running method, innermost first."""
    modules: list[torch.nn.Module] = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code.co_varnames[:1] == ("self",):
            owner = frame_variables(frame).get("self")
            if _has_type(owner, torch.nn.Module):
                modules.append(owner)
        frame = frame.f_back
    return modules


def _has_type(value: object, kinds: Any) -> bool:
    """Like isinstance(), which would run a proxy's __class__ property."""
    return issubclass(type(value), kinds)


def _is_array(value: object) -> bool:
    """Whether it is a tensor or a NumPy array."""
    kind = type(value)
    return issubclass(kind, torch.Tensor) or (kind.__name__ == "ndarray" and kind.__module__ == "numpy")


def _is_collection(value: object) -> bool:
    return _has_type(value, (dict, _CACHE_TYPE, *_SEQUENCE_TYPES))


def is_worth_visiting(value: Any) -> bool:
    if _has_type(value, (*_LEAF_TYPES, torch.nn.Parameter)):
        return False
    return type(value).__name__ not in ("dict", "OrderedDict", "list", "set") or bool(value)


def _items(collection: Any) -> list[Any]:
    """The values of a dict, a sequence or a functools cache, read without a subclass's methods."""
    if _has_type(collection, dict):
        return list(dict.values(collection))
    if _has_type(collection, _CACHE_TYPE):
        referents = gc.get_referents(collection)
        direct = [each for each in referents if not _has_type(each, dict)]
        return direct + [item for each in referents if _has_type(each, dict) for item in _items(each)]
    kind: Any = next(kind for kind in _SEQUENCE_TYPES if _has_type(collection, kind))
    return list(kind.__iter__(collection))


def _is_measured_apart(collection: object, item: object) -> bool:
    """Whether an item of a short collection, such as a callback, is measured by its own attributes."""
    return _has_type(collection, list | tuple | dict) and not (_is_collection(item) or _is_array(item))


def _block_of(array: Any) -> Block:
    """The memory that a tensor or an array keeps alive, or (0, 0) if that is unknown."""
    while not _has_type(array, torch.Tensor) and _is_array(array.base):
        array = array.base
    if not _has_type(array, torch.Tensor):
        return id(array), array.nbytes
    if (
        type(array) not in (torch.Tensor, torch.nn.Parameter)
        or array.layout is not torch.strided
        or array.is_nested
    ):
        return 0, 0
    try:
        storage = array.untyped_storage()
        return storage.data_ptr(), storage.nbytes()
    except RuntimeError:  # A tensor inside a functional transform has no memory of its own.
        return 0, 0


def _value_bytes(value: Any) -> int:
    """The size of a number or a string, or of a long list that begins and ends with such. Otherwise 0."""
    if type(value) in _VALUE_TYPES:
        return sys.getsizeof(value)
    is_long_list = type(value) in (list, tuple) and len(value) > _MAX_SHORT_LENGTH
    if is_long_list and type(value[0]) in _VALUE_TYPES and type(value[-1]) in _VALUE_TYPES:
        return sys.getsizeof(value) + len(value) * sys.getsizeof(value[-1])
    return 0


def _sequence_number(node: Any) -> int:
    """Autograd numbers its nodes in the order of their creation."""
    return int(compat.NODE_SEQUENCE_NUMBER.require_from(node)())


def _oldest_ancestor(node: Any) -> Any:
    """Follows the oldest parent each time, so a running sum costs one node for each step that it spans."""
    for _ in range(_MAX_GRAPH_DESCENT):
        parents = [
            each for each, _ in node.next_functions if each is not None and not hasattr(each, "variable")
        ]
        if not parents:
            break
        node = min(parents, key=_sequence_number)
    return node


def _graph_range(nodes: list[Any]) -> range:
    """The sequence numbers from the oldest node that `nodes` keep alive to the newest. Empty if unknown."""
    if not nodes:
        return range(0)
    try:
        nodes = sorted(nodes, key=_sequence_number)
    except compat.MissingNameError as error:
        error.name.report_missing()
        return range(0)
    return range(_sequence_number(_oldest_ancestor(nodes[0])), _sequence_number(nodes[-1]) + 1)


class RetainedSize:
    """What one array or collection keeps alive. For a long collection, it is scaled up from a sample."""

    def __init__(self, names: list[VariablePath], value: Any) -> None:
        self.names = names  # The shortest first. The walk appends to the list as it finds more.
        self.is_bounded = _has_type(value, deque) and value.maxlen is not None
        self.is_collection = not _is_array(value)
        self.objects_visited = 0
        self.value_bytes = 0  # Of Python's numbers and strings.
        self.has_only_scalars = True

        items = _items(value) if self.is_collection else [value]
        if len(items) <= _MAX_SHORT_LENGTH:
            items = [each for each in items if not _is_measured_apart(value, each)]
        stride = max(1, math.ceil(len(items) / _MAX_SAMPLED_ITEMS))
        sharers: Counter[Block] = Counter()  # How many sampled items hold each block.
        nodes: list[Any] = []
        sampled = 0
        for item in items[::stride]:
            sharers.update(self._visit(item, nodes))
            sampled += 1
            if self.objects_visited > _MAX_OBJECTS_PER_VARIABLE:
                break

        scale = len(items) / max(1, sampled)
        # A block that several items share is not scaled: the other items probably share it too.
        self.bytes = int(sum(size * (scale if count == 1 else 1) for (_, size), count in sharers.items()))
        self.tensors = sharers.total() * scale
        self.value_bytes = int(self.value_bytes * scale)
        self.has_graphs = bool(nodes)
        self.graph = _graph_range(nodes)

    @property
    def path(self) -> str:
        return self.names[0].path

    def _visit(self, item: object, nodes: list[Any]) -> set[Block]:
        """Returns the blocks that `item` refers to at any depth. Appends their autograd nodes to `nodes`."""
        blocks: set[Block] = set()
        seen: set[int] = set()
        pending = [item]
        while pending and len(seen) < _MAX_OBJECTS_PER_VARIABLE:
            value: Any = pending.pop()
            size_bytes = _value_bytes(value)
            self.value_bytes += size_bytes
            if size_bytes or _has_type(value, (*_LEAF_TYPES, type, FunctionType)) or id(value) in seen:
                continue
            seen.add(id(value))
            if not _is_array(value):
                pending += gc.get_referents(value)[:_MAX_OBJECTS_PER_VARIABLE]
                continue
            block = _block_of(value)
            blocks.add(block)
            self.has_only_scalars &= block[1] <= _MAX_SCALAR_BYTES
            if type(value) is torch.Tensor and (node := node_of(value)) is not None:
                nodes.append(node)
        self.objects_visited += len(seen) + 1
        return blocks


def _attributes(value: object) -> dict[str, Any]:
    """A copy of an object's attributes. For a module, that includes its submodules and buffers."""
    try:
        attributes = dict(object.__getattribute__(value, "__dict__"))
    except AttributeError:
        return {}
    if _has_type(value, torch.nn.Module):
        is_initialized = "training" in attributes
        for name in (compat.MODULE_CHILDREN, compat.MODULE_BUFFERS):
            if is_initialized and name.attribute not in attributes:
                name.report_missing()
            attributes.update(attributes.pop(name.attribute, {}).items())  # A scripted module's are no dicts.
    return attributes


def _captured_variables(function: FunctionType) -> Iterator[tuple[VariablePath, Any]]:
    """The variables in a function's closure, and the defaults of its arguments."""
    code = function.__code__
    cell_values = map(_content_of, function.__closure__ or ())
    arguments = code.co_varnames[: code.co_argcount]
    captured = [
        *zip(code.co_freevars, cell_values, strict=False),
        *zip(reversed(arguments), reversed(function.__defaults__ or ()), strict=False),
    ]
    for variable, value in captured:
        yield VariablePath(variable, code.co_filename, code.co_firstlineno), value


def _children(name: VariablePath, value: Any, is_user_file: IsUserFile) -> Iterator[tuple[VariablePath, Any]]:
    """The parts of `value` that get paths of their own."""
    if _has_type(value, FunctionType):
        if is_user_file(value.__code__.co_filename):
            yield from _captured_variables(value)
    elif _has_type(value, MethodType):
        yield name, value.__self__
    elif _has_type(value, dict) and dict.__len__(value) <= _MAX_SHORT_LENGTH:
        for key, item in list(dict.items(value)):
            if type(key) is str:
                yield name.extended(f"[{key!r}]"), item
            elif _is_measured_apart(value, item):
                yield name.extended("[...]"), item
    elif _has_type(value, list | tuple) and len(items := _items(value)) <= _MAX_SHORT_LENGTH:
        for index, item in enumerate(items):
            if _is_measured_apart(value, item):
                yield name.extended(f"[{index}]"), item
    elif _has_type(value, type):
        if is_user_file(getattr(sys.modules.get(value.__module__), "__file__", None) or "<built-in>"):
            for attribute, part in list(vars(value).items()):
                yield name.extended(f".{attribute}"), part
    elif not _is_collection(value):
        for attribute, part in _attributes(value).items():
            yield name.extended(f".{attribute}"), part


def walk(roots: Iterable[tuple[VariablePath, Any]], is_user_file: IsUserFile) -> list[RetainedSize]:
    """Measure each array and collection that `roots` lead to, and return those that retain anything.

    The walk is breadth first, so an object's first name is its shortest.
    """
    pending = deque((name, value, 0) for name, value in roots)
    names: dict[int, list[VariablePath]] = {}  # By the id of an object.
    sizes = []
    objects_visited = 0
    while pending and objects_visited < _MAX_OBJECTS:
        name, value, depth = pending.popleft()
        objects_visited += 1
        if id(value) in names:
            names[id(value)].append(name)
            continue
        names[id(value)] = [name]
        if _is_array(value) or _is_collection(value):
            size = RetainedSize(names[id(value)], value)
            objects_visited += size.objects_visited
            if size.bytes or size.has_graphs or size.value_bytes > _MIN_VALUE_BYTES:
                sizes.append(size)
        if depth < _MAX_DEPTH and not _is_array(value):
            children = islice(_children(name, value, is_user_file), _MAX_OBJECTS_PER_VARIABLE)
            pending += [(path, child, depth + 1) for path, child in children if is_worth_visiting(child)]
    return sizes
