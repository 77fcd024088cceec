"""The Python API for a recorded run or a trace. The engine computes everything; this wraps its results."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from typing import Any

from . import _engine


class Record(dict[str, Any]):
    """An object of the engine's JSON output. Its keys can also be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


def parse(subject: _engine.Results | _engine.Top) -> Any:
    return json.loads(_engine.render(subject, "json"), object_hook=Record)


class Table(Sequence[Record]):
    """The rows of `hotstep top`. It prints as that command does, and implements Arrow's stream protocol."""

    def __init__(self, top: _engine.Top) -> None:
        self._top = top
        self._rows: list[Record] = parse(top).rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        return self._rows[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._rows == list(other)

    def __repr__(self) -> str:
        return _engine.render(self._top, "text")

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return _engine.stream(self._top)


class Rows:
    """A table that can be read only through Arrow's stream protocol, any number of times."""

    def __init__(self, results: _engine.Results, events: bool) -> None:
        self._results = results
        self._events = events

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return _engine.stream(self._results, self._events)


class Profile:
    """What `hotstep.load()` returns, and what `hotstep.profile()` fills in as its block ends."""

    def __init__(self) -> None:
        self._loaded: _engine.Results | None = None
        self._why_empty = "the profile is ready only after its `with` block"

    def _load(self, path: str | bytes, since_ns: int = 0) -> None:
        self._loaded = _engine.load(os.fsencode(path), since_ns)

    @property
    def _results(self) -> _engine.Results:
        if self._loaded is None:
            raise RuntimeError(self._why_empty)
        return self._loaded

    @property
    def verdict(self) -> str:
        """The job's main problem, or what bounds its speed."""
        return str(parse(self._results).verdict)

    @property
    def findings(self) -> list[Record]:
        """The report's findings, the most important first."""
        return list(parse(self._results).findings)

    @property
    def ranks(self) -> list[Record]:
        """The report's steps, devices and memory for each rank."""
        return list(parse(self._results).ranks)

    @property
    def warnings(self) -> list[str]:
        """What was skipped, repaired or missing in the input."""
        return list(parse(self._results).warnings)

    @property
    def events(self) -> Rows:
        """Every operator, annotation, runtime call and kernel, for pyarrow, pandas, polars or DuckDB."""
        return Rows(self._results, events=True)

    @property
    def allocations(self) -> Rows:
        """Every allocation and free of tensor memory, for pyarrow, pandas, polars or DuckDB."""
        return Rows(self._results, events=False)

    def table(self, by: str = "op", sort: str | None = None, limit: int | None = None) -> Table:
        """Costs by op, shape, kernel, module, function or line. With no limit, or 0, all rows."""
        if limit is not None and limit < 0:
            raise ValueError(f"limit must not be negative, but is {limit}")
        return Table(_engine.top(self._results, by, sort, limit or 0))

    def report(self, format: str = "text") -> str:
        """What `hotstep report` prints, as text, html, json, sarif or lines."""
        return _engine.render(self._results, format)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.events.__arrow_c_stream__(requested_schema)

    def _repr_html_(self) -> str | None:
        """The HTML report for a notebook, in an iframe that isolates its styles and script."""
        from html import escape  # Imported late, to spare every recorded job the cost.

        if self._loaded is None:
            return None
        frame = 'title="hotstep report" sandbox="allow-scripts" style="width:100%;height:720px;border:0"'
        return f'<iframe {frame} srcdoc="{escape(self.report("html"))}"></iframe>'

    def __str__(self) -> str:
        return self._why_empty if self._loaded is None else self.report()


def load(path: str | os.PathLike[str]) -> Profile:
    """Read a run folder, a trace (.json or .json.gz) or a folder of per-rank traces.

    Raises OSError if it cannot be read, and ValueError if it is none of those.
    """
    loaded = Profile()
    # An absolute path, since a run of several ranks is read again for each table, perhaps after a chdir().
    loaded._load("-" if path == "-" else os.path.abspath(path))
    return loaded
