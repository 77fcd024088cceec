"""The places that a value can come from, and the change that gives each of them a new value."""

from __future__ import annotations

import ast
import json
from dataclasses import dataclass
from typing import ClassVar

from ..edits import Change, Edit
from ..options import Option, option_name
from ..source_file import SourceFile, Unpatchable

Value = bool | int | str
Keys = tuple[str, ...]  # Selects part of a value: ("a", "b") is its `.a.b` or its `["a"]["b"]`.


@dataclass(frozen=True, kw_only=True)
class Origin:
    # Of a value's several origins, the highest wins, as a flag does over a file and a file over a default.
    precedence: ClassVar[int] = 0

    value: str | None = None  # What it is in this job, as text; None if that is not known.
    is_declared: bool = True  # False for a key that the user's configuration lacks, but could be given.
    is_negated: bool = False  # The value is `not` this.
    is_exact: bool = True  # False if the value is computed from this, as in `size // ranks`.
    is_raw_text: bool = False  # It is tested as a string, so only "" is false.

    def change(self, value: Value) -> list[Change]:
        raise NotImplementedError

    def _spell(self, value: Value) -> str:
        """`value` as text. A boolean follows the style of the present value: 1, True or true."""
        if not isinstance(value, bool):
            return str(value)
        if self.is_raw_text:
            return "1" if value else ""
        if self.value in ("0", "1"):
            return str(int(value))
        return str(value) if self.value in ("True", "False") else str(value).lower()


@dataclass(frozen=True)
class Opaque(Origin):
    """Where tracing ends without a setting: a computed expression, a definition, or a library's name."""

    file: SourceFile
    node: ast.AST
    library_name: str = ""  # Such as "torch.optim.Adam".


@dataclass(frozen=True)
class Constant(Origin):
    file: SourceFile
    node: ast.Constant

    def change(self, value: Value) -> list[Change]:
        if isinstance(self.node.value, str):
            quote = "'" if self.file.source(self.node).endswith("'") else '"'
            return [*self.file.replace(self.node, quote + self._spell(value) + quote)]
        return [*self.file.replace(self.node, python_source(value))]


@dataclass(frozen=True)
class FileKey(Origin):
    """The value from `start` up to `end` of a YAML, JSON or TOML file. In `template`, "@" stands for it."""

    precedence = 1

    file: SourceFile
    start: int
    end: int
    template: str = "@"

    def change(self, value: Value) -> list[Change]:
        text = json.dumps(value) if isinstance(value, str) else self._spell(value)
        if self.file.text[self.start : self.end][:1] in ("'", '"') and not isinstance(value, str):
            text = json.dumps(text)
        return [Edit(self.file.path, self.start, self.end, self.template.replace("@", text), self.template)]


@dataclass(frozen=True)
class Variable(Origin):
    precedence = 2

    name: str

    def change(self, value: Value) -> list[Change]:
        return [Option("environment", (self.name,), (f"{self.name}={self._spell(value)}",))]


@dataclass(frozen=True)
class Flag(Origin):
    """A flag that takes a value, or an override. A `spelling` that ends in "=" is joined to the value."""

    precedence = 3

    spelling: str
    aliases: tuple[str, ...] = ()

    def change(self, value: Value) -> list[Change]:
        text = self._spell(value)
        if text == self.value:
            return []
        words = (self.spelling + text,) if self.spelling.endswith("=") else (self.spelling, text)
        return [Option("value", tuple(map(option_name, (self.spelling, *self.aliases))), words)]


@dataclass(frozen=True)
class Switch(Origin):
    """Flags without a value, that turn a setting `on` or `off`. There may be none for one of the two."""

    precedence = 3

    on: tuple[str, ...]
    off: tuple[str, ...]
    given: str  # The one that the command line has, or "".

    def change(self, value: Value) -> list[Change]:
        names = tuple(map(option_name, self.on + self.off))
        if self.value == str(bool(value)):
            return []
        if spellings := self.on if value else self.off:
            return [Option("switch", names, (max(spellings, key=len),))]
        if self.given:
            return [Option("drop", names, (self.given,))]
        raise Unpatchable(f"{(self.on + self.off)[0]} cannot turn it {'on' if value else 'off'}")


def python_source(value: Value) -> str:
    return json.dumps(value) if isinstance(value, str) else str(value)
