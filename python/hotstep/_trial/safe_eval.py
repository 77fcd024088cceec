"""Evaluates expressions with a frame's variables, without side effects.

It runs none of the user's code except `__len__`, and advances no iterator. Whatever it cannot evaluate on
those terms raises: `Unknown`, or the error that Python would give.
"""

from __future__ import annotations

import ast
import builtins
import inspect
import itertools
import math
import operator
import sys
from collections import ChainMap
from collections.abc import Callable, Mapping
from types import FrameType, FunctionType
from typing import Any

from .._source.ast_utils import dotted
from .user_files import is_user_file

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
}
_NUMERIC_FUNCTIONS = (int, min, max, round, range, math.ceil, math.floor)
_SAME_LENGTH_FUNCTIONS = (enumerate, reversed, sorted, list, tuple, iter)


class Unknown(Exception):
    pass


def frame_locals(frame: FrameType) -> dict[str, Any]:
    """A copy of a function's variables. Empty for a module's frame."""
    if not frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        return {}
    snapshot = frame.f_locals
    variables = dict(snapshot)
    # Before Python 3.13 the frame keeps the snapshot, and with it this step's tensors. The three references
    # are the frame's, `snapshot` and the argument; a fourth means that the script holds its locals().
    if sys.version_info < (3, 13) and sys.getrefcount(snapshot) == 3:
        snapshot.clear()
    return variables


def _runs_user_code(member: object) -> bool:
    """Whether calling a class's member, or getting it as a property, starts in one of the user's files."""
    if issubclass(type(member), property):
        member = member.fget  # type: ignore[attr-defined]
    return type(member) is FunctionType and is_user_file(member.__code__.co_filename)


def _attribute(value: object, name: str) -> Any:
    member = inspect.getattr_static(value, name, None)
    getters = [inspect.getattr_static(type(value), "__getattribute__", None)]
    if member is None:
        getters.append(inspect.getattr_static(value, "__getattr__", None))
    elif type(member) is not FunctionType and hasattr(type(member), "__get__"):
        getters += [member, type(member).__get__, inspect.getattr_static(member, "func", None)]
    if any(map(_runs_user_code, getters)):
        raise Unknown
    return getattr(value, name)


def _is_array(value: object) -> bool:
    kind = type(value)
    return kind.__module__ in ("torch", "numpy") and kind.__name__ in ("Tensor", "ndarray")


def _item(container: Any, key: Any) -> Any:
    kind = type(container)
    if not isinstance(key, int | str | slice) or _runs_user_code(kind.__getitem__):
        raise Unknown
    if issubclass(kind, Mapping):
        is_safe = key in container  # A defaultdict would add it.
    else:
        is_safe = issubclass(kind, list | tuple | range) or _is_array(container)
    if not is_safe:
        raise Unknown
    return container[key]


def _is_among(function: object, functions: tuple[object, ...]) -> bool:
    return any(function is each for each in functions)


class Evaluator:
    def __init__(self, *namespaces: dict[str, Any]) -> None:
        """The innermost namespace comes first."""
        self._variables = ChainMap(*namespaces, vars(builtins))

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._variables[name]
            case ast.Attribute(base, name):
                return _attribute(self.value(base), name)
            case ast.Subscript(base, key):
                return _item(self.value(base), self.value(key))
            case ast.Slice(lower, upper, step):
                return slice(*(each and self.value(each) for each in (lower, upper, step)))
            case ast.BinOp(left, operation, right):
                return _OPERATORS[type(operation)](self.number(left), self.number(right))
            case ast.UnaryOp(operation, operand):
                return _OPERATORS[type(operation)](self.number(operand))
            case ast.Call(ast.Attribute(base, "size"), [axis], []) if _is_array(array := self.value(base)):
                return array.shape[self.number(axis)]
            case ast.Call(callee, arguments, []):
                function = self.value(callee)
                if function is len:
                    return self.length(arguments[0])
                if _is_among(function, _NUMERIC_FUNCTIONS):
                    return function(*map(self.number, arguments))
        raise Unknown

    def number(self, node: ast.expr) -> Any:
        value = self.value(node)
        if not issubclass(type(value), int | float) and type(value).__module__ != "numpy":
            raise Unknown
        return value

    def length(self, node: ast.expr) -> int:
        """How many items a loop over `node` gets."""
        if isinstance(node, ast.List | ast.Tuple):
            return sum(self.length(each.value) if isinstance(each, ast.Starred) else 1 for each in node.elts)
        if isinstance(node, ast.Call):
            return self._length_of_call(node)
        return len(self.value(node))

    def _length_of_call(self, call: ast.Call) -> int:
        arguments = call.args
        match call:
            case ast.Call(ast.Attribute(base, "split"), [size], []) if dotted(base) != "torch":
                return math.ceil(self.length(base) / self.number(size))  # type: ignore[no-any-return]
            case ast.Call(ast.Attribute(base, "items" | "keys" | "values" | "tolist"), [], []):
                return self.length(base)
            case ast.Call(ast.Attribute(ast.Name("torch"), "randperm"), [count]):
                return int(self.number(count))
        function = self.value(call.func)
        if _is_among(function, _SAME_LENGTH_FUNCTIONS):
            return self.length(arguments[0])
        if function is zip:
            return min(map(self.length, arguments))
        if function is itertools.islice:
            bounds = slice(*map(self.value, arguments[1:]))
            try:
                available = self.length(arguments[0])
            except Exception:
                available = operator.index(bounds.stop)  # An endless stream is cut to this.
            return len(range(available)[bounds])
        if isinstance(function, type | FunctionType) and function.__module__.partition(".")[0] == "tqdm":
            return self._length_of_progress_bar(call, function.__name__)
        return len(self.value(call))

    def _length_of_progress_bar(self, call: ast.Call, name: str) -> int:
        if name.endswith("range"):
            return len(range(*map(self.number, call.args)))
        keywords = {each.arg: each.value for each in call.keywords}
        try:
            return self.length(call.args[0] if call.args else keywords["iterable"])
        except Exception:
            return int(self.number(keywords["total"]))
