"""How each command-line library spells a setting, and what the job's command line gives it."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..._source.ast_utils import dotted, last_part
from ..options import find_uses, option_name
from ..source_file import SourceFile, callee_name, find_argument
from . import config_file
from .origins import Flag, Keys, Opaque, Origin, Switch
from .project import Project

DATACLASS_PARSERS = "^(HfArgumentParser|TrlParser)$"


def _text(node: ast.AST | None) -> str | None:
    return str(node.value) if isinstance(node, ast.Constant) and node.value is not None else None


def _strings(call: ast.Call) -> list[str]:
    return [
        each.value for each in call.args if isinstance(each, ast.Constant) and isinstance(each.value, str)
    ]


def _identifier(spelling: str) -> str:
    return spelling.lstrip("-").replace("-", "_")


def flag(
    project: Project, spellings: Sequence[str], default: str | None = None, is_raw_text: bool = False
) -> Flag:
    """A flag that takes a value. It is spelled as the command line has it, or else in its first long form."""
    arguments = project.job.arguments
    uses = list(find_uses(arguments, [option_name(each) for each in spellings], takes_value=True))
    spelling = min(spellings, key=lambda each: not each.startswith("--"))
    if uses and (used := arguments[uses[-1].start]).startswith("--"):
        spelling = "".join(used.partition("=")[:2])
    return Flag(
        spelling, tuple(spellings), value=uses[-1].value if uses else default, is_raw_text=is_raw_text
    )


def _switch(project: Project, on: Sequence[str], off: Sequence[str], default: str | None) -> Switch:
    arguments = project.job.arguments
    uses = list(find_uses(arguments, [option_name(each) for each in (*on, *off)], takes_value=False))
    if not uses:
        return Switch(tuple(on), tuple(off), "", value=default)
    given = arguments[uses[-1].start]
    is_on = option_name(given) in map(option_name, on) and uses[-1].value.lower() not in ("false", "0")
    return Switch(tuple(on), tuple(off), given, value=str(is_on))


def named_on_command_line(project: Project, name: str) -> Iterator[Flag]:
    """Yield the flag or override of the job that ends in `name`, whichever library may read it."""
    for word in project.job.arguments:
        if name and _identifier(last_part(option_name(word))).lower() == name.lower():
            spelling = "".join(word.partition("=")[:2])
            if (found := flag(project, [spelling])).value:
                yield found


def argparse_declarations(
    project: Project, parser_file: SourceFile, dest: str
) -> list[tuple[SourceFile, ast.Call]]:
    """The `add_argument` calls for `dest`, from the parser's own file or else the first that has any."""

    def dest_of(call: ast.Call) -> str:
        first_long = min(_strings(call), key=lambda each: not each.startswith("--"), default="")
        return _text(find_argument(call, "dest")) or _identifier(first_long)

    def declarations(file: SourceFile) -> list[tuple[SourceFile, ast.Call]]:
        calls = file.calls if "add_argument" in file.text else []
        return [
            (file, call) for call in calls if callee_name(call) == "add_argument" and dest_of(call) == dest
        ]

    return declarations(parser_file) or next(filter(None, map(declarations, project.sources)), [])


def argparse_flag(project: Project, declarations: list[tuple[SourceFile, ast.Call]]) -> Origin:
    """There are several declarations for a pair of switches, such as `--pin` and `--no-pin`."""
    on: list[str] = []
    off: list[str] = []
    default = None
    for file, call in declarations:
        spellings = [each for each in _strings(call) if each.startswith("-")]
        action_node = find_argument(call, "action")
        action = _text(action_node) or last_part(dotted(action_node) if action_node else None)
        default = default or _text(find_argument(call, "default"))
        if not spellings or action in ("store_const", "count", "append"):
            return Opaque(file, call)
        if action == "store_true":
            on += spellings
        elif action == "store_false":
            off += spellings
        elif action == "BooleanOptionalAction":
            on += spellings
            off += [f"--no-{each[2:]}" for each in spellings if each.startswith("--")]
        else:
            converter = find_argument(call, "type")
            return flag(
                project, spellings, default, is_raw_text=bool(converter and dotted(converter) == "bool")
            )
    return _switch(project, on, off, None if on and off else default or str(not on))


def _click_style(project: Project, declared: Sequence[str], default: str | None, is_switch: bool) -> Origin:
    """`declared` holds spellings such as "-w", "--workers" and "--pin/--no-pin"."""
    pairs = [each.partition("/") for each in declared if each.startswith("-")]
    on, off = [each[0].strip() for each in pairs], [each[2].strip() for each in pairs if each[2]]
    if off:
        return _switch(project, on, off, default)
    if not is_switch:
        return flag(project, on, default)
    return _switch(project, [], on, default) if default == "True" else _switch(project, on, [], "False")


def click_option(project: Project, function: ast.FunctionDef, name: str) -> Iterator[Origin]:
    for call in function.decorator_list:
        if isinstance(call, ast.Call) and callee_name(call) == "option":
            declared = [each.partition("/")[0] for each in _strings(call)]
            dest = min(declared, key=lambda each: (not each.isidentifier(), each[:2] != "--"), default="")
            if _identifier(dest) == name:
                is_switch = _text(find_argument(call, "is_flag")) == "True"
                yield _click_style(project, _strings(call), _text(find_argument(call, "default")), is_switch)


def typer_option(project: Project, parameter: ast.arg, default: ast.expr | None) -> Iterator[Origin]:
    """A parameter without a default is positional, and gives nothing."""
    nodes = [node for part in (parameter.annotation, default) if part for node in ast.walk(part)]
    calls = {callee_name(node): node for node in nodes if isinstance(node, ast.Call)}
    if "Argument" in calls or (default is None and "Option" not in calls):
        return
    declared = (
        [each for each in _strings(calls["Option"]) if each.startswith("-")] if "Option" in calls else []
    )
    if isinstance(default, ast.Call):
        default = find_argument(default, "default", 0)
    is_switch = any(dotted(node) == "bool" for node in nodes) or _text(default) in ("True", "False")
    name = parameter.arg.replace("_", "-")
    implied = f"--{name}/--no-{name}" if is_switch else f"--{name}"
    yield _click_style(project, declared or [implied], _text(default), is_switch)


def tyro_flag(project: Project, keys: Keys, default: str | None) -> Origin:
    *parents, name = (key.replace("_", "-") for key in keys)
    prefix = "--" + "".join(f"{parent}." for parent in parents)
    if default in ("True", "False"):
        return _switch(project, [prefix + name], [f"{prefix}no-{name}"], default)
    return flag(project, [prefix + name], default)


def absl_flag(project: Project, name: str) -> Iterator[Origin]:
    for _, call in project.calls("DEFINE_"):
        if callee_name(call).startswith("DEFINE_") and _text(find_argument(call, "name", 0)) == name:
            default = _text(find_argument(call, "default", 1))
            if callee_name(call).startswith("DEFINE_bool"):
                yield _switch(project, [f"--{name}"], [f"--no{name}"], default)
            else:
                yield flag(project, [f"--{name}"], default)


def dataclass_flag(project: Project, name: str) -> Origin:
    """Hugging Face's parser takes a flag for each field, or by convention one file in their place."""
    arguments = project.job.arguments
    if len(arguments) == 1 and re.search(r"^[^-].*\.(json|ya?ml)$", arguments[0]):
        file = project.files.read(os.path.abspath(arguments[0]))
        return config_file.find_key(file, (name,)) or config_file.new_key(file, name)
    found = flag(project, [f"--{name}"])
    return replace(found, value="true") if found.value == "" else found  # A boolean's value may be left out.
