"""Logs observations: typed facts from live objects or from source, which the rules read.

log/observations.h says what the fields of each kind hold.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from itertools import islice
from typing import Any

from ... import _engine
from ..._source import config_sites, constants
from ..._torch import compat
from ..user_code import Place, UserCode, encode

_MAX_OBSERVATIONS = 4096
_MAX_SITES_PER_KIND = 2  # In one file.
_MAX_SEARCHED_FILES = 4
_MAX_TEXT_LENGTH = 200
_MAX_STALL_CALLERS = 3


def disable_on_error(loss: str) -> Callable[[Callable[..., int | None]], Callable[..., int]]:
    """A decorator for a collector's entry points, which meet objects of any kind and so may raise.

    The first exception logs `loss` as a warning, and turns off all the decorated methods of that collector.
    The rest of the recording goes on. A decorated method returns 0 in place of None, and when it is off.
    """

    def decorate(method: Callable[..., int | None]) -> Callable[..., int]:
        @functools.wraps(method)
        def guarded(collector: Any, *args: object) -> int:
            if vars(collector).get("has_failed"):
                return 0
            try:
                return method(collector, *args) or 0
            except compat.MissingNameError as error:
                error.name.report_missing()
            except Exception as error:
                if _engine.is_for_script(error):
                    raise
                _engine.log_metadata(_engine.META_WARNING, 0, encode(f"{loss} ({error!r})"))
            collector.has_failed = True
            return 0

        return guarded

    return decorate


class Observations:
    def __init__(self, user_code: UserCode) -> None:
        self.user_code = user_code
        self._logged: set[tuple[object, ...]] = set()
        self._searched_for_constants: set[Place] = set()

    def log(
        self,
        kind: int,
        location: Place | None,
        name: str = "",
        text: str = "",
        number: int = 0,
        value: float = 0,
        flags: int = 0,
    ) -> None:
        """Log an observation and the text of its line, unless the same observation was logged before."""
        key = kind, location, name, text, number, value, flags
        if key in self._logged or len(self._logged) == _MAX_OBSERVATIONS:
            return
        self._logged.add(key)
        path, line = b"", 0
        if location:
            filename, line = location
            file = self.user_code.file(filename)
            file.log_line(line)
            path = file.display_path
        if kind != _engine.OBS_RELATED:  # There the text is a path, which must stay whole.
            text = text[:_MAX_TEXT_LENGTH]
        _engine.log_observation(
            kind, flags, path, line, encode(name[:_MAX_TEXT_LENGTH]), encode(text), number, value
        )

    def log_related(self, location: Place, role: str, to: Place) -> None:
        """Have a finding at `to` also show `location`, with `role` as its label."""
        filename, line = to
        path = self.user_code.file(filename).display_path.decode()
        self.log(_engine.OBS_RELATED, location, role, path, line)

    def log_constants(self, location: Place | None, statement: Place | None = None) -> None:
        """Relate to `location` the constants that control `statement`, which defaults to `location`."""
        statement = statement or location
        if not location or not statement or statement in self._searched_for_constants:
            return
        self._searched_for_constants.add(statement)
        filename, line = statement
        tree = self.user_code.file(filename).tree
        names = constants.deciding_names(tree, line) if tree else set()
        if not names:
            return
        files = islice(self.user_code.nodes_mentioning(names), _MAX_SEARCHED_FILES)
        for name, definition in constants.definitions(files, names).items():
            self.log_related(definition, f"{name} is set here", location)

    def log_config_sites(self) -> None:
        """Log the first lines of each kind that config_sites recognises in each of the user's files."""
        for filename in self.user_code.user_files():
            lines_by_kind: dict[str, list[int]] = {}
            for line, kind in config_sites.find_sites(self.user_code.file(filename).lines):
                lines_by_kind.setdefault(kind, []).append(line)
            for kind, lines in lines_by_kind.items():
                for line in lines[:_MAX_SITES_PER_KIND]:
                    self.log(_engine.OBS_CONFIG_SITE, (filename, line), kind)
            if "rate" in lines_by_kind:
                self.log_constants((filename, lines_by_kind["rate"][0]))

    @disable_on_error("the lines that pause the job could not be studied")
    def log_stall_site(self) -> None:
        """Log the constants that decide how often the current line runs, looking at its callers too."""
        callers = list(islice(self.user_code.user_locations(), _MAX_STALL_CALLERS))
        for caller in callers:
            self.log_constants(callers[0], caller)
