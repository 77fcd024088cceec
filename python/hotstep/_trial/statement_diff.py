"""Finds the statements of a file that another version of it does not have at the same place.

Each file becomes a sequence of its statements' headers, which difflib compares. A header is paired with the
kinds of the blocks around it, so a statement that moves into a loop or out of it counts as changed. A `with`
is not among those blocks: wrapping code in one changes only the `with` itself.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator
from difflib import SequenceMatcher

from .user_files import Block, blocks


def is_comment(statement: ast.stmt) -> bool:
    """Whether it is a docstring, or another bare constant."""
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def header_text(statement: ast.stmt) -> str:
    """The statement's syntax without the statements inside it."""
    bare = copy.copy(statement)
    for field, _ in blocks(statement):
        setattr(bare, field, [])
    clauses = [getattr(each, "type", None) for each in getattr(statement, "handlers", ())]
    for case in getattr(statement, "cases", ()):
        clauses += [case.pattern, case.guard]
    return " ".join(ast.dump(node) for node in (bare, *clauses) if node)


def _flatten(block: Block, context: str = "") -> Iterator[tuple[ast.stmt, tuple[str, str]]]:
    for statement in block:
        if is_comment(statement):
            continue
        yield statement, (context, header_text(statement))
        if isinstance(statement, ast.With | ast.AsyncWith):
            yield from _flatten(statement.body, context)
            yield statement, (context, "end of with")
        else:
            kind = getattr(statement, "name", type(statement).__name__)
            for field, inner in blocks(statement):
                yield from _flatten(inner, f"{context}/{kind}.{field}")


class StatementDiff:
    def __init__(self, tree: ast.Module, other: ast.Module) -> None:
        own = list(_flatten(tree.body))
        other_keys = [key for _, key in _flatten(other.body)]
        self._other_headers = {text for _, text in other_keys}
        self.changed: set[ast.stmt] = set()
        self._changed_contexts: set[str] = set()
        self._contexts = {statement: context for statement, (context, _) in own}
        matcher = SequenceMatcher(None, [key for _, key in own], other_keys, autojunk=False)
        for action, start, end, other_start, other_end in matcher.get_opcodes():
            if action != "equal":
                self.changed.update(statement for statement, _ in own[start:end])
                keys = [key for _, key in own[start:end]] + other_keys[other_start:other_end]
                self._changed_contexts.update(context for context, _ in keys)

    def has_changed_body(self, function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
        """Whether its body differs, if only by a statement that this version lacks."""
        body = f"{self._contexts[function]}/{function.name}.body"
        return any(context.startswith(body) for context in self._changed_contexts)

    def is_in_other(self, statement: ast.stmt) -> bool:
        """Whether the other version has it too, wherever that is."""
        return header_text(statement) in self._other_headers
