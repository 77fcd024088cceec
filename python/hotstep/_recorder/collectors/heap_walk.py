"""Which of the user's variables hold tensors, and how many. It walks from their frames and modules, runs none
of their code, and keeps nothing alive."""

from __future__ import annotations

import functools
import gc
import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import islice
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import torch

_MOST_OBJECTS = 40000
_MOST_IN_HOLDING = 2000
_SAMPLES = 48
_FEW = 12
_DEEPEST = 12
_LONGEST_DESCENT = 4000
_LEAST_VALUE_BYTES = 1 << 16
_VALUES = (str, bytes, int, float)
_PLAIN = (*_VALUES, complex, type(None), ModuleType, CodeType, FrameType)
_SEQUENCES = (list, tuple, set, frozenset, deque)
_CACHE = type(functools.cache(len))
_OPTIMIZED = 1  # The flag of a code object whose variables are in no dict.


class Name(NamedTuple):
    """How the user would write it, and the file and lines of the function in which its last part is a
    variable."""

    path: str
    file: str
    first_line: int = 0

    def then(self, part: str) -> Name:
        return self._replace(path=self.path + part)


def variables(frame: FrameType) -> dict[str, Any]:
    """Before Python 3.13, reading a function's variables leaves it with a copy of them, which would keep them
    alive."""
    code, view = frame.f_code, frame.f_locals
    copy = dict(view)
    if code.co_flags & _OPTIMIZED and type(view) is dict and sys.getrefcount(view) == 3 and not frame.f_trace:
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            view.pop(name, None)
    return copy


def modules_on_stack() -> list[torch.nn.Module]:
    found: list[torch.nn.Module] = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code.co_varnames[:1] == ("self",) and _is(
            owner := variables(frame).get("self"), torch.nn.Module
        ):
            found.append(owner)
        frame = frame.f_back
    return found


def _is(value: object, kinds: Any) -> bool:
    """isinstance() would ask a proxy for its class."""
    return issubclass(type(value), kinds)


def _is_array(value: object) -> bool:
    return _is(value, torch.Tensor) or (
        type(value).__name__ == "ndarray" and type(value).__module__ == "numpy"
    )


def _attributes(value: object) -> dict[str, Any]:
    try:
        found = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return dict(found)


def _block(array: Any) -> tuple[int, int]:
    """The address and size of the memory that a tensor or an array keeps alive."""
    while not _is(array, torch.Tensor) and _is_array(array.base):
        array = array.base
    if not _is(array, torch.Tensor):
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
    """The size of a number, a text, or a long list of them, going by its ends. Of anything else, 0."""
    if type(value) in (list, tuple) and len(value) > _FEW and {type(value[0]), type(value[-1])} <= {*_VALUES}:
        return sys.getsizeof(value) + len(value) * sys.getsizeof(value[-1])
    return sys.getsizeof(value) if type(value) in _VALUES else 0


def _oldest_node(node: Any) -> int:
    """Always towards the oldest parent, so that a chain of sums is crossed in one node a step."""
    for _ in range(_LONGEST_DESCENT):
        parents = [
            each for each, _ in node.next_functions if each is not None and not hasattr(each, "variable")
        ]
        if not parents:
            break
        node = min(parents, key=lambda each: each._sequence_nr())
    return int(node._sequence_nr())


