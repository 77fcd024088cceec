"""Writes down what was found for the rules. log/observations.h says what each kind of clue holds."""

from __future__ import annotations

import functools
from collections.abc import Callable
from itertools import islice
from typing import Any

from ... import _engine
from ..._source import config_sites, constants
from ..user_code import Place, Source, encode

_MOST_CLUES = 4096
_MOST_OF_TOPIC = 2
_MOST_SEARCHED_FILES = 4
_LONGEST_TEXT = 200


def optional(lost: str) -> Callable[[Callable[..., int | None]], Callable[..., int]]:
    """An object of some strange kind costs the run this part of its record, but not its steps."""

    def decorate(method: Callable[..., int | None]) -> Callable[..., int]:
        @functools.wraps(method)
        def guarded(owner: Any, *args: object) -> int:
            try:
                return 0 if vars(owner).get("has_failed") else method(owner, *args) or 0
            except Exception as error:
                owner.has_failed = True
                _engine.note_fact(_engine.FACT_WARNING, 0, encode(f"{lost} ({error!r})"))
                return 0

        return guarded

    return decorate


class Clues:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._noted: set[tuple[object, ...]] = set()
        self._explained: set[Place] = set()

    def note(
        self,
        kind: int,
        place: Place | None,
        name: str = "",
        text: str = "",
        number: int = 0,
        value: float = 0,
        flags: int = 0,
    ) -> None:
        """Log it, unless that was done before."""
        clue = kind, place, name, text, number, value, flags
        if clue in self._noted or len(self._noted) == _MOST_CLUES:
            return
        self._noted.add(clue)
        file, line = b"", 0
        if place:
            self.source.file(place[0]).note_line(place[1])
            file, line = self.source.file(place[0]).shown, place[1]
        texts = (
            encode(name[:_LONGEST_TEXT]),
            encode(text if kind == _engine.CLUE_RELATED else text[:_LONGEST_TEXT]),
        )
        _engine.note_clue(kind, flags, file, line, *texts, number, value)

    def relate(self, place: Place, role: str, to: Place) -> None:
        self.note(_engine.CLUE_RELATED, place, role, self.source.file(to[0]).shown.decode(), to[1])

    def note_constants(self, place: Place | None, deciding: Place | None = None) -> None:
        """Relate to `place` the constants that its statement, or the one at `deciding`, depends on."""
        deciding = deciding or place
        if not place or not deciding or deciding in self._explained:
            return
        self._explained.add(deciding)
        tree = self.source.file(deciding[0]).tree
        if names := constants.deciding_names(tree, deciding[1]) if tree else set():
            for name, defined in constants.definitions(
                islice(self.source.trees_with(names), _MOST_SEARCHED_FILES), names
            ).items():
                self.relate(defined, f"{name} is set here", place)

    def note_mentions(self) -> None:
        for name in self.source.user_files():
            found: dict[str, list[int]] = {}
            for line, topic in config_sites.topics(self.source.file(name).lines):
                found.setdefault(topic, []).append(line)
            for topic, lines in found.items():
                for line in lines[:_MOST_OF_TOPIC]:
                    self.note(_engine.CLUE_MENTION, (name, line), topic)
            self.note_constants((name, found["rate"][0]) if "rate" in found else None)

    @optional("the lines that pause the job could not be studied")
    def note_pause(self) -> None:
        """What decides how often that happens is near this call, or near one of those that lead to it."""
        places = list(islice(self.source.user_places(), 3))
        for place in places:
            self.note_constants(places[0], place)
