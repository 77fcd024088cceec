"""Inserts markers into a syntax tree, at the statements that differ from another version of the file.

A marker is the statement `_hotstep_pending_N and _hotstep_reach(N)`; coverage.py defines both names. A marker
that must be reached is a `Change`. The rest tell whether the `if` around a change ran, whether its branch was
taken, and when a changed function was called.
"""

from __future__ import annotations

import ast
import builtins
import os
import re
import zlib
from typing import NamedTuple

from .._source.ast_utils import dotted, last_part, root
from .statement_diff import StatementDiff, is_comment
from .user_files import Block, Function, blocks, first_line

FLAG_PREFIX = "_hotstep_pending_"
REACH = "_hotstep_reach"

_MAX_MARKERS_PER_FILE = 1 << 20
_LOGGING_CALLS = {
    "print",
    "pprint",
    "log",
    "debug",
    "info",
    "warn",
    "warning",
    "error",
    "exception",
    "critical",
}
# A function given to one of these never runs as Python, and Numba would reject a marker in its bytecode.
_COMPILERS = {"script", "jit", "njit", "vectorize", "guvectorize", "cfunc"}
_MACHINE_WORDS = {
    "cuda", "mps", "xpu", "gpu", "gpus", "device", "platform", "rank", "world", "dist", "distributed", "ddp",
    "master",
}  # fmt: skip


class Branch(NamedTuple):
    """A branch of an `if` or a `match`."""

    line: int
    tested: int  # The marker before the test.
    taken: int  # The marker at the start of the branch.
    depends_on_machine: bool


class Change(NamedTuple):
    line: int
    marker: int
    branches: tuple[Branch, ...]  # Those that it lies in.


def _only_logs(call: ast.Call) -> bool:
    """`print(evaluate(model))` does more than that."""
    callees = [node.func for node in ast.walk(call) if isinstance(node, ast.Call) and node is not call]
    does_work = any(isinstance(each, ast.Name) and each.id not in vars(builtins) for each in callees)
    return last_part(dotted(call.func)) in _LOGGING_CALLS and not does_work


def _only_reports(block: Block) -> bool:
    """Whether a block ends by raising, or does nothing but assert, print and log."""

    def reports(statement: ast.stmt) -> bool:
        if isinstance(statement, ast.If):
            return all(_only_reports(inner) for _, inner in blocks(statement))
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            return _only_logs(statement.value)
        return isinstance(statement, ast.Assert | ast.Pass) or is_comment(statement)

    has_inner_blocks = any(hasattr(statement, "body") for statement in block)
    return all(map(reports, block)) or (isinstance(block[-1], ast.Raise) and not has_inner_blocks)


def _asks_about_machine(test: ast.expr) -> bool:
    if isinstance(test, ast.BoolOp):
        return all(map(_asks_about_machine, test.values))
    if isinstance(test, ast.UnaryOp):
        return _asks_about_machine(test.operand)
    if isinstance(test, ast.BinOp | ast.Compare):
        operands = [each for each in ast.iter_child_nodes(test) if isinstance(each, ast.expr)]
        variables = [each for each in operands if any(isinstance(n, ast.Name) for n in ast.walk(each))]
        return all(map(_asks_about_machine, variables)) or "'cuda'" in map(ast.unparse, operands)
    return not _MACHINE_WORDS.isdisjoint(re.split("[^a-z]+", ast.unparse(test).lower()))


def _compiled_functions(tree: ast.Module) -> set[str | None]:
    names: set[str | None] = set()
    for node in ast.walk(tree):
        if isinstance(node, Function):
            if any(last_part(root(each)) in _COMPILERS for each in node.decorator_list):
                names.add(node.name)
        elif isinstance(node, ast.Call) and last_part(root(node)) in _COMPILERS:
            names.update(map(dotted, node.args))
    return names


def _must_stay_first(statement: ast.stmt) -> bool:
    return is_comment(statement) or (
        isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
    )


