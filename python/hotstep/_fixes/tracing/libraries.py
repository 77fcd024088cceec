"""What the tracer knows of libraries: the calls that pass a value on, and those that read flags and files."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice, product
from pathlib import Path
from typing import TYPE_CHECKING

from ..._source.ast_utils import dotted
from ..source_file import SourceFile, callee_name, find_argument
from . import config_file, flags
from .origins import FileKey, Flag, Keys, Opaque, Origin, Variable
from .project import Project
from .scopes import constant_key

if TYPE_CHECKING:
    from .tracer import Tracer

_MAX_PATHS = 16


def _variable(project: Project, name: str) -> Variable:
    return Variable(name, value=project.environment.get(name), is_raw_text=True)


def attribute(project: Project, file: SourceFile, node: ast.AST, path: Keys) -> Iterator[Origin]:
    """The origin of a library's dotted name."""
    match path:
        case ("os", "environ", name) if name not in ("get", "pop"):
            yield _variable(project, name)
        case ("absl", "flags", "FLAGS", name):
            yield from flags.absl_flag(project, name)
        case _:
            yield Opaque(file, node, ".".join(path))


def _receiver(call: ast.Call) -> list[ast.expr]:
    return [call.func.value] if isinstance(call.func, ast.Attribute) else []


# Each of the next functions gives the origins of the part `keys` of a call's result.


def _first_argument(tracer: Tracer, file: SourceFile, call: ast.Call, keys: Keys) -> list[Origin]:
    operands = call.args or _receiver(call)
    return tracer.trace(file, operands[0], keys) if operands else [Opaque(file, call)]


def _number(tracer: Tracer, file: SourceFile, call: ast.Call, keys: Keys) -> list[Origin]:
    origins = _first_argument(tracer, file, call, keys)
    return [replace(each, is_raw_text=False) for each in origins]


def _limit(tracer: Tracer, file: SourceFile, call: ast.Call, _keys: Keys) -> list[Origin]:
    operands = [item for each in call.args for item in getattr(each, "elts", [each])]
    return list(tracer.computed_from(file, call, operands))


def _mapping(tracer: Tracer, file: SourceFile, call: ast.Call, keys: Keys) -> list[Origin]:
    """`dict(other, a=1)` and the like, in which a later argument overrides an earlier one."""
    if not keys:
        return [Opaque(file, call)]
    origins = tracer.argument(file, call, keys)
    if not find_argument(call, keys[0]):
        origins += [each for other in call.args[::-1] for each in tracer.unpacked(file, other, keys)]
    return origins


def _merged(tracer: Tracer, file: SourceFile, call: ast.Call, keys: Keys) -> list[Origin]:
    """Of the files that have the key, only the last counts."""
    origins = [each for other in call.args[::-1] for each in tracer.trace(file, other, keys)]
    last_file = next((each for each in origins if isinstance(each, FileKey)), None)
    return [each for each in origins if not isinstance(each, FileKey) or each is last_file]


def _lookup(tracer: Tracer, file: SourceFile, call: ast.Call, keys: Keys) -> list[Origin]:
    """`mapping.get(key, default)`, `getattr(object, key, default)` and `getenv(key, default)`."""
    operands = (
        call.args if callee_name(call) == "getattr" else [*(_receiver(call) or [call.func]), *call.args]
    )
    key = constant_key(operands[1]) if operands[1:] else None
    if key is None:
        return [Opaque(file, call)]
    default = operands[2] if operands[2:] else find_argument(call, "default")
    defaults = tracer.trace(file, default, keys) if default else []
    if callee_name(call) == "getenv":
        found: list[Origin] = [_variable(tracer.project, key)]
    else:
        found = tracer.trace(file, operands[0], (key, *keys))
    fallback = defaults[0].value if defaults else None
    return [each if each.value is not None else replace(each, value=fallback) for each in found] or defaults


def _field(tracer: Tracer, file: SourceFile, call: ast.Call, keys: Keys) -> list[Origin]:
    if default := find_argument(call, "default", 0):
        return tracer.trace(file, default, keys)
    factory = find_argument(call, "default_factory")
    return (factory and tracer.called(file, factory, keys)) or []


def _made_class(tracer: Tracer, file: SourceFile, call: ast.Call, keys: Keys) -> list[Origin]:
    """`tyro.cli(Config)` gives a `Config`, whose fields then lead to the flags."""
    return (tracer.called(file, call.args[0], keys) if call.args else None) or [Opaque(file, call)]


