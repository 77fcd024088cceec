"""The input and the output of a fix function: a `FixRequest` from a rule, and `Candidate` patches.

A fix function, in `loader_fixes` or `compute_fixes`, takes a request and yields candidates, the likeliest
first. It raises `Unpatchable` if the source is not of a form that it knows. Rules name it in a string.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from .._source.ast_utils import SCOPES, dotted, last_part
from .._source.constants import bindings
from .edits import Change, Edit
from .source_file import SourceFile, Unpatchable, callee_name, find_argument

# What a correct patch may do to the losses: nothing, change their rounding, change the random streams, or
# change the training itself. The engine's counterpart is hs_effect.
Effect = Literal["keeps", "rounds", "reshuffles", "alters"]


class Candidate(NamedTuple):
    """One way to fix a finding."""

    title: str
    changes: Sequence[Change]
    effect: Effect = "rounds"
    batch_ratio: float = 1  # The new batch size divided by the old.
    workers: int = 0  # The number of workers that the patch gives a loader.


class SourceLine(NamedTuple):
    """A line of one of the user's files, numbered as in the unpatched file."""

    file: SourceFile
    number: int

    @property
    def statement(self) -> ast.stmt:
        return self.file.statement_at(self.number)

    def calls(self, pattern: str = "") -> list[ast.Call]:
        """The calls on this line whose callee's name matches the regular expression `pattern`."""
        return [call for call in self.file.calls_at(self.number) if re.search(pattern, callee_name(call))]

    def require_call(self, description: str, *patterns: str) -> ast.Call:
        """The first call that matches, trying the patterns in order. `description` is for the error."""
        for pattern in patterns:
            if calls := self.calls(pattern):
                return calls[0]
        raise Unpatchable(f"its line does not show {description}")

    def assigned_value(self, pattern: str) -> ast.expr | None:
        """The right-hand side, if this line assigns to a target whose source matches `pattern`."""
        statement = self.statement
        if isinstance(statement, ast.Assign) and re.search(pattern, self.file.source(statement.targets[0])):
            return statement.value
        return None

    def outermost_loop(self) -> ast.stmt | None:
        """The outermost loop that contains this line, within the line's own function."""
        loop = None
        for node in (self.statement, *self.file.ancestors(self.statement)):
            if isinstance(node, SCOPES):
                break
            if isinstance(node, ast.For | ast.While):
                loop = node
        return loop


class FixRequest(NamedTuple):
    """What a rule asks to have patched. It mirrors hs_fix_request in src/diagnose/finding.h."""

    lines: list[SourceLine]  # The lines to change.
    loop: list[SourceLine]  # The stack of the training loop, from the model's call outwards.
    current: int  # The current value of the setting, such as the number of workers.
    wanted: int  # The value that the rule suggests.
    threads: int  # A lower thread count that would leave cores for the wanted workers, or 0.
    by_trainer: bool  # The setting is one of a trainer's arguments, as in TrainingArguments.
    job: Sequence[str]  # The job's command line.

    @property
    def line(self) -> SourceLine:
        """The first of `lines`."""
        return self.require_lines()[0]

    def require_lines(self) -> list[SourceLine]:
        """Return `lines`, or raise Unpatchable if there are none."""
        if not self.lines:
            raise Unpatchable("no line of the script is to blame")
        return self.lines

    def insert_before_loop(self, module: str, code: str) -> list[Edit]:
        """Insert the statement `module.code` before the outermost loop that leads to the model's call."""
        if not self.loop:
            raise Unpatchable("the training loop is not in the script")
        for line in reversed(self.loop):
            if loop := line.outermost_loop():
                return insert_module_statement(line.file, loop, module, code)
        # The loop is inside a library, so use the call that starts the training.
        start = next((line for line in self.loop if line.calls("^(fit|train)$")), self.loop[-1])
        return insert_module_statement(start.file, start.statement, module, code)

    def constant_behind(self, file: SourceFile, value: ast.expr | None) -> ast.expr | None:
        """Find the literal that defines `value`, an expression such as `N`, `args.n` or `config["n"]`.

        Return None unless the file binds that name exactly once, to the number `current`, and the job's
        command line does not mention the name, which could override the literal.
        """
        name = _setting_name(value)
        if not name or any(name.lower() in word.lower().replace("-", "_") for word in self.job[1:]):
            return None
        values = [
            bound_value
            for node in ast.walk(file.tree)
            for bound_name, bound_value in bindings(node)
            if last_part(bound_name) == name
        ]
        return values[0] if len(values) == 1 and is_int_literal(values[0], self.current) else None

    def set_number(
        self, line: SourceLine, call: ast.Call, name: str, position: int | None, number: int
    ) -> list[Edit]:
        """Set an argument of `call`. If a constant defines it, change the constant, so other uses follow."""
        if constant := self.constant_behind(line.file, find_argument(call, name, position)):
            return line.file.replace(constant, str(number))
        return line.file.set_argument(call, name, str(number), position)


def _setting_name(value: ast.expr | None) -> str:
    """The "n" of `n`, `args.n` or `config["n"]`, or "" for any other expression."""
    if value is None:
        return ""
    if isinstance(value, ast.Subscript) and isinstance(value.slice, ast.Constant):
        return str(value.slice.value)
    return last_part(dotted(value))


def is_int_literal(node: ast.AST | None, number: int) -> bool:
    """Whether `node` is the integer literal `number`. True and False do not count."""
    return isinstance(node, ast.Constant) and type(node.value) is int and node.value == number


def insert_module_statement(file: SourceFile, before: ast.stmt, module: str, code: str) -> list[Edit]:
    """Insert the statement `module.code` above the statement `before`, and import the module if necessary."""
    alias, imports = file.ensure_import(module, before)
    return imports + file.insert_before(before, f"{alias}.{code}", key=code.partition("(")[0])
