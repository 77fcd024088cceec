"""The user's frames and loaded modules, and the statements around a line of theirs."""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache
from types import CodeType, FrameType, ModuleType
from typing import Any

from .._source.parsed_file import ParsedFile

Place = tuple[str, int]  # A real path and a line.
Function = ast.FunctionDef | ast.AsyncFunctionDef
Block = list[ast.stmt]

CONSTRUCTORS = {"__init__", "__new__", "__post_init__", "__init_subclass__", "__setstate__"}

_LIBRARY_FOLDERS = (os.path.dirname(os.__file__) + "/", os.path.dirname(os.path.dirname(__file__)) + "/")

real_path: Callable[[str], str] = cache(os.path.realpath)
parsed = cache(ParsedFile)


@cache
def is_user_file(filename: str) -> bool:
    is_installed = "/site-packages/" in filename or "/dist-packages/" in filename
    return not is_installed and not filename.startswith(("<", *_LIBRARY_FOLDERS))


def stack(frame: FrameType | None) -> Iterator[FrameType]:
    """`frame` and its callers, innermost first."""
    while frame is not None:
        yield frame
        frame = frame.f_back


def user_frames(frame: FrameType | None) -> list[FrameType]:
    return [each for each in stack(frame) if is_user_file(each.f_code.co_filename)]


def place_of(frame: FrameType) -> Place:
    return real_path(frame.f_code.co_filename), frame.f_lineno or 0


def loaded_modules() -> dict[str, dict[str, Any]]:
    """The globals of each of the user's modules, by real path."""
    found = {}
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            namespace = object.__getattribute__(module, "__dict__")  # A lazy module stays unloaded.
            filename = namespace.get("__file__")
            if isinstance(filename, str) and filename.endswith(".py") and is_user_file(filename):
                found[real_path(filename)] = namespace
    return found


def with_nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_nested_code(constant)


def matching_lines(path: str, pattern: re.Pattern[str]) -> list[int]:
    """The lines on which `pattern` matches, in ascending order. It does not parse the file."""
    text = parsed(path).text
    return sorted({text.count("\n", 0, match.start()) + 1 for match in pattern.finditer(text)})


def first_line(statement: ast.stmt) -> int:
    """Decorators included, as in a code object's co_firstlineno."""
    decorators: list[ast.expr] = getattr(statement, "decorator_list", [])
    return decorators[0].lineno if decorators else statement.lineno


@cache
def local_names(function: Function) -> set[str]:
    names: set[str] = set()
    declared: set[str] = set()
    for node in ast.walk(function):
        if isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            declared.update(node.names)
    return names - declared


def inside_lambdas(nodes: list[ast.AST]) -> set[ast.AST]:
    return {inner for node in nodes if isinstance(node, ast.Lambda) for inner in ast.walk(node)}


def blocks(node: ast.AST) -> Iterator[tuple[str, Block]]:
    """The non-empty lists of statements directly under `node`, each with the name of its field."""
    for field in ("body", "handlers", "cases", "orelse", "finalbody"):
        children = getattr(node, field, [])
        if field in ("handlers", "cases"):
            yield from ((field, clause.body) for clause in children)
        elif children:
            yield field, children


def statements_around(place: Place) -> list[tuple[ast.stmt, str]]:
    """The statements around a line, outermost first, each with the field that holds it: "" for a header."""
    path, line = place
    tree = parsed(path).tree

    def find(block: Block) -> ast.stmt | None:
        return next((each for each in block if first_line(each) <= line <= (each.end_lineno or 0)), None)

    around = []
    statement = find(tree.body) if tree else None
    while statement:
        inside = ((field, inner) for field, block in blocks(statement) if (inner := find(block)))
        field, inner = next(inside, ("", None))
        around.append((statement, field))
        statement = inner
    return around


def scopes_around(place: Place) -> list[Function | ast.ClassDef]:
    """The functions and classes whose bodies contain a line, outermost first."""
    around = statements_around(place)
    return [each for each, field in around if field and isinstance(each, Function | ast.ClassDef)]


def function_around(place: Place) -> Function | None:
    return next((each for each in reversed(scopes_around(place)) if isinstance(each, Function)), None)


def statements_in_frame(place: Place) -> list[tuple[ast.stmt, str]]:
    """The part of statements_around() that lies inside the innermost function."""
    around = statements_around(place)
    starts = [index + 1 for index, (each, field) in enumerate(around) if field and isinstance(each, Function)]
    return around[max(starts, default=0) :]