class Holding:
    """The tensors, numbers and texts in one variable. Of a long collection only a sample is looked at."""

    def __init__(self, names: list[Name], value: Any) -> None:
        self.names = names
        self.is_bounded = _is(value, deque) and value.maxlen is not None
        self.is_collection = not _is_array(value)
        self.objects = self.value_bytes = 0
        self.has_graphs, self.has_only_scalars = False, True
        self._nodes: list[Any] = []
        items = _items(value) if self.is_collection else [value]
        items = [each for each in items if not _has_own_name(value, each)] if len(items) <= _FEW else items
        blocks: Counter[tuple[int, int]] = Counter()
        looked_at = 0
        for item in items[:: -(-len(items) // _SAMPLES) or 1]:
            blocks.update(self._blocks_in(item))
            looked_at += 1
            if self.objects > _MOST_IN_HOLDING:
                break
        scale = len(items) / max(1, looked_at)
        self.bytes = int(sum(size * (scale if users == 1 else 1) for (_, size), users in blocks.items()))
        self.tensors = blocks.total() * scale
        self.value_bytes = int(self.value_bytes * scale)
        self.graph = self._span() if self._nodes else range(0)
        del self._nodes

    def _blocks_in(self, item: object) -> set[tuple[int, int]]:
        blocks, pending, seen = set(), [item], set[int]()
        while pending and len(seen) < _MOST_IN_HOLDING:
            value: Any = pending.pop()
            self.value_bytes += (size := _value_bytes(value))
            if size or _is(value, (*_PLAIN, type, FunctionType)) or id(value) in seen:
                continue
            seen.add(id(value))
            if not _is_array(value):
                pending += gc.get_referents(value)[:_MOST_IN_HOLDING]
                continue
            blocks.add(block := _block(value))
            self.has_only_scalars &= block[1] <= 8
            if type(value) is torch.Tensor and value.grad_fn is not None:
                self.has_graphs = True
                self._nodes.append(value.grad_fn)
        self.objects += len(seen) + 1
        return blocks

    def _span(self) -> range:
        """Autograd's numbers, from the oldest node that is held to the newest."""
        nodes = sorted(self._nodes, key=lambda node: node._sequence_nr())
        return range(_oldest_node(nodes[0]), int(nodes[-1]._sequence_nr()) + 1)


def _items(collection: Any) -> list[Any]:
    if _is(collection, dict):
        return list(dict.values(collection))
    if _is(collection, _CACHE):
        return [each for each in gc.get_referents(collection) if not _is(each, dict)] + [
            item for each in gc.get_referents(collection) if _is(each, dict) for item in _items(each)
        ]
    kind: Any = next(kind for kind in _SEQUENCES if _is(collection, kind))
    return list(kind.__iter__(collection))


def _is_collection(value: object) -> bool:
    return _is(value, (dict, _CACHE, *_SEQUENCES))


def _has_own_name(collection: object, item: object) -> bool:
    """In a short collection an object, such as a callback, is counted by its attributes."""
    return _is(collection, list | tuple | dict) and not (_is_collection(item) or _is_array(item))


def _parts(name: Name, value: Any, is_users: Any) -> Iterator[tuple[Name, Any]]:
    """Those that have names of their own."""
    if _is(value, FunctionType):
        code = value.__code__
        if is_users(code.co_filename):
            cells = (next(iter(gc.get_referents(cell)), None) for cell in value.__closure__ or ())
            arguments = code.co_varnames[: code.co_argcount]
            named = [
                *zip(code.co_freevars, cells, strict=False),
                *zip(arguments[::-1], (value.__defaults__ or ())[::-1], strict=False),
            ]
            yield from ((Name(word, code.co_filename, code.co_firstlineno), part) for word, part in named)
    elif _is(value, MethodType):
        yield name, value.__self__
    elif _is(value, dict) and dict.__len__(value) <= _FEW:
        for key, part in list(dict.items(value)):
            if type(key) is str or _has_own_name(value, part):
                yield name.then(f"[{key!r}]" if type(key) is str else "[...]"), part
    elif _is(value, list | tuple) and len(items := _items(value)) <= _FEW:
        yield from ((name.then(f"[{n}]"), part) for n, part in enumerate(items) if _has_own_name(value, part))
    elif _is(value, type):
        if is_users(getattr(sys.modules.get(value.__module__), "__file__", None) or "<built-in>"):
            yield from ((name.then(f".{word}"), part) for word, part in list(vars(value).items()))
    elif not _is_collection(value):
        attributes = _attributes(value)
        if _is(value, torch.nn.Module):
            attributes |= attributes.pop("_modules", {}) | attributes.pop("_buffers", {})
        yield from ((name.then(f".{word}"), part) for word, part in attributes.items())


def take(roots: Iterable[tuple[Name, Any]], is_users: Any) -> list[Holding]:
    """Breadth first, so that each object goes by its shortest name, and by others too."""
    pending = deque((name, value, 0) for name, value in roots)
    names: dict[int, list[Name]] = {}
    holdings, objects = [], 0
    while pending and objects < _MOST_OBJECTS:
        name, value, depth = pending.popleft()
        objects += 1
        if id(value) in names:
            names[id(value)].append(name)
            continue
        names[id(value)] = [name]
        if _is_array(value) or _is_collection(value):
            holding = Holding(names[id(value)], value)
            objects += holding.objects
            if holding.bytes or holding.has_graphs or holding.value_bytes > _LEAST_VALUE_BYTES:
                holdings.append(holding)
        if depth < _DEEPEST and not _is_array(value):
            parts = islice(_parts(name, value, is_users), _MOST_IN_HOLDING)
            pending += [(each, part, depth + 1) for each, part in parts if is_of_interest(part)]
    return holdings


def is_of_interest(value: Any) -> bool:
    return not _is(value, (*_PLAIN, torch.nn.Parameter)) and not (
        type(value).__name__ in ("dict", "OrderedDict", "list", "set") and not value
    )
