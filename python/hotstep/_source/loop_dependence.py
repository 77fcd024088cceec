"""Whether a loop has a vector form: that is, whether its passes are free of each other.

A loop over time steps or layers hands a value from one pass to the next, and has none. A running total does
not count as that, and nor does filling in a result. When in doubt, a loop is not free.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from .ast_utils import dotted, header, is_part_of, root, statements, targets, touches

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_FOLDS = {"cat", "concat", "stack", "vstack", "hstack", "max", "min", "maximum", "minimum"}
_METADATA = {"shape", "size", "dtype", "device", "ndim"}

_LOOPING_FUNCTIONS = {"map", "starmap", "itertools.starmap", "filter", "sum", "min", "max", "sorted"}

Loop = ast.For | ast.While | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp | ast.Call


def all_loops(tree: ast.AST) -> list[Loop]:
    """With the calls of functions that loop, unless the loop is written out in them."""
    return [
        node
        for node in ast.walk(tree)
        if isinstance(node, Loop)
        and (
            not isinstance(node, ast.Call)
            or (
                dotted(node.func) in _LOOPING_FUNCTIONS
                and not any(isinstance(each, _COMPREHENSIONS) for each in ast.walk(node))
            )
        )
    ]


def _same(a: ast.AST, b: ast.AST) -> bool:
    return ast.unparse(a) == ast.unparse(b)


def _folded_into(target: ast.expr, value: ast.expr) -> ast.expr | None:
    """The first `total` on the right of `total = total + x`, or of `total = cat([total, x])`."""
    if isinstance(value, ast.BinOp) and isinstance(value.op, ast.Add | ast.Sub):
        return _folded_into(target, value.left) or _folded_into(target, value.right)
    if isinstance(value, ast.Call) and (dotted(value.func) or "").rpartition(".")[2] in _FOLDS:
        parts = [
            part
            for arg in value.args
            for part in (arg.elts if isinstance(arg, ast.List | ast.Tuple) else [arg])
        ]
        return next((part for part in parts if _same(part, target)), None)
    return value if _same(value, target) else None


def _uses(node: ast.AST, excused: set[ast.AST]) -> Iterator[ast.expr]:
    """The names that are read, each with its indexing if it has any."""
    if node in excused:
        if isinstance(node, ast.Subscript):
            yield from _uses(node.slice, excused)
    elif (isinstance(node, ast.Attribute) and node.attr in _METADATA) or (
        isinstance(node, ast.Call) and dotted(node.func) == "len"
    ):
        return
    elif isinstance(node, ast.expr) and dotted(node):
        yield node
    elif isinstance(node, ast.Subscript) and _indexes(node):
        yield node
        for index in _indexes(node):
            yield from _uses(index, excused)
    else:
        for child in ast.iter_child_nodes(node):
            yield from _uses(child, excused)


def _indexes(node: ast.expr) -> list[ast.expr]:
    """The `i` and `j` of `name[i][j]`; nothing if it is not of that form."""
    found = []
    while isinstance(node, ast.Subscript):
        found.append(node.slice)
        node = node.value
    return found if dotted(node) and getattr(node, "attr", "") not in _METADATA else []


def _axes(node: ast.expr) -> list[ast.expr]:
    """The `i` and `j` of `name[i][j]` or of `name[i, j]`, in that order."""
    return [axis for index in _indexes(node)[::-1] for axis in getattr(index, "elts", [index])]


class _Passes:
    def __init__(self, loop: ast.For | ast.While) -> None:
        body = list(statements(loop))
        self.leaves_early = any(isinstance(each, ast.Break | ast.Return) for each in body)
        self.own = (
            {name for target in targets(loop) if (name := root(target))}
            if isinstance(loop, ast.For)
            else set()
        )
        self.stores = [target for each in body for target in targets(each)]
        changed = {name for target in self.stores if (name := root(target))}
        self.counters = {
            name
            for name in changed
            if all(_counts(each, changed) for each in body if name in map(root, targets(each)))
        }
        self.changed = changed - self.counters
        assigned = {
            name
            for each in body
            if isinstance(each, ast.Assign)
            for target in targets(each)
            if (name := dotted(target))
        }
        self.varying = self.own | self.counters | assigned

    def _is_own_element(self, use: ast.expr) -> bool:
        """`out[i]`, where this loop moves `i` and every store to `out` is within that element."""
        stores = [store for store in self.stores if root(store) == root(use)]
        for position, axis in enumerate(_axes(use)):
            if not all(
                len(each := _axes(store)) > position and _same(each[position], axis) for store in stores
            ):
                return False
            if any(touches({dotted(part) or ""}, self.varying) for part in ast.walk(axis)):
                return True
        return False

    def _carries(self, statement: ast.stmt, fresh: set[str]) -> bool:
        stored = list(targets(statement))
        excused: set[ast.AST] = set(stored)
        if isinstance(statement, ast.Assign) and len(stored) == 1:
            excused.add(_folded_into(stored[0], statement.value) or statement.targets[0])
        elif isinstance(statement, ast.If) and isinstance(statement.test, ast.Compare):
            # `if x < best: best = x` keeps an extreme.
            kept = [target for inner in statement.body for target in targets(inner)]
            sides = [statement.test.left, *statement.test.comparators]
            excused.update(side for side in sides if any(_same(side, target) for target in kept))
        elif isinstance(statement, ast.Expr):
            excused.update(
                node
                for node in ast.walk(statement)
                if isinstance(node, ast.Attribute) and node.value in stored
            )
        for use in (use for part in header(statement) for use in _uses(part, excused)):
            name = root(use) or ""
            if (
                not touches({name}, fresh)
                and any(is_part_of(name, each) for each in self.changed)
                and not self._is_own_element(use)
            ):
                return True
        return False

    def carries(self, block: list[ast.stmt], fresh: set[str]) -> bool:
        """Whether the block reads what an earlier pass left. Adds what it surely sets to `fresh`."""
        for statement in block:
            if self._carries(statement, fresh):
                return True
            if isinstance(statement, ast.Assign | ast.AnnAssign | ast.For | ast.With):
                folded = isinstance(statement, ast.Assign) and _folded_into(
                    statement.targets[0], statement.value
                )
                fresh.update(name for target in targets(statement) if (name := dotted(target)) and not folded)
            if isinstance(statement, ast.If):
                taken, other = set(fresh), set(fresh)
                if self.carries(statement.body, taken) or self.carries(statement.orelse, other):
                    return True
                fresh |= taken & other
            elif isinstance(statement, ast.For | ast.While | ast.With | ast.Try) and self.carries(
                statement.body, fresh
            ):
                return True
        return False


def _counts(statement: ast.stmt, changed: set[str]) -> bool:
    """`i += 1`, or `start += size`: the value in any pass is known beforehand."""
    if not (
        isinstance(statement, ast.AugAssign)
        and isinstance(statement.op, ast.Add | ast.Sub)
        and dotted(statement.target)
    ):
        return False
    return isinstance(statement.value, ast.Constant) or (
        isinstance(statement.value, ast.Name) and statement.value.id not in changed
    )


def is_free(loop: Loop) -> bool:
    if not isinstance(loop, ast.For | ast.While):
        return not any(isinstance(node, ast.NamedExpr) for node in ast.walk(loop))
    passes = _Passes(loop)
    block = loop.body if isinstance(loop, ast.For) else [ast.Expr(loop.test), *loop.body]
    return not passes.leaves_early and not passes.carries(block, set(passes.own))
