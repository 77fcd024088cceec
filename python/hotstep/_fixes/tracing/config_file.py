"""Finds each scalar of a YAML, JSON or TOML file with its position, so that one can be edited in place.

The patcher has only the standard library, whose parsers keep no positions. This reads what such files
commonly hold, and skips the rest, such as multi-line strings. It does not validate.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from ..source_file import BOM, SourceFile
from .origins import FileKey, Keys

SUFFIXES = (".yaml", ".yml", ".json", ".toml")

_STRING = r"""(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\n]|'')*')"""
_GAP = re.compile(r"(?:[\s,]|#.*)*")
_FLOW_KEY = re.compile(rf"({_STRING}|[\w.<-]+)\s*(?:=|:(?=\s)|(?<=[\"']):)\s*")
_FLOW_SCALAR = re.compile(rf"{_STRING}|(?:\$\{{[^}}\n]*\}}|[^,\]}}\s#]| +(?=[^,\]}}\s#]))+")
_YAML_ITEM = re.compile(r"-(?: +|(?=\s|\Z))")
_YAML_KEY = re.compile(rf"({_STRING}|[^\s#\[{{\"'][^#\n]*?) *:(?:[ \t]+|(?=\s|\Z))")
_YAML_PROPERTIES = re.compile(r"(?:(?:&(\S+)|!\S*)[ \t]*)*")
_YAML_SCALAR = re.compile(rf"{_STRING}|[^\s#](?:\S|[ \t]+(?=[^\s#]))*")
_TOML_TABLE = re.compile(r"(\[\[?)([^\]\n]*)\]\]?")
_TOML_KEY = re.compile(r"([^=\n]+?)[ \t]*=[ \t]*")
_TOML_LONG_STRING = re.compile(r"(\"\"\"|''').*?\1", re.DOTALL)
_INTERPOLATION = re.compile(r"\$\{(\.*)([\w.]+)\}")


class Scalar(NamedTuple):
    text: str  # Without quotes.
    start: int = 0
    end: int = 0


Scalars = dict[Keys, Scalar]  # An item of a list has its index as its key.


def _unquote(text: str) -> str:
    return text[1:-1] if re.fullmatch(_STRING, text) else text


def _skip_gap(text: str, offset: int) -> int:
    gap = _GAP.match(text, offset)
    return gap.end() if gap else offset


def _line_end(text: str, offset: int) -> int:
    return text.find("\n", offset) + 1 or len(text)


def _read_flow(text: str, offset: int, keys: Keys, scalars: Scalars) -> int:
    """Read a scalar, a `{...}` or a `[...]`, which the three formats write alike. Return its end."""
    if not text.startswith(("{", "["), offset):
        if match := _FLOW_SCALAR.match(text, offset):
            scalars[keys] = Scalar(_unquote(match[0]), *match.span())
        return match.end() if match else offset
    index = 0
    is_list = text[offset] == "["
    offset = _skip_gap(text, offset + 1)
    while offset < len(text) and text[offset] not in "]}":
        inner = (*keys, str(index)) if is_list else keys
        if key := _FLOW_KEY.match(text, offset):
            inner, offset = (*inner, _unquote(key[1])), key.end()
        offset = _skip_gap(text, _read_flow(text, offset, inner, scalars))
        index += 1
    return offset + 1


class _Block(NamedTuple):
    """A YAML key or list item that later lines may be inside."""

    column: float  # An item counts as half a column deeper, since it may line up with its parent's key.
    keys: Keys


