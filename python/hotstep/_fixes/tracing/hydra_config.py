"""The configuration that Hydra composes for the job, from the defaults lists and the command line."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator, Sequence

from ..file_store import FileStore
from ..options import find_uses
from ..source_file import SourceFile, find_argument
from .config_file import Scalar, Scalars, follow_references, read_scalars
from .origins import Flag, Keys

_MAX_DEPTH = 8  # Of defaults lists, which may form a cycle.


def _split(name: str) -> Keys:
    return tuple(part for part in re.split(r"[./]", name) if part)


def _package(name: str, parent: Keys) -> Keys:
    """The keys that `name`, such as "a.b" or "_global_.a", stands for in the package `parent`."""
    keys = _split(name)
    return keys[1:] if keys[:1] == ("_global_",) else parent + tuple(key for key in keys if key != "_here_")


class HydraConfig:
    def __init__(
        self, files: FileStore, script: SourceFile, main: ast.Call, arguments: Sequence[str]
    ) -> None:
        """`main` is the call `hydra.main(...)` in `script`."""

        def setting(name: str, position: int, flag: str) -> str:
            uses = list(find_uses(arguments, [f"--{name.replace('_', '-')}", flag], takes_value=True))
            node = find_argument(main, name, position)
            return uses[-1].value if uses else str(node.value or "") if isinstance(node, ast.Constant) else ""

        self._files = files
        self._folder = os.path.join(os.path.dirname(script.path), setting("config_path", 0, "-cp"))
        matches = (re.fullmatch(r"(\+*)([\w./@]+)=(.*)", word) for word in arguments)
        overrides = [match for match in matches if match]
        self._added = {_split(match[2]) for match in overrides if match[1]}
        chosen = [
            match for match in overrides if os.path.isdir(f"{self._folder}/{match[2].partition('@')[0]}")
        ]

        # An `override` in one file changes the choice for a group that was read before it, so compose twice.
        self._choices = {match[2]: match[3] for match in chosen}
        self._scalars: Scalars = {}
        for _ in range(2):
            self._scalars.clear()
            self._load(setting("config_name", 1, "-cn"), (), 0)
            for match in chosen:
                if match[1]:
                    self._load(f"{match[2]}/{match[3]}", _split(match[2]), 0)
        self._declared = set(self._scalars)
        self._scalars |= {_split(match[2]): Scalar(match[3]) for match in overrides if match not in chosen}

    def _load(self, name: str, package: Keys, depth: int) -> None:
        """Merge the file `name`, and those of its defaults list, into `package` or the one that it names."""
        path = os.path.join(self._folder, name.removesuffix(".yaml") + ".yaml")
        if depth > _MAX_DEPTH or not os.path.isfile(path):
            return
        file = self._files.read(path)
        if header := re.search(r"^#\s*@package\s+(?!_group_)(\S+)", file.text, re.MULTILINE):
            package = _package(header[1], ())
        scalars = read_scalars(file)
        own = {package + keys: scalar for keys, scalar in scalars.items() if keys[:1] != ("defaults",)}
        defaults = [(keys[2:3], scalar.text) for keys, scalar in scalars.items() if keys[:1] == ("defaults",)]
        for group, option in defaults if ((), "_self_") in defaults else [*defaults, ((), "_self_")]:
            if option == "_self_":
                self._scalars |= own
            elif group:
                self._load_group(group[0], option, os.path.dirname(name), package, depth)
            else:
                other, _, target = option.partition("@")
                inner = _package(target or os.path.dirname(other), package)
                self._load(os.path.join(os.path.dirname(name), other).lstrip("/"), inner, depth + 1)

    def _load_group(self, entry: str, option: str, folder: str, package: Keys, depth: int) -> None:
        """`entry` is the key of an item of a defaults list, such as "data" or "override /data@train"."""
        *keywords, name = entry.split()
        group, at, target = name.partition("@")
        path = os.path.join(folder, group).lstrip("/")
        if "override" in keywords:
            self._choices.setdefault(path + at + target, option)
        else:
            option = self._choices.get(path + at + target, option)
            self._load(f"{path}/{option}", _package(target or group, package), depth + 1)

    def override(self, keys: Keys) -> Flag:
        """The override for `keys`. With "++", Hydra takes a key whether or not its configuration has it."""
        keys = follow_references(self._scalars, keys)
        scalar = self._scalars.get(keys)
        is_plain = keys in self._declared or (scalar is not None and keys not in self._added)
        spelling = f"{'' if is_plain else '++'}{'.'.join(keys)}="
        value = scalar.text.lower() if scalar and scalar.text in ("True", "False") else scalar and scalar.text
        return Flag(spelling, value=value or None, is_declared=scalar is not None)

    def targets(self) -> Iterator[tuple[Keys, str]]:
        """Yield the keys of each node that has a `_target_`, and the dotted name of what that makes."""
        for keys, scalar in self._scalars.items():
            if keys[-1:] == ("_target_",):
                yield keys[:-1], scalar.text
