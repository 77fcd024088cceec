"""Where a parameter or a dataclass's field gets its value: from calls in the project, or from a framework."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ..._source.ast_utils import dotted, last_part
from ..source_file import SourceFile, callee_name, find_argument
from . import flags
from .origins import Keys, Opaque, Origin
from .project import is_hydra_main
from .scopes import Function, default_of

if TYPE_CHECKING:
    from .tracer import Tracer

_DOTTED_FLAG_PARSERS = ("jsonargparse.CLI", "jsonargparse.auto_cli", "draccus.parse", "pyrallis.parse")


class _Input(NamedTuple):
    """The part `keys` of what a function or a class is given. `keys[0]` is the parameter's name."""

    file: SourceFile
    callee: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
    keys: Keys
    position: int | None  # Among a call's arguments, which do not include `self`.
    default: ast.expr | None


def parameter(
    tracer: Tracer, file: SourceFile, function: Function, name: ast.arg, keys: Keys
) -> Iterator[Origin]:
    is_mapping = name is function.args.kwarg
    if isinstance(function, ast.Lambda) or name is function.args.vararg or (is_mapping and not keys):
        yield Opaque(file, name)
        return
    if any(map(is_hydra_main, function.decorator_list)) and tracer.project.hydra and keys:
        yield tracer.project.hydra.override(keys)
        return
    positional = [
        each for each in (*function.args.posonlyargs, *function.args.args) if each.arg not in ("self", "cls")
    ]
    parent = next(file.ancestors(function))
    given = _Input(
        file,
        parent if function.name == "__init__" and isinstance(parent, ast.ClassDef) else function,
        keys if is_mapping else (name.arg, *keys),
        positional.index(name) if name in positional else None,
        default_of(function, name),
    )
    if len(given.keys) == 1 and isinstance(function, ast.FunctionDef):
        options = list(flags.click_option(tracer.project, function, given.keys[0]))
        if not options and _is_typer_command(tracer, file, function):
            options += flags.typer_option(tracer.project, name, given.default)
        if options:
            yield from options
            return
    yield from _supplied(tracer, given)


def field(
    tracer: Tracer, file: SourceFile, owner: ast.ClassDef, statement: ast.AnnAssign, keys: Keys
) -> Iterator[Origin]:
    fields = [each for each in owner.body if isinstance(each, ast.AnnAssign)]
    if any(isinstance(each, ast.FunctionDef) and each.name == "__init__" for each in owner.body):
        yield from tracer.trace(file, statement.value, keys[1:]) if statement.value else ()
    else:
        position = None if owner.bases else fields.index(statement)
        yield from _supplied(tracer, _Input(file, owner, keys, position, statement.value))


def _supplied(tracer: Tracer, given: _Input) -> Iterator[Origin]:
    """The origins from every caller, with the default's if some caller may leave the argument out."""
    defaults = tracer.trace(given.file, given.default, given.keys[1:]) if given.default else []
    default_text = defaults[0].value if len(defaults) == 1 else None
    yield from _from_frameworks(tracer, given, default_text)
    passed = list(_from_calls(tracer, given))
    for origins in passed:
        yield from origins or defaults
    if not passed:
        yield from defaults or [Opaque(given.file, given.callee.body[0])]


def _from_calls(tracer: Tracer, given: _Input) -> Iterator[list[Origin]]:
    """Yield what each call passes, which is nothing if it leaves the argument out."""
    name = given.callee.name
    for file, call in tracer.project.calls(name):
        is_direct = callee_name(call) == name and _may_be(tracer, file, call.func, given.callee)
        if is_direct or _calls_constructor(file, call, name):
            yield tracer.argument(file, call, given.keys, given.position)
        elif callee_name(call) == "partial" and call.args and last_part(dotted(call.args[0])) == name:
            position = None if given.position is None else given.position + 1
            yield tracer.argument(file, call, given.keys, position)
        elif callee_name(call) in ("spawn", "Process", "Thread") and name in _named_arguments(call):
            skipped = callee_name(call) == "spawn"  # It puts the rank first.
            packed = find_argument(call, "args", 1 if skipped else None)
            if packed and given.position is not None and given.position >= skipped:
                yield tracer.trace(file, packed, (str(given.position - skipped), *given.keys[1:]))


def _may_be(tracer: Tracer, file: SourceFile, callee: ast.expr, definition: ast.AST) -> bool:
    """False if `callee` is known to be something else of the same name."""
    origins = [each for each in tracer.trace(file, callee) if isinstance(each, Opaque)]
    known = [each for each in origins if each.library_name or isinstance(each.node, Function | ast.ClassDef)]
    return not known or any(each.node is definition for each in known)


def _calls_constructor(file: SourceFile, call: ast.Call, name: str) -> bool:
    """Whether `call` is `cls(...)` in the class `name`, or `super().__init__(...)` in a subclass of it."""
    if dotted(call.func) != "cls" and (callee_name(call) != "__init__" or dotted(call.func)):
        return False
    owner = next((each for each in file.ancestors(call) if isinstance(each, ast.ClassDef)), None)
    if not owner or dotted(call.func) == "cls":
        return bool(owner and owner.name == name)
    return name in (last_part(dotted(base)) for base in owner.bases)


def _named_arguments(call: ast.Call) -> set[str]:
    """The names that are passed to `call`, by themselves or in a tuple or a dictionary."""
    values = [*call.args, *(keyword.value for keyword in call.keywords)]
    items = [item for value in values for item in getattr(value, "elts", getattr(value, "values", [value]))]
    return {last_part(dotted(item)) for item in items}


def _receivers(tracer: Tracer, name: str) -> set[str]:
    """The full names of the library functions that the function or class `name` is passed to."""
    calls = [(file, call) for file, call in tracer.project.calls(name) if name in _named_arguments(call)]
    origins = (origin for file, call in calls for origin in tracer.trace(file, call.func))
    return {origin.library_name for origin in origins if isinstance(origin, Opaque)}


def _is_typer_command(tracer: Tracer, file: SourceFile, function: ast.FunctionDef) -> bool:
    if "typer" not in file.text:
        return False
    decorators = [callee_name(each) for each in function.decorator_list if isinstance(each, ast.Call)]
    return "command" in decorators or "typer.run" in _receivers(tracer, function.name)


def _from_frameworks(tracer: Tracer, given: _Input, default: str | None) -> Iterator[Origin]:
    """The flag or the override of a library that calls the function or makes the class."""
    project, name, dotted_keys = tracer.project, given.callee.name, ".".join(given.keys)
    for receiver in sorted(_receivers(tracer, name)):
        if receiver == "tyro.cli":
            yield flags.tyro_flag(project, given.keys, default)
        elif receiver in _DOTTED_FLAG_PARSERS or (receiver == "fire.Fire" and len(given.keys) == 1):
            yield flags.flag(project, [f"--{dotted_keys}"], default)
    if project.hydra:
        for keys, target in project.hydra.targets():
            if last_part(target) == name:
                yield project.hydra.override(keys + given.keys)
    bases = " ".join(given.file.source(base) for base in getattr(given.callee, "bases", ()))
    group = "data" if "DataModule" in bases else "model" if "LightningModule" in bases else None
    if group and any(callee_name(call).endswith("CLI") for _, call in project.calls("LightningCLI")):
        yield flags.flag(project, [f"--{group}.{dotted_keys}", f"--{group}.init_args.{dotted_keys}"])
