"""Options: the changes that a patch makes to the job's command line and environment."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

# How an option takes effect. "value" and "switch" replace what the command line has for the setting, with and
# without a value; "drop" only removes a switch; "append" leaves the command line's own arguments alone.
Action = Literal["value", "switch", "drop", "append", "environment"]

_FLAG = re.compile(r"--?[A-Za-z_]")
_OVERRIDE = re.compile(r"[+~]*[A-Za-z_][\w./@-]*=")


def option_name(word: str) -> str:
    """The name in `--num-workers=2` or `+data.workers=2`, normalised; "" for a plain value."""
    if not _FLAG.match(word) and not _OVERRIDE.match(word):
        return ""
    return word.partition("=")[0].lstrip("+~").replace("_", "-")


def is_flag(word: str) -> bool:
    return bool(_FLAG.match(word))


class Option(NamedTuple):
    """One setting's arguments, such as `--workers 2` or `data.workers=2`, or one variable's NAME=VALUE."""

    action: Action
    names: tuple[
        str, ...
    ]  # Every spelling of the setting, as `option_name()` gives it, or the variable's name.
    words: tuple[str, ...]

    @property
    def value(self) -> tuple[str, ...]:
        """What it sets, however that is spelled: the same for `-j 2` and `--workers=2`."""
        if self.action == "drop":
            return ()
        first, *rest = self.words
        if "=" in first:
            return first.partition("=")[2], *rest
        return tuple(rest) or (first,)

    def is_same_setting(self, other: Option) -> bool:
        is_same_kind = (self.action == "environment") == (other.action == "environment")
        return is_same_kind and not set(self.names).isdisjoint(other.names)


class Use(NamedTuple):
    """The words from `start` up to `end` of a list of arguments, which give a setting `value`."""

    start: int
    end: int
    value: str


def find_uses(arguments: Sequence[str], names: Sequence[str], takes_value: bool) -> Iterator[Use]:
    """Yield each `--name value`, `--name=value`, `-nVALUE` and `name=value`. A switch has the value ""."""
    for index, word in enumerate(arguments):
        following = arguments[index + 1 : index + 2]
        if word == "--":
            return
        if option_name(word) not in names:
            if takes_value and word[:2] in names and word[2:].isdigit():
                yield Use(index, index + 1, word[2:])
        elif "=" in word:
            yield Use(index, index + 1, word.partition("=")[2])
        elif takes_value and following and not is_flag(following[0]):
            yield Use(index, index + 2, following[0])
        else:
            yield Use(index, index + 1, "")


def apply_options(arguments: Sequence[str], options: Sequence[Option]) -> list[str]:
    """Return the script's `arguments` with `options`. A new value goes where the last old one was."""
    result = list(arguments)
    for option in options:
        if option.action == "append":
            result += option.words
        elif option.action != "environment":
            uses = list(find_uses(result, option.names, takes_value=option.action == "value"))
            words = () if option.action == "drop" else option.words
            if not uses:
                end = result.index("--") if "--" in result else len(result)
                result[end:end] = words
            for use in reversed(uses):
                result[use.start : use.end] = words if use is uses[-1] else ()
    return result


class Words(NamedTuple):
    """What a list of options asks of the user. The engine's counterpart is hs_change."""

    arguments: list[str]
    environment: list[str]
    dropped: list[str]

    @classmethod
    def of(cls, options: Sequence[Option]) -> Words:
        words = cls([], [], [])
        lists = {"environment": words.environment, "drop": words.dropped}
        for option in dict.fromkeys(options):
            lists.get(option.action, words.arguments).extend(option.words)
        return words

    @property
    def title(self) -> str:
        """Such as "pass --workers 2"; "" if there are no words."""
        parts = (("pass", self.arguments), ("drop", self.dropped), ("set", self.environment))
        return ", ".join(f"{verb} {shlex.join(words)}" for verb, words in parts if words)