def _parsed_arguments(tracer: Tracer, file: SourceFile, call: ast.Call, keys: Keys) -> list[Origin]:
    if callee_name(call) == "parse_known_args":
        keys = keys[1:]
    if len(keys) != 1:
        return [Opaque(file, call)]
    declarations = flags.argparse_declarations(tracer.project, file, keys[0])
    if isinstance(find_argument(call, "args", 0), ast.List):  # The command line is not read.
        defaults = [(home, find_argument(each, "default")) for home, each in declarations]
        return [each for home, default in defaults if default for each in tracer.trace(home, default)]
    return [flags.argparse_flag(tracer.project, declarations)] if declarations else []


def _parsed_dataclasses(tracer: Tracer, file: SourceFile, call: ast.Call, keys: Keys) -> list[Origin]:
    return [flags.dataclass_flag(tracer.project, keys[1]) if len(keys) == 2 else Opaque(file, call)]


def _defined_flag(tracer: Tracer, file: SourceFile, call: ast.Call, keys: Keys) -> list[Origin]:
    name = constant_key(find_argument(call, "name", 0))
    return (
        list(flags.absl_flag(tracer.project, name)) if name and keys == ("value",) else [Opaque(file, call)]
    )


def _dotlist(tracer: Tracer, _file: SourceFile, _call: ast.Call, keys: Keys) -> list[Origin]:
    found: Flag = flags.flag(tracer.project, [".".join(keys) + "="])
    return [replace(found, is_declared=found.value is not None)]


def _texts(tracer: Tracer, file: SourceFile, node: ast.AST, depth: int = 0) -> list[str]:
    """The strings that a path, or an open file's path, may be. A part that is not known counts as "."."""
    texts = []
    for origin in tracer.trace(file, node):
        if origin.value is not None:
            texts.append(origin.value)
        elif isinstance(origin, Opaque) and depth < 8:
            parts, separator = _path_parts(origin.node)
            choices = [_texts(tracer, origin.file, part, depth + 1) or ["."] for part in parts]
            texts += [separator.join(each) for each in islice(product(*choices), _MAX_PATHS) if each]
    return texts


def _path_parts(node: ast.AST) -> tuple[list[ast.expr], str]:
    """The operands of an expression that builds a path or opens one, and what joins them."""
    match node:
        case ast.BinOp(left, ast.Div(), right):
            return [left, right], "/"
        case ast.BinOp(left, ast.Add(), right):
            return [left, right], ""
        case ast.JoinedStr(values):
            return [each.value if isinstance(each, ast.FormattedValue) else each for each in values], ""
        case ast.Call() if callee_name(node) in ("join", "Path"):
            return node.args, "/"
        case ast.Call() if dotted(node.func) == "open" or callee_name(node) in ("abspath", "expanduser"):
            return node.args[:1] or _receiver(node), ""
        case ast.Call() if callee_name(node) in ("open", "read", "read_text", "read_bytes", "resolve"):
            return _receiver(node), ""
    return [], ""


def _loaded(tracer: Tracer, file: SourceFile, call: ast.Call, keys: Keys) -> list[Origin]:
    """The key in each file that may be loaded. A path starts at the working folder, or near the code."""
    folders = [Path.cwd(), *Path(file.path).parents[:3]]
    found: list[SourceFile] = []
    for text in _texts(tracer, file, call.args[0]) if call.args else ():
        paths = filter(os.path.isfile, (os.path.join(folder, text) for folder in folders))
        if text.endswith(config_file.SUFFIXES) and (path := next(paths, None)):
            found.append(tracer.project.files.read(path))
    if not found or not keys:
        return [Opaque(file, call)]
    return [key for each in found if (key := config_file.find_key(each, keys))]


_HANDLERS: dict[str, Callable[[Tracer, SourceFile, ast.Call, Keys], list[Origin]]] = {
    "bool|str|vars|copy|deepcopy|lower": _first_argument,
    "asdict|to_container|to_object|to_dict|structured|munchify": _first_argument,
    "int|float|strtobool|str2bool": _number,
    "min|max": _limit,
    r"dict|update|replace|create|\w*Namespace|\w*Dict|edict|Munch|Box|DictConfig": _mapping,
    "merge": _merged,
    "get|pop|getattr|getenv": _lookup,
    "field|Field": _field,
    "cli|parse": _made_class,
    "parse_args|parse_known_args|parse_intermixed_args": _parsed_arguments,
    "parse_args_into_dataclasses|parse_args_and_config|parse_json_file|parse_yaml_file": _parsed_dataclasses,
    r"DEFINE_\w+": _defined_flag,
    "from_cli": _dotlist,
    "load|loads|safe_load|full_load|unsafe_load|merge_from_file": _loaded,
}


def result(tracer: Tracer, file: SourceFile, call: ast.Call, keys: Keys) -> list[Origin] | None:
    """The origins of the part `keys` of what `call` gives, or None if its name is not known."""
    for pattern, handler in _HANDLERS.items():
        if re.fullmatch(pattern, callee_name(call)):
            return handler(tracer, file, call, keys)
    return None
