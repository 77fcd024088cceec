"""One of the user's files, and edits that keep its encoding, newlines, indents and comments."""

from __future__ import annotations

import ast
import io
import tokenize
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, takewhile

from .._source.ast_utils import dotted, header, holds
from .edits import Edit, lines_of

Node = ast.expr | ast.stmt | ast.keyword
_BOM = "\ufeff"


class Unpatchable(Exception):
    """Its text says why, to the user."""


def callee(call: ast.Call) -> str:
    """The last word of what is called."""
    return call.func.attr if isinstance(call.func, ast.Attribute) else dotted(call.func) or ""


def argument(call: ast.Call, name: str, position: int | None = None) -> ast.expr | None:
    given = [each.value for each in call.keywords if each.arg == name]
    if position is not None and not any(isinstance(each, ast.Starred) for each in call.args[: position + 1]):
        given += call.args[position : position + 1]
    return given[0] if given else None


class Script:
    def __init__(self, path: str, content: bytes) -> None:
        self.path = path
        self.encoding = tokenize.detect_encoding(io.BytesIO(content).readline)[0].removesuffix("-sig")
        self.text = content.decode(self.encoding)
        self._lines = lines_of(self.text.removeprefix(_BOM))
        self._starts = list(accumulate(map(len, self._lines), initial=int(self.text.startswith(_BOM))))
        self._newline = "".join(self._lines[:1])[len("".join(self._lines[:1]).rstrip("\r\n")) :] or "\n"

    @cached_property
    def tree(self) -> ast.Module:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse("".join(self._lines), self.path)

    @cached_property
    def _parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    @cached_property
    def _token_ends(self) -> list[int]:
        tokens = tokenize.generate_tokens(iter(self._lines).__next__)
        code = (each for each in tokens if each.string.strip() and each.type != tokenize.COMMENT)
        return [self._starts[each.end[0] - 1] + each.end[1] for each in code]

    # ---- Finding things ----

    def line_at(self, offset: int) -> int:
        return max(1, bisect_right(self._starts, offset))

    def _offset(self, line: int, utf8_column: int) -> int:
        return self._starts[line - 1] + len(self._lines[line - 1].encode()[:utf8_column].decode())

    def _start(self, node: Node) -> int:
        return self._offset(node.lineno, node.col_offset)

    def _end(self, node: Node) -> int:
        return self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)

    def source(self, node: Node) -> str:
        return self.text[self._start(node) : self._end(node)]

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """From its parent outwards."""
        while node in self._parents:
            yield (node := self._parents[node])

    def statement_at(self, line: int) -> ast.stmt:
        found = [each for each in ast.walk(self.tree) if isinstance(each, ast.stmt) and holds(each, line)]
        if not found:
            raise Unpatchable("its line holds no statement")
        return found[-1]

    def statement_of(self, node: ast.AST) -> ast.stmt:
        return next(each for each in (node, *self.around(node)) if isinstance(each, ast.stmt))

    def calls_at(self, line: int) -> list[ast.Call]:
        """Those of its statements; the outermost of those that begin nearest to it first."""
        heads = (
            header(each) for each in ast.walk(self.tree) if isinstance(each, ast.stmt) and holds(each, line)
        )
        calls = [
            each for head in heads for part in head for each in ast.walk(part) if isinstance(each, ast.Call)
        ]
        return sorted(calls, key=lambda each: (each.lineno > line, abs(line - each.lineno)))

    def _indent(self, node: Node) -> str:
        line = self._lines[node.lineno - 1]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _begins_line(self, node: Node) -> bool:
        return node.col_offset == len(self._indent(node))

    def _is_alone(self, statement: ast.stmt) -> bool:
        rest = self.text[self._end(statement) : self._starts[statement.end_lineno or statement.lineno]]
        return self._begins_line(statement) and rest.strip()[:1] in ("", "#")

    def _block_of(self, statement: ast.stmt) -> list[ast.stmt]:
        blocks = (value for _, value in ast.iter_fields(self._parents[statement]) if isinstance(value, list))
        return next(each for each in blocks if statement in each)

    def _opening_line(self, statement: ast.stmt) -> ast.stmt:
        """Itself, or the statement that begins the line which it shares."""
        for each in (statement, *self.around(statement)):
            for peer in self._block_of(each) if isinstance(each, ast.stmt) else ():
                begins = peer.lineno == statement.lineno and self._begins_line(peer)
                if begins and not self.source(peer).startswith("elif"):
                    return peer
        raise Unpatchable("no line can be added before its statement")

    # ---- Edits ----

    def _insert(self, offset: int, text: str, subject: str = "", order: int = 0) -> Edit:
        return Edit(self.path, offset, offset, text.replace("\n", self._newline), subject, order)

    def replace(self, node: Node, text: str) -> list[Edit]:
        return [Edit(self.path, self._start(node), self._end(node), text)]

    def append(self, node: ast.expr, text: str) -> list[Edit]:
        return [self._insert(self._end(node), text, order=-1)]

    def set_argument(self, call: ast.Call, name: str, value: str, position: int | None = None) -> list[Edit]:
        if present := argument(call, name, position):
            return self.replace(present, value)
        if spread := next((each.value for each in reversed(call.keywords) if each.arg is None), None):
            # It may hold that name already.
            end = self._end(spread)
            entry = self._insert(end, f', "{name}": {value}', name)
            return [self._insert(self._start(spread), "{**"), entry, self._insert(end, "}", order=1)]
        given: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
        end, last = self._end(call), max(given, key=self._end, default=None)
        if last and self._end(last) == end:  # A generator has the call's own brackets.
            entry = self._insert(end, f", {name}={value}", name)
            return [self._insert(self._start(last), "("), entry, self._insert(end, ")", order=1)]
        after = self._token_ends[bisect_left(self._token_ends, end) - 1]
        has_comma, line = self.text[after - 1] == ",", self.line_at(after - 1)
        if last and has_comma and line < self.line_at(end - 1):
            return [self._insert(self._starts[line], f"{self._indent(last)}{name}={value},\n", name)]
        text = f" {name}={value}," if has_comma else f"{', ' if last else ''}{name}={value}"
        return [self._insert(after, text, name)]

    def insert_before(self, statement: ast.stmt, text: str, subject: str = "") -> list[Edit]:
        """For a definition, this goes below its decorators."""
        statement = self._opening_line(statement)
        line = f"{self._indent(statement)}{text}\n"
        return [self._insert(self._starts[statement.lineno - 1], line, subject)]

    def insert_after(self, statement: ast.stmt, text: str) -> list[Edit]:
        if not self._is_alone(statement):
            return [self._insert(self._end(statement), f"; {text}")]
        last = statement.end_lineno or statement.lineno
        end = self._starts[last - 1] + len(self._lines[last - 1].rstrip("\r\n"))
        return [self._insert(end, f"\n{self._indent(statement)}{text}", order=2)]

    def remove(self, statement: ast.stmt) -> list[Edit]:
        """With an `if` that has no other purpose."""
        parent, is_last = self._parents[statement], len(self._block_of(statement)) == 1
        if (
            is_last
            and isinstance(parent, ast.If)
            and not parent.orelse
            and self.source(parent).startswith("if")
            and not any(isinstance(each, ast.Call | ast.NamedExpr) for each in ast.walk(parent.test))
        ):
            return self.remove(parent)
        if is_last or not self._is_alone(statement):
            return self.replace(statement, "pass")
        first, last = statement.lineno - 1, statement.end_lineno or statement.lineno
        return [Edit(self.path, self._starts[first], self._starts[last], "")]

    def wrap(self, statement: ast.stmt, head: str) -> list[Edit]:
        statement = self._opening_line(statement)
        first = next(
            (each for each in ast.walk(self.tree) if isinstance(each, ast.stmt) and self._indent(each)), None
        )
        unit = self._indent(first) if first else "    "
        texts = (each for each in ast.walk(statement) if isinstance(each, ast.Constant | ast.JoinedStr))
        quoted = {line for each in texts for line in range(each.lineno + 1, (each.end_lineno or 0) + 1)}
        return self.insert_before(statement, head) + [
            self._insert(self._starts[line - 1], unit, head + "indent", order=3)
            for line in range(statement.lineno, (statement.end_lineno or statement.lineno) + 1)
            if line not in quoted and self._lines[line - 1].strip()
        ]

    def module(self, name: str, user: ast.stmt) -> tuple[str, list[Edit]]:
        """What that module is called by the time of a statement, and the import that this may take."""
        imports = [
            each
            for each in self.tree.body
            if isinstance(each, ast.Import | ast.ImportFrom) and each.lineno < user.lineno
        ]
        for alias in (alias for each in imports if isinstance(each, ast.Import) for alias in each.names):
            if alias.name == name or (alias.name.startswith(name + ".") and not alias.asname):
                return alias.asname or name, []
        plain = [each for each in imports if getattr(each, "module", "") != "__future__"]
        kin = [each for each in plain if name in self.source(each)]
        top = next(each for each in (user, *self.around(user)) if each in self.tree.body)
        block = takewhile(lambda pair: pair[1].lineno == plain[0].lineno + pair[0], enumerate(plain))
        later = [each for _, each in block if not isinstance(each, ast.Import) or each.names[0].name > name]
        before = next(iter(kin + later + plain), top)
        line = min(each.lineno for each in (before, *getattr(before, "decorator_list", ())))
        return name, [self._insert(self._starts[line - 1], f"import {name}\n", order=-1)]