class MarkedFile:
    """Changes `tree` in place. The numbers depend only on the arguments, so all processes agree on them."""

    def __init__(self, path: str, tree: ast.Module, other: ast.Module) -> None:
        self.changes: list[Change] = []
        self.entries: dict[int, int] = {}  # The marker of each changed function, by its first line.
        self._first_number = zlib.crc32(os.fsencode(path)) * _MAX_MARKERS_PER_FILE
        self._diff = StatementDiff(tree, other)
        self._compiled = _compiled_functions(tree)
        self._before: dict[ast.stmt, int] = {}
        self._visit_block(tree.body, [], is_changed=False)
        self._insert(tree)
        self.changes.sort()
        self.numbers = list(self._before.values())

    def _marker_before(self, statement: ast.stmt) -> int:
        return self._before.setdefault(statement, self._first_number + len(self._before))

    def _branch(self, statement: ast.stmt, start: ast.stmt) -> Branch:
        depends_on_machine = isinstance(statement, ast.If) and _asks_about_machine(statement.test)
        tested, taken = self._marker_before(statement), self._marker_before(start)
        return Branch(statement.lineno, tested, taken, depends_on_machine)

    def _require(self, statement: ast.stmt, choices: list[tuple[ast.stmt, ast.stmt]]) -> None:
        """`choices` has each `if` or `match` around `statement`, with the first statement of its branch."""
        branches = tuple(self._branch(*choice) for choice in choices)
        self.changes.append(Change(statement.lineno, self._marker_before(statement), branches))

    def _visit_block(self, block: Block, choices: list[tuple[ast.stmt, ast.stmt]], is_changed: bool) -> None:
        """`is_changed` says that the header above the block differs, so that the block must run too."""
        statements = [each for each in block if not _must_stay_first(each)]
        if not statements or _only_reports(statements):
            return
        changed = [each for each in statements if each in self._diff.changed]
        if changed or is_changed:
            # To reach the last changed statement is to have run those before it.
            self._require(changed[-1] if changed else statements[0], choices)
        for statement in statements:
            self._visit_statement(statement, choices)

    def _visit_statement(self, statement: ast.stmt, choices: list[tuple[ast.stmt, ast.stmt]]) -> None:
        is_changed = statement in self._diff.changed
        if isinstance(statement, Function):
            start = next((each for each in statement.body if not _must_stay_first(each)), None)
            if start is None or statement.name in self._compiled:
                return
            if self._diff.has_changed_body(statement):
                self.entries[first_line(statement)] = self._marker_before(start)
        for field, block in blocks(statement):
            if isinstance(statement, ast.If | ast.Match):
                self._visit_block(block, [*choices, (statement, block[0])], is_changed)
            elif field != "handlers":
                self._visit_block(block, choices, is_changed)
        if is_changed and isinstance(statement, ast.If) and self._skips_shared_code(statement):
            statement.orelse = [ast.copy_location(ast.Pass(), statement.test)]
            self._require(statement.orelse[0], [*choices, (statement, statement.orelse[0])])

    def _skips_shared_code(self, statement: ast.If) -> bool:
        """Whether a false test skips code that both sides have. That outcome must then be seen as well."""
        if statement.orelse or _only_reports(statement.body):
            return False
        work = [
            each for each in statement.body if not isinstance(each, ast.Break | ast.Continue | ast.Return)
        ]
        return any(map(self._diff.is_in_other, work))

    def _insert(self, node: ast.AST) -> None:
        for _, block in blocks(node):
            marked = []
            for statement in block:
                self._insert(statement)
                if statement in self._before:
                    marked.append(_marker(self._before[statement], first_line(statement)))
                marked.append(statement)
            block[:] = marked


def _marker(number: int, line: int) -> ast.stmt:
    statement = ast.parse(f"{FLAG_PREFIX}{number} and {REACH}({number})").body[0]
    return ast.increment_lineno(statement, line - 1)
