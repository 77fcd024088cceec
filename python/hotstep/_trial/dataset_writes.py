"""Finds a line that may change a dataset after training has begun.

Persistent workers keep the copy of the dataset that they started with, and a cache keeps old samples, so both
would miss such a change. The search has three stages: a text search for the names of the dataset's state
(dataset_state.py), a check of what each write there refers to (state_writes.py), and a check that it may
still run (later_code.py). Only the files that pass the first stage are parsed.
"""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterable, Iterator
from types import FrameType, FunctionType

from .._source.ast_utils import last_part, nodes_on, reads
from .dataset_state import DatasetState
from .later_code import LaterCode
from .state_writes import MUTATING_FUNCTIONS, MUTATING_METHODS, StateWrites
from .user_files import (
    CONSTRUCTORS,
    Function,
    Place,
    inside_lambdas,
    matching_lines,
    parsed,
    place_of,
    user_frames,
)

_SAMPLING_METHODS = {"__getitem__", "__getitems__", "__iter__", "__next__", "__call__", "__len__", "forward"}

_CLASS = re.compile("class ")
_SETATTR = re.compile("setattr|delattr")
_ARGUMENTS = re.compile(r"(?<=\w)\([^()]*\)")
_TARGETS = re.compile(r".*(?<![=!<>])=(?!=)|\bfor .* in |\bas \w+|\bdel .*")
_MUTATING_CALL = re.compile(rf"(?:\b(?:{'|'.join(MUTATING_METHODS | MUTATING_FUNCTIONS)})|[a-z]_)\(")


def _any_word(words: Iterable[str], prefix: str) -> re.Pattern[str]:
    return re.compile(rf"{prefix}(?:{'|'.join(filter(str.isidentifier, words)) or '(?!)'})\b")


def _may_write(line: str, names: re.Pattern[str]) -> bool:
    """Whether, going by its text, a line assigns to or mutates something that `names` matches."""
    if _MUTATING_CALL.search(line):
        return True
    return any(names.search(target) for target in _TARGETS.findall(_ARGUMENTS.sub("", line)))


class _Search:
    def __init__(self, dataset: object, frames: list[FrameType]) -> None:
        self._state = DatasetState(dataset)
        self._writes = StateWrites(self._state, frames)
        self._class_paths = {path for path, _ in self._writes.classes} & self._writes.modules.keys()
        running = [place_of(frame) for frame in frames]
        self._running_paths = {path for path, _ in running}
        self._later = LaterCode(running, self._writes.modules, self._is_sampling)
        self._writing_methods = self._find_writing_methods()
        # Outside the dataset's own classes, `self.name` is another object's.
        self._attributes = _any_word(self._state.attributes | self._state.words, r"\.(?<!\bself\.)")
        self._method_names = _any_word(self._writing_methods, r"\.")

    def _is_sampling(self, place: Place) -> bool:
        method = self._writes.own_method(place)
        return method is not None and method.name in _SAMPLING_METHODS

    def _own_methods(self) -> Iterator[tuple[str, Function]]:
        for path in self._class_paths:
            for node in nodes_on(parsed(path).tree or ast.Pass(), matching_lines(path, _CLASS)):
                if isinstance(node, ast.ClassDef) and (path, node.name) in self._writes.classes:
                    yield from ((path, each) for each in node.body if isinstance(each, Function))

    def _find_writing_methods(self) -> set[str]:
        """The methods of the dataset's classes that change its state, themselves or through each other."""
        exempt = CONSTRUCTORS | _SAMPLING_METHODS
        methods = [(path, method) for path, method in self._own_methods() if method.name not in exempt]
        # The source of a library's classes is not read, so their setters go by name.
        names = {name for name in self._state.attributes if name.startswith("set_")}
        names |= {method.name for path, method in methods if any(self._writes.writes(path, ast.walk(method)))}
        calls = [(method.name, set(map(last_part, reads(method)))) for _, method in methods]
        while callers := {name for name, called in calls if called & names} - names:
            names |= callers
        return names

    def _variables_in(self, path: str) -> set[str]:
        """The variables of a file that the dataset reads, or that refer to a part of it."""
        read = self._state.globals | self._state.closure_variables
        variables = {name for file, name in read if file == path}
        frames = self._writes.locals.values() if path in self._running_paths else ()
        for namespace in (self._writes.modules[path], *frames):
            for name, value in list(namespace.items()):
                if id(value) in self._state.objects and not issubclass(type(value), type | FunctionType):
                    variables.add(name)
        return variables

    def _suspect_lines(self, path: str) -> list[int]:
        suspects = {*matching_lines(path, _SETATTR), *matching_lines(path, self._method_names)}
        variables = self._variables_in(path)
        for names in (self._attributes, *([_any_word(variables, r"\b")] if variables else [])):
            lines = matching_lines(path, names)
            suspects.update(line for line in lines if _may_write(parsed(path).text_of(line), names))
        return sorted(suspects)

    def _is_later(self, place: Place) -> bool:
        """The dataset's own methods count where they are called, unless one is running the loop itself."""
        if self._writes.own_method(place):
            return self._later.is_ahead(place)
        return self._later.may_run(place)

    def _later_writes_in(self, path: str) -> Iterator[Place]:
        lines = self._suspect_lines(path)
        tree = parsed(path).tree if lines else None
        nodes = list(nodes_on(tree, lines)) if tree else []
        yield from filter(self._is_later, self._writes.writes(path, nodes))
        deferred = inside_lambdas(nodes)
        yield from (
            place for place in self._writes.writes(path, deferred) if not self._writes.own_method(place)
        )
        callees = {node.func for node in nodes if isinstance(node, ast.Call)} - deferred
        for node in nodes:
            if isinstance(node, ast.Attribute) and node.attr in self._writing_methods:
                place = path, node.lineno
                is_callback = node not in callees and not self._writes.own_method(place)
                if self._writes.may_hold_state(node.value, place) and (is_callback or self._is_later(place)):
                    yield place

    def later_writes(self) -> Iterator[Place]:
        for path in self._writes.modules:
            yield from self._later_writes_in(path)
        if "accelerate" in sys.modules:  # Its loader calls the dataset's set_epoch().
            yield from ((path, each.lineno) for path, each in self._own_methods() if each.name == "set_epoch")


def find(dataset: object, frame: FrameType) -> Place | None:
    """A line that may change `dataset` from now on, or None. `frame` is the training thread's innermost.

    `dataset` may be a tuple, of a dataset and a collate function for example. If the search itself fails, the
    answer is the user's current line.
    """
    frames = user_frames(frame)
    try:
        return next(_Search(dataset, frames).later_writes(), None)
    except Exception:
        return place_of(frames[0] if frames else frame)
