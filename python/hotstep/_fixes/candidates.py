"""What the writer of a patch is given, and what it gives back."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from .._source.ast_utils import SCOPES, dotted
from .._source.constants import bindings
from .edits import Edit
from .source_file import Script, Unpatchable, argument, callee

# What it may do to the losses; see hs_effect.
Effect = Literal["keeps", "rounds", "reshuffles", "alters"]


class Choice(NamedTuple):
    title: str
    edits: list[Edit]
    effect: Effect = "rounds"
    growth: float = 1  # Of the batch.
    workers: int = 0  # That it gives a loader.


class Line(NamedTuple):
    script: Script
    number: int

    @property
    def statement(self) -> ast.stmt:
        return self.script.statement_at(self.number)

    def calls(self, name: str = "") -> list[ast.Call]:
        """Those whose last word matches."""
        return [each for each in self.script.calls_at(self.number) if re.search(name, callee(each))]

    def call(self, what: str, *names: str) -> ast.Call:
        """The first that matches, trying one pattern after another."""
        for name in names:
            for call in self.calls(name):
                return call
        raise Unpatchable(f"its line does not show {what}")

    def assigned(self, name: str) -> ast.expr | None:
        """The value, if the line assigns to something that matches."""
        statement = self.statement
        if isinstance(statement, ast.Assign) and re.search(name, self.script.source(statement.targets[0])):
            return statement.value
        return None


class Remedy(NamedTuple):
    """See hs_remedy."""

    lines: list[Line]
    loop: list[Line]
    present: int
    wanted: int
    threads: int
    by_trainer: bool
    job: Sequence[str]

    @property
    def line(self) -> Line:
        if not self.lines:
            raise Unpatchable("no line of the script is to blame")
        return self.lines[0]

    def before_loop(self, module: str, text: str) -> list[Edit]:
        """Adds `module.text` before the outermost loop that leads to the model."""
        for line in reversed(self.loop):
            loop = None
            for node in (line.statement, *line.script.around(line.statement)):
                if isinstance(node, SCOPES):
                    break
                loop = node if isinstance(node, ast.For | ast.While) else loop
            if loop:
                return statement_before(line.script, loop, module, text)
        if not self.loop:
            raise Unpatchable("the training loop is not in the script")
        start = next((line for line in self.loop if line.calls("^(fit|train)$")), self.loop[-1])
        return statement_before(start.script, start.statement, module, text)

    def constant_behind(self, script: Script, value: ast.expr | None) -> ast.expr | None:
        """The one place in the file that gives the present number to that name, unless the job's words do."""
        key = value.slice if isinstance(value, ast.Subscript) else None
        name = (
            str(key.value)
            if isinstance(key, ast.Constant)
            else ((value and dotted(value)) or "").rpartition(".")[2]
        )
        if not name or any(name.lower() in word.lower().replace("-", "_") for word in self.job[1:]):
            return None
        found = [
            given
            for node in ast.walk(script.tree)
            for bound, given in bindings(node)
            if bound.rpartition(".")[2] == name
        ]
        return found[0] if len(found) == 1 and is_number(found[0], self.present) else None

    def set_number(
        self, line: Line, call: ast.Call, name: str, position: int | None, number: int
    ) -> list[Edit]:
        """At the constant behind the argument if there is one, so that its other uses follow."""
        if constant := self.constant_behind(line.script, argument(call, name, position)):
            return line.script.replace(constant, str(number))
        return line.script.set_argument(call, name, str(number), position)


def is_number(node: ast.AST | None, number: int) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) is int and node.value == number


def statement_before(script: Script, statement: ast.stmt, module: str, text: str) -> list[Edit]:
    name, imports = script.module(module, statement)
    return imports + script.insert_before(statement, f"{name}.{text}", subject=text.partition("(")[0])
