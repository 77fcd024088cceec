"""Follows a value backwards through the project's source, without running any of it.

There is one question: where does the part `keys` of this expression come from? `cfg.data["workers"]` asks it
of `cfg`, with the keys ("data", "workers"). Names lead to their bindings, parameters to their callers, and
calls to what they return, as far as a constant, or a library that reads a flag, a file or a variable.

The answer is every origin that is possible. It is empty if the value surely has no such part, and holds an
`Opaque` for each path that could not be followed. Calls of one function are not told apart.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from ..._source.ast_utils import statements
from ..source_file import SourceFile, callee_name, find_argument
from . import callers, libraries
from .origins import Constant, Keys, Opaque, Origin
from .project import Project
from .scopes import Function, bindings, constant_key, parameters, reaching, returned_values

# Limits for one question. A value such as `node = node.next` would lead on for ever.
_MAX_STEPS = 1000
_MAX_DEPTH = 80
_MAX_KEYS = 8


class Tracer:
    def __init__(self, project: Project) -> None:
        self.project = project
        # The steps of the question being answered. One in progress is empty, so that a cycle adds no origin.
        self._answers: dict[tuple[ast.AST, Keys], list[Origin]] = {}
        self._depth = 0

    def trace(self, file: SourceFile, node: ast.AST, keys: Keys = ()) -> list[Origin]:
        """The origins of the part `keys` of `node`, which is in `file`."""
        if not self._depth:
            self._answers.clear()
        if (node, keys) not in self._answers:
            if len(self._answers) > _MAX_STEPS or self._depth > _MAX_DEPTH or len(keys) > _MAX_KEYS:
                return [Opaque(file, node)]
            self._answers[node, keys] = []
            self._depth += 1
            self._answers[node, keys] = list(dict.fromkeys(self._step(file, node, keys)))
            self._depth -= 1
        return list(self._answers[node, keys])

    def _step(self, file: SourceFile, node: ast.AST, keys: Keys) -> Iterator[Origin]:
        match node:
            case ast.Constant(value) if not keys:
                yield Constant(file, node, value=None if value is None else str(value))
            case ast.Constant():
                pass
            case ast.Name(name):
                yield from self._name(file, node, (name, *keys))
            case ast.Attribute(value, key):
                yield from self.trace(file, value, (key, *keys)) or self._unless_part(file, node, keys)
            case ast.Subscript(value, index) if (item := constant_key(index)) is not None:
                yield from self.trace(file, value, (item, *keys)) or self._unless_part(file, node, keys)
            case ast.Dict() if keys:
                yield from self._entry(file, node, keys)
            case ast.Tuple(items) | ast.List(items) if keys and keys[0].isdigit():
                for element in items[int(keys[0]) :][:1]:
                    yield from self.trace(file, element, keys[1:])
            case ast.IfExp(_, first, second):
                yield from self._choice(file, node, [first, second], keys)
            case ast.BoolOp(_, values):
                yield from self._choice(file, node, values, keys)
            case ast.BinOp(left, ast.BitOr(), right) if keys:
                yield from self.trace(file, right, keys) or self.trace(file, left, keys)
            case ast.BinOp(left, ast.FloorDiv() | ast.Div()) if not keys:
                yield from self.computed_from(file, node, [left])
            case ast.UnaryOp(ast.Not(), operand):
                yield from (
                    replace(each, is_negated=not each.is_negated) for each in self.trace(file, operand)
                )
            case ast.Compare(left, [ast.Eq()], [ast.Constant("1" | "true" | "True" as word)]):
                off = {"1": "0", "true": "false", "True": "False"}[word]
                for each in self.trace(file, left):
                    yield replace(each, value=word if each.value == word else off, is_raw_text=False)
            case ast.Call():
                yield from self._result(file, node, keys)
            case ast.arg():
                yield from self._parameter(file, node, keys)
            case ast.alias():
                yield from self._imported(file, node, keys)
            case ast.ClassDef() if keys:
                yield from self.member(file, node, keys)
            case _:
                yield Opaque(file, node)

    def _unless_part(self, file: SourceFile, node: ast.AST, keys: Keys) -> list[Origin]:
        """The job did read `node`, so if no origin was found for the whole of it, one was missed."""
        return [] if keys else [Opaque(file, node)]

    def _name(self, file: SourceFile, use: ast.AST, path: Keys) -> Iterator[Origin]:
        is_bound = False
        for binding in reaching(file, use, path):
            origins = self.trace(file, binding.value, binding.keys + path[len(binding.target) :])
            is_bound |= binding.replaces or bool(origins)
            yield from origins
        if not is_bound and not isinstance(use, ast.Module):
            yield Opaque(file, use)

    def _entry(self, file: SourceFile, node: ast.Dict, keys: Keys) -> Iterator[Origin]:
        for key, value in reversed(list(zip(node.keys, node.values, strict=True))):
            if key is None:
                yield from self.unpacked(file, value, keys)
            elif constant_key(key) == keys[0]:
                yield from self.trace(file, value, keys[1:])
                return

    def _choice(self, file: SourceFile, node: ast.AST, values: list[ast.expr], keys: Keys) -> list[Origin]:
        """In `0 if debug else 8`, the user chose by the condition, so the constants are left alone."""
        origins = [origin for value in values for origin in self.trace(file, value, keys)]
        return origins if keys else [*origins, Opaque(file, node)]

    def computed_from(self, file: SourceFile, node: ast.AST, operands: list[ast.expr]) -> Iterator[Origin]:
        """The user's settings among the operands of a limit or a share, as in `min(args.workers, cores)`."""
        for operand in operands:
            yield from (
                replace(each, is_exact=False) for each in self.trace(file, operand) if each.precedence
            )
        yield Opaque(file, node)

    def _imported(self, file: SourceFile, alias: ast.alias, keys: Keys) -> Iterator[Origin]:
        statement = file.statement_of(alias)
        level = 0
        if isinstance(statement, ast.ImportFrom):
            level = statement.level
            names = [*(statement.module or "").split("."), alias.name]
        else:
            names = alias.name.split(".")[: None if alias.asname else 1]
        path = (*(name for name in names if name not in ("", "*")), *keys)
        is_in_project = False
        for length in reversed(range(0 if level else 1, len(path))):  # The longest name of a module first.
            if module := self.project.module(file, ".".join(path[:length]), level):
                is_in_project = True
                if origins := list(self._name(module, module.tree, path[length:])):
                    yield from origins
                    return
        if not is_in_project and alias.name != "*":
            yield from libraries.attribute(self.project, file, alias, path)

    def definitions(self, file: SourceFile, node: ast.AST) -> list[tuple[SourceFile, ast.AST]]:
        """The project's functions and classes that `node` may stand for."""
        found = (each for each in self.trace(file, node) if isinstance(each, Opaque))
        return [(each.file, each.node) for each in found if isinstance(each.node, Function | ast.ClassDef)]

    def called(self, file: SourceFile, callee: ast.AST, keys: Keys) -> list[Origin] | None:
        """The origins of what calling `callee` gives, or None if it is not of the project."""
        definitions = self.definitions(file, callee)
        origins: list[Origin] = []
        for home, definition in definitions:
            if isinstance(definition, ast.ClassDef):
                origins += self.member(home, definition, keys) if keys else [Opaque(file, callee)]
            else:
                origins += [
                    each for value in returned_values(definition) for each in self.trace(home, value, keys)
                ]
        return origins if definitions else None

    def _result(self, file: SourceFile, call: ast.Call, keys: Keys) -> list[Origin]:
        origins = self.called(file, call.func, keys)
        if origins and not all(isinstance(each, Opaque) for each in origins):
            return origins
        # A wrapper of the project's own, such as `AttrDict(values)`, is known by its name, as a library's is.
        known = libraries.result(self, file, call, keys)
        return known if known is not None else origins or [Opaque(file, call)]

    def _parameter(self, file: SourceFile, parameter: ast.arg, keys: Keys) -> Iterator[Origin]:
        function, parent = list(file.ancestors(parameter))[1:3]
        assert isinstance(function, Function)
        if isinstance(parent, ast.ClassDef) and parameter.arg in ("self", "cls"):
            yield from self.member(file, parent, keys) if keys else [Opaque(file, parent)]
        else:
            yield from callers.parameter(self, file, function, parameter, keys)

    def member(self, file: SourceFile, owner: ast.ClassDef, keys: Keys) -> list[Origin]:
        """The origins of `self.<keys>`, in a class and else in its bases."""
        origins: list[Origin] = []
        is_bound = False
        for statement in owner.body:
            inner = statements(statement) if isinstance(statement, ast.FunctionDef) else ()
            for binding in (binding for each in inner for binding in bindings(each)):
                if len(binding.target) > 1 and binding.binds(("self", *keys)):
                    is_bound = True
                    origins += self.trace(file, binding.value, binding.keys + keys[len(binding.target) - 1 :])
            if (own := self._class_attribute(file, owner, statement, keys)) is not None:
                is_bound = True
                origins += own
        if not is_bound and keys[0] == "hparams" and keys[1:]:
            origins += self._hyperparameter(file, owner, keys[1:])
        for base in () if is_bound or origins else owner.bases:
            origins += self.trace(file, base, keys)
        return origins

    def _class_attribute(
        self, file: SourceFile, owner: ast.ClassDef, statement: ast.stmt, keys: Keys
    ) -> list[Origin] | None:
        """The origins of a field, a property, a method or a constant; None unless `statement` defines it."""
        match statement:
            case ast.AnnAssign(target=ast.Name(name)) if name == keys[0]:
                return list(callers.field(self, file, owner, statement, keys))
            case ast.FunctionDef(name=name, decorator_list=[first, *_]) if name == keys[
                0
            ] and "property" in file.source(first):
                return [
                    each for value in returned_values(statement) for each in self.trace(file, value, keys[1:])
                ]
        for binding in bindings(statement):
            if binding.binds(keys):
                return self.trace(file, binding.value, binding.keys + keys[len(binding.target) :])
        return None

    def _hyperparameter(self, file: SourceFile, owner: ast.ClassDef, keys: Keys) -> list[Origin]:
        """Lightning's `save_hyperparameters()` keeps the constructor's arguments, or an object."""
        for call in file.calls:
            if callee_name(call) != "save_hyperparameters" or owner not in file.ancestors(call):
                continue
            if call.args and not isinstance(call.args[0], ast.Constant):
                return self.trace(file, call.args[0], keys)
            method = next(each for each in file.ancestors(call) if isinstance(each, Function))
            for parameter in parameters(method):
                if parameter.arg == keys[0] or parameter is method.args.kwarg:
                    return self.trace(file, parameter, keys[parameter.arg == keys[0] :])
        return []

    def unpacked(self, file: SourceFile, mapping: ast.AST, keys: Keys) -> list[Origin]:
        """The origins of `keys` in `**mapping`, which has only the keys that are declared."""
        return [each for each in self.trace(file, mapping, keys) if each.is_declared]

    def argument(
        self, file: SourceFile, call: ast.Call, keys: Keys, position: int | None = None
    ) -> list[Origin]:
        """The origins of the argument that `keys` begins with. Empty if the call surely does not pass it."""
        if value := find_argument(call, keys[0], position):
            return self.trace(file, value, keys[1:])
        mappings = [keyword.value for keyword in call.keywords if keyword.arg is None]
        origins = [each for mapping in mappings for each in self.unpacked(file, mapping, keys)]
        if position is not None and any(isinstance(each, ast.Starred) for each in call.args[: position + 1]):
            origins.append(Opaque(file, call))
        return origins
