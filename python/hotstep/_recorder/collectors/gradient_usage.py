"""Looks at what becomes of gradients: whether they are cleared, whether every weight gets one, and whether an
optimizer uses it. The engine picks a few steps in a row for this, ever more rarely.

Tensors are remembered by their places and ids. A strong reference would keep them alive, and a weak one makes
torch.utils.swap_tensors() fail."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from ... import _engine
from ..._torch import tensor_stats
from ..gpu import Reads, is_capturing
from ..user_code import Place
from .creation_sites import Origins
from .gradient_samples import Home
from .observations import Clues, optional

_WITNESSES = 4
_MOST_NODES = 20000
_MOST_OPTIMIZERS = 16
_MOST_GRAPHS_IN_SEARCH = 3
_IDLE_STEPS = 4
_AUDIT = optional("the use of gradients could not be audited")


def _parameters(optimizer: Any) -> list[torch.Tensor]:
    return [each for group in optimizer.param_groups for each in group["params"] if each.is_leaf]


def _leaves(root: Any) -> Iterator[torch.Tensor]:
    pending: list[Any] = [getattr(root, "grad_fn", None)]
    seen = {None}
    while pending and len(seen) < _MOST_NODES:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += [following for following, _ in node.next_functions]
            if type(getattr(node, "variable", None)) is nn.Parameter:
                yield node.variable


def _is_plain(gradient: Any) -> bool:
    return (
        type(gradient) is torch.Tensor
        and gradient.layout is torch.strided
        and tensor_stats.is_readable(gradient)
    )


def _fingerprint(parameter: torch.Tensor) -> object:
    """An update through `.data` leaves the version as it is."""
    readable = parameter.is_cpu and tensor_stats.is_readable(parameter)
    return id(parameter), parameter._version, tensor_stats.measure([parameter])[0] if readable else None


class _Witness:
    """One weight's gradient, from an update to the next."""

    def __init__(self, group: int, index: int, gradient: torch.Tensor) -> None:
        self.group, self.index = group, index
        self._gradient_id, self.version = id(gradient), gradient._version
        self.was_cleared = self.was_added_to = False
        self.reads_under_way = 0

    def parameter(self, optimizer: Any) -> Any:
        parameters = (
            optimizer.param_groups[self.group]["params"] if self.group < len(optimizer.param_groups) else ()
        )
        return parameters[self.index] if self.index < len(parameters) else None

    def gradient(self, optimizer: Any) -> torch.Tensor | None:
        """None once it was dropped, replaced or zeroed."""
        gradient: Any = getattr(self.parameter(optimizer), "grad", None)
        self.was_cleared |= id(gradient) != self._gradient_id or gradient._version < self.version
        return None if self.was_cleared else gradient

    def hear(self, values: list[float]) -> None:
        self.reads_under_way -= 1
        self.was_cleared |= not values[0]


