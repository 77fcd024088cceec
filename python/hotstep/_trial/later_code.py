"""Which of the user's lines may still run, given where the training thread is.

A line may run if it lies ahead of a running frame or in one of its loops, or if its function may be called:
by a library, or from a line that may run. Methods are matched by name alone. The search goes backwards from
the line in question, so it parses only the files that mention those names.
"""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from .._source.ast_utils import dotted, header, header_lines, last_part, nodes_on, root
from .user_files import (
    CONSTRUCTORS,
    Function,
    Place,
    function_around,
    inside_lambdas,
    matching_lines,
    parsed,
    scopes_around,
    statements_in_frame,
)

_SETUP_HOOKS = ("setup", "prepare_data", "configure_", "reset_parameters", "_init_weights")
# These use a function at once or wrap it in place. Any other that is given one may keep it and call it later.
_PLAIN_CALLERS = {"apply", "map", "filter", "sorted"}
_PLAIN_DECORATORS = {
    "staticmethod", "classmethod", "property", "no_grad", "inference_mode", "autocast", "compile", "script",
    "cache", "lru_cache", "contextmanager", "dataclass",
}  # fmt: skip


def _first_line_ahead(place: Place) -> int:
    """The first line that a frame which is at `place` may still run."""
    around = statements_in_frame(place)
    for statement, _ in around:
        if isinstance(statement, ast.For | ast.AsyncFor | ast.While):
            return statement.lineno
    if not around:
        return place[1]
    current = around[-1][0]
    repeats = any(isinstance(node, ast.comprehension) for part in header(current) for node in ast.walk(part))
    return current.lineno if repeats else header_lines(current)[1] + 1


def _name_in(node: ast.AST) -> object:
    """The name that a node refers to. A string may be meant for getattr()."""
    if isinstance(node, ast.Name):
        return node.id if isinstance(node.ctx, ast.Load) else None
    if isinstance(node, ast.Attribute):
        return None if root(node.value) == "super" and node.attr != "__init__" else node.attr
    if isinstance(node, ast.alias):
        return node.name if node.asname else None
    return node.value if isinstance(node, ast.Constant) else None


def _may_mean_function(node: ast.AST, path: str, defined_in: str) -> bool:
    """Whether a mention in `path` may mean a plain function, as `model.train()` and "train" do not."""
    if isinstance(node, ast.Attribute):
        module = last_part(dotted(node.value))
        is_alias = f" as {module}\n" in parsed(path).text
        return is_alias or module in os.path.splitext(defined_in)[0].split("/")[-2:]
    if isinstance(node, ast.Name) and path != defined_in:
        return bool(re.search(rf"import (\*|(\([^)]*|.*)\b{node.id}\b)", parsed(path).text))
    return not isinstance(node, ast.Constant)


def _is_registered(scope: Function | ast.ClassDef) -> bool:
    return any(last_part(root(each)) not in _PLAIN_DECORATORS for each in scope.decorator_list)


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


class _Mention(NamedTuple):
    place: Place
    node: ast.AST
    is_kept: bool  # It is not a plain call, so the function may be called from anywhere afterwards.


class LaterCode:
    def __init__(
        self,
        running: list[Place],
        paths: Iterable[str],
        is_ignored: Callable[[Place], bool] = lambda _: False,
    ) -> None:
        """`running` has the user's frames, innermost first. What only ignored lines call is ignored too."""
        self._paths = list(paths)
        self._is_ignored = is_ignored
        self._ahead = [(place[0], function_around(place), _first_line_ahead(place)) for place in running]
        # A launcher calls the outermost function once, even if it got it as a value or through a decorator.
        self._main = next((function for _, function, _ in reversed(self._ahead) if function), None)

    def _mentions(self, name: str) -> Iterator[_Mention]:
        pattern = re.compile(rf"{re.escape(name)}\b")
        for path in self._paths:
            lines = matching_lines(path, pattern)
            tree = parsed(path).tree if lines else None
            nodes = list(nodes_on(tree, lines)) if tree else []
            deferred = inside_lambdas(nodes)
            used_at_once: list[ast.AST] = []
            for node in nodes:
                if isinstance(node, ast.Call):
                    used_at_once.append(node.func)
                    if last_part(dotted(node.func)) in _PLAIN_CALLERS:
                        used_at_once += node.args
                elif isinstance(node, ast.ClassDef):
                    used_at_once += node.bases
                elif _name_in(node) == name:
                    is_kept = node not in used_at_once or node in deferred
                    yield _Mention((path, getattr(node, "lineno", 1)), node, is_kept)

    def _is_mentioned(self, name: str) -> bool:
        return next(self._mentions(name), None) is not None

    def is_unused(self, place: Place) -> bool:
        """Whether the line is in a function or class that nothing mentions and no library can call."""
        scopes = scopes_around(place)
        if function_around(place) is None:
            return False
        for outer, scope in zip([None, *scopes], scopes, strict=False):
            is_hook = isinstance(outer, ast.ClassDef) and (bool(outer.bases) or _is_special(scope.name))
            if not is_hook and not _is_registered(scope) and not self._is_mentioned(scope.name):
                return True
        return False

    def _is_hook(self, function: Function, owner: ast.ClassDef) -> bool:
        """Whether a library or Python itself may call this method during training."""
        name = function.name
        if name in CONSTRUCTORS or name.startswith(_SETUP_HOOKS):
            return False
        if _is_special(name) or name == "forward" or name.startswith("on_"):
            return True
        return bool(owner.bases) and not self._is_mentioned(name)

    def is_ahead(self, place: Place) -> bool:
        """Whether a frame that is running now may still come to the line."""
        path, line = place
        function = function_around(place)
        return any((path, function) == (file, scope) and line >= first for file, scope, first in self._ahead)

    def _callers(self, function: Function, place: Place) -> list[Place] | None:
        """The places that call the function around `place`. None if it may be called from anywhere."""
        scopes = scopes_around(place)
        owner = [None, *scopes][scopes.index(function)]
        if not isinstance(owner, ast.ClassDef):
            mentions = [
                each
                for each in self._mentions(function.name)
                if _may_mean_function(each.node, each.place[0], place[0])
            ]
        elif self._is_hook(function, owner):
            return None
        elif function.name in CONSTRUCTORS:
            return [each.place for each in self._mentions(owner.name)]
        else:
            mentions = [
                each for each in self._mentions(function.name) if isinstance(each.node, ast.Attribute)
            ]
        is_kept = _is_registered(function) or any(each.is_kept for each in mentions)
        return None if is_kept and function is not self._main else [each.place for each in mentions]

    def may_run(self, place: Place) -> bool:
        pending, seen = [place], set()
        while pending:
            place = pending.pop()
            if self._is_ignored(place):
                continue
            if self.is_ahead(place):
                return True
            function = function_around(place)
            if function and function not in seen:
                seen.add(function)
                callers = self._callers(function, place)
                if callers is None:
                    return True
                pending += callers
        return False