def _read_yaml(text: str, offset: int, scalars: Scalars) -> None:
    blocks = [_Block(-1, ())]
    item_counts: dict[Keys, int] = {}
    anchors: dict[str, Keys] = {}
    text_column = None  # Lines that are deeper than this continue a string.
    while offset < len(text):
        line_start, line = offset, text[offset : _line_end(text, offset)]
        indent = len(line) - len(line.lstrip(" "))
        offset += indent
        is_text = text_column is not None and indent > text_column
        if is_text or line.strip()[:1] in ("", "#") or line.startswith("---"):
            offset = _line_end(text, offset)
            continue
        while match := _YAML_ITEM.match(text, offset) or _YAML_KEY.match(text, offset):
            is_item = match.re is _YAML_ITEM
            column = offset - line_start + is_item / 2
            while blocks[-1].column >= column:
                blocks.pop()
            parent = blocks[-1].keys
            if is_item:
                item_counts[parent] = item_counts.get(parent, -1) + 1
            blocks.append(
                _Block(column, (*parent, str(item_counts[parent]) if is_item else _unquote(match[1])))
            )
            offset = match.end()
            if not is_item:
                break
        keys = blocks[-1].keys
        if properties := _YAML_PROPERTIES.match(text, offset):
            anchors[properties[1]], offset = keys, properties.end()
        value = _YAML_SCALAR.match(text, offset)
        text_column = blocks[-1].column if value else None
        if text.startswith(("{", "["), offset):
            offset = _read_flow(text, offset, keys, scalars)
        elif value and value[0].startswith("*"):
            _copy_alias(scalars, anchors.get(value[0][1:]), keys[:-1] if keys[-1:] == ("<<",) else keys)
        elif value and not value[0].startswith(("|", ">")):
            scalars[keys] = Scalar(_unquote(value[0]), *value.span())
        offset = _line_end(text, offset)


def _copy_alias(scalars: Scalars, source: Keys | None, target: Keys) -> None:
    for keys, scalar in list(scalars.items()):
        if source and keys[: len(source)] == source:
            scalars.setdefault(target + keys[len(source) :], scalar)


def _toml_keys(text: str) -> Keys:
    return tuple(_unquote(part) for part in re.findall(rf"{_STRING}|[\w-]+", text))


def _read_toml(text: str, offset: int, scalars: Scalars) -> None:
    table: Keys = ()
    item_counts: dict[Keys, int] = {}
    while (offset := _skip_gap(text, offset)) < len(text):
        if header := _TOML_TABLE.match(text, offset):
            table = _toml_keys(header[2])
            if header[1] == "[[":
                item_counts[table] = item_counts.get(table, -1) + 1
                table += (str(item_counts[table]),)
        elif key := _TOML_KEY.match(text, offset):
            if long_string := _TOML_LONG_STRING.match(text, key.end()):
                offset = long_string.end()
            else:
                offset = _read_flow(text, key.end(), table + _toml_keys(key[1]), scalars)
        offset = _line_end(text, offset)


def read_scalars(file: SourceFile) -> Scalars:
    scalars: Scalars = {}
    offset = int(file.text.startswith(BOM))
    if file.path.endswith(".toml"):
        _read_toml(file.text, offset, scalars)
    elif file.path.endswith(".json"):
        _read_flow(file.text, _skip_gap(file.text, offset), (), scalars)
    else:
        _read_yaml(file.text, offset, scalars)
    return scalars


def follow_references(scalars: Scalars, keys: Keys) -> Keys:
    """The keys that hold the value of `keys`, past any of OmegaConf's `${a.b}` on the way."""
    for _ in range(8):  # References may form a cycle.
        length = next((n for n in range(1, len(keys) + 1) if keys[:n] in scalars), None)
        match = _INTERPOLATION.fullmatch(scalars[keys[:length]].text) if length else None
        if not match or not length:
            break
        base = keys[: max(0, length - len(match[1]))] if match[1] else ()
        keys = (*base, *match[2].split("."), *keys[length:])
    return keys


def find_key(file: SourceFile, keys: Keys) -> FileKey | None:
    scalars = read_scalars(file)
    scalar = scalars.get(follow_references(scalars, keys))
    return FileKey(file, scalar.start, scalar.end, value=scalar.text) if scalar else None


def new_key(file: SourceFile, name: str) -> FileKey:
    """The place for a key that the top level of a JSON or YAML file lacks."""
    if opening := re.match(r"\ufeff?\s*\{(\s*)", file.text):
        return FileKey(file, opening.end(), opening.end(), f'"{name}": @,{opening[1] or " "}')
    end = len(file.text.rstrip())
    return FileKey(file, end, end, f"{file.newline}{name}: @")