def _choose_witnesses(optimizer: Any) -> list[_Witness]:
    """The smallest of each part of the model, since a script may clear only some parts."""
    places = [
        (group, index, each.grad)
        for group, settings in enumerate(optimizer.param_groups)
        for index, each in enumerate(settings["params"])
        if each.is_leaf and _is_plain(each.grad)
    ]
    part = max(1, -(-len(places) // _WITNESSES))
    return [
        _Witness(*min(places[first : first + part], key=lambda each: each[2].numel()))
        for first in range(0, len(places), part)
    ]


class _Books:
    """What is known of one optimizer."""

    def __init__(self, optimizer: Any) -> None:
        self.witnesses: list[_Witness] = []
        self.unsettled: list[tuple[int, list[_Witness]]] = []
        self.updates = self.judged = self.stale = self.first_stale = 0
        self.unused = {id(each) for each in _parameters(optimizer) if each.requires_grad}


class Audit:
    def __init__(self, clues: Clues, origins: Origins, locate: Callable[[torch.Tensor], Home]) -> None:
        self._clues = clues
        self._origins = origins
        self._locate = locate
        self._books: weakref.WeakKeyDictionary[Any, _Books] = weakref.WeakKeyDictionary()
        self._step = self._backwards = self._unused_count = 0
        self._next_search, self._graphs_searched = 2, 0
        # For each of a step's backward passes, the fingerprint of its smallest.
        self._orphans: dict[int, object] = {}
        self._made: tuple[int, Counter[tuple[Place | None, str]]] | None = (
            None  # At the first step with orphans.
        )
        self._idle: tuple[int, object] | None = (
            None  # A step before any gradient was used, and the weights then.
        )
        self._has_moved = self._was_reached = False
        self._reads = Reads()

    def _move_to(self, step: int) -> None:
        """Whatever happened between two audits went unseen."""
        for books in self._books.values() if step > self._step + 1 else ():
            books.witnesses = []
        if step != self._step and self._graphs_searched:
            self._graphs_searched = 0
            self._next_search = self._step * 2 + 2 if any(self._orphans.values()) else self._step * 16
        self._step = step

    def _gradients(self) -> Iterator[tuple[_Witness, torch.Tensor]]:
        for optimizer, books in list(self._books.items()):
            for witness in books.witnesses:
                if (gradient := witness.gradient(optimizer)) is not None:
                    yield witness, gradient

    @_AUDIT
    def before_backward(self, root: object, step: int) -> None:
        self._move_to(step)
        for witness, gradient in self._gradients():
            witness.version = gradient._version
            if gradient.is_cpu:
                (stats,) = tensor_stats.measure([gradient])
                witness.was_cleared = stats.zeros == stats.values
            elif gradient.is_cuda and not is_capturing(gradient) and not torch.autograd._profiler_enabled():
                witness.reads_under_way += 1
                self._reads.start(gradient.any(), witness.hear)
            else:
                witness.was_cleared = True

    @_AUDIT
    def after_backward(self, root: object, step: int) -> None:
        self._move_to(step)
        for witness, gradient in self._gradients():
            witness.was_added_to |= gradient._version != witness.version
        if self._idle and not self._has_moved and not self._was_reached:
            self._was_reached = any(
                each.grad is not None for optimizer in self._books for each in _parameters(optimizer)
            )
        self._backwards += 1
        if self._backwards <= 2:
            self._clues.note(_engine.CLUE_BACKWARD, next(self._clues.source.user_places(), None))
        if step < self._next_search or self._graphs_searched == _MOST_GRAPHS_IN_SEARCH:
            return
        if self._books:
            self._graphs_searched += 1
            self._find_orphans(root, self._graphs_searched)
        elif optimizers := self._origins.optimizers():
            self._note_idle(
                optimizers[-1], [each for each in _parameters(optimizers[-1]) if each.grad is not None]
            )

    @_AUDIT
    def after_update(self, optimizer: Any, step: int) -> None:
        if optimizer is None or (optimizer not in self._books and len(self._books) == _MOST_OPTIMIZERS):
            return
        self._move_to(step)
        books = self._books.get(optimizer) or self._open_books(optimizer)
        self._judge(optimizer, books, step)
        books.witnesses = _choose_witnesses(optimizer)
        if books.witnesses:
            books.updates += 1
            self._find_unused(optimizer, books)
        elif len(self._books) == 1 and not books.updates:
            self._note_idle(optimizer, _parameters(optimizer))

    def _open_books(self, optimizer: Any) -> _Books:
        books = self._books[optimizer] = _Books(optimizer)
        name, origin = type(optimizer).__name__, self._origins.of_optimizer(optimizer)
        flags = _engine.CLUE_BY_LIBRARY * origin.by_library
        self._clues.note(_engine.CLUE_OPTIMIZER, origin.place, name, number=len(books.unused), flags=flags)
        self._clues.note_constants(origin.place)
        self._clues.note(_engine.CLUE_UPDATE, next(self._clues.source.user_places(), None), name)
        return books

    def _judge(self, optimizer: Any, books: _Books, step: int) -> None:
        """A GPU's answers come late, so an update may be judged at a later one."""
        self._reads.poll()
        books.unsettled = [*books.unsettled[-_WITNESSES:], (step, books.witnesses)]
        while books.unsettled and not any(each.reads_under_way for each in books.unsettled[0][1]):
            step, witnesses = books.unsettled.pop(0)
            books.judged = books.judged + bool(witnesses) if books.stale else 1
            stale = (
                each.parameter(optimizer) for each in witnesses if each.was_added_to and not each.was_cleared
            )
            if (parameter := next(stale, None)) is None:
                continue
            books.stale += 1
            books.first_stale = books.first_stale or step
            if books.stale > 1 and books.stale.bit_count() == 1:
                place, name = next(self._clues.source.user_places(), None), self._locate(parameter).name
                self._clues.note(
                    _engine.CLUE_STALE,
                    place,
                    type(optimizer).__name__,
                    name,
                    books.first_stale,
                    books.stale / books.judged,
                )

    def _find_unused(self, optimizer: Any, books: _Books) -> None:
        if books.unused:
            books.unused &= {
                id(each)
                for each in _parameters(optimizer)
                if each.requires_grad and each.grad is None and not optimizer.state.get(each)
            }
        seasoned = {
            owner: each.unused for owner, each in self._books.items() if each.updates >= 3 and each.unused
        }
        if (count := sum(map(len, seasoned.values()))) != self._unused_count:
            self._unused_count = count
            unused = [
                each for owner, ids in seasoned.items() for each in _parameters(owner) if id(each) in ids
            ]
            self._note_parameters(_engine.CLUE_UNUSED, unused)

    def _find_orphans(self, root: object, graph: int) -> None:
        """It takes two searches to tell, as a script may update them by hand. An optimizer may also take them
        on later."""
        optimizers = (*self._books, *self._origins.optimizers())
        optimised, leaves = (
            {id(each) for optimizer in optimizers for each in _parameters(optimizer)},
            list(_leaves(root)),
        )
        orphans = sorted(
            (each for each in leaves if id(each) not in optimised), key=torch.Tensor.numel, reverse=True
        )
        # Off the CPU, weights that follow an optimizer's own copies of them cannot be told from orphans.
        is_doubtful = not orphans or (len(orphans) == len(leaves) and not orphans[0].is_cpu)
        before, self._orphans[graph] = (
            self._orphans.get(graph),
            None if is_doubtful else _fingerprint(orphans[-1]),
        )
        if before:
            self._note_parameters(_engine.CLUE_ORPHANS, orphans if before == self._orphans[graph] else [])
        if orphans:
            self._find_remade()

    def _find_remade(self) -> None:
        """Layers that are made on first use are made only once."""
        since, before = self._made or (self._step, self._origins.made_in_forward.copy())
        self._made = since, before
        for (place, kind), count in (self._origins.made_in_forward - before).most_common(1):
            if count >= self._step - since > 1:
                self._clues.note(_engine.CLUE_REMADE, place, kind)

    def _note_idle(self, optimizer: Any, weights: list[torch.Tensor]) -> None:
        """Off the CPU, an update by hand could go unseen."""
        weights = [each for each in weights if each.is_cpu and each.requires_grad]
        if not weights or self._has_moved or (self._idle and self._step < self._idle[0] + _IDLE_STEPS):
            return
        before, self._idle = self._idle, (self._step, [_fingerprint(each) for each in weights])
        if before:
            self._has_moved = before[1] != self._idle[1]
            place, name = self._origins.of_optimizer(optimizer).place, type(optimizer).__name__
            elements = 0 if self._has_moved else sum(each.numel() for each in weights)
            flags = _engine.CLUE_REACHED * self._was_reached
            self._clues.note(_engine.CLUE_IDLE_OPTIMIZER, place, name, value=elements, flags=flags)

    def _note_parameters(self, kind: int, parameters: list[torch.Tensor]) -> None:
        name, module, model = self._locate(parameters[0]) if parameters else Home("")
        origin, is_outside = (
            self._origins.of_module(module),
            self._origins.of_module(model).function == "__init__",
        )
        flags = _engine.CLUE_BY_LIBRARY * origin.by_library | _engine.CLUE_UNREGISTERED * is_outside
        elements = sum(each.numel() for each in parameters)
        self._clues.note(kind, origin.place, name, name.rpartition(".")[0], len(parameters), elements, flags)
