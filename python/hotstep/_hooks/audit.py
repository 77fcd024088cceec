"""Looks at what becomes of gradients: whether they are cleared, whether every weight gets one, and whether an
optimizer uses it. The engine picks a few steps in a row for this, ever more rarely."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from .. import _engine, _tensors
from .clues import Clues, optional
from .gpu import Reads, is_capturing
from .health import Home
from .origins import Origins

_WITNESSES = 4
_MOST_NODES = 20000
_MOST_OPTIMIZERS = 16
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
        type(gradient) is torch.Tensor and gradient.layout is torch.strided and _tensors.is_readable(gradient)
    )


def _fingerprint(parameter: torch.Tensor) -> object:
    """An update through `.data` leaves the version as it is."""
    readable = parameter.is_cpu and _tensors.is_readable(parameter)
    return parameter._version, _tensors.measure([parameter])[0] if readable else None


class _Witness:
    """One weight's gradient, from an update to the next."""

    def __init__(self, parameter: torch.Tensor) -> None:
        self.parameter = weakref.ref(parameter)
        self.gradient = weakref.ref(parameter.grad)
        self.version = 0
        self.was_cleared = self.was_added_to = False
        self.reads_under_way = 0

    def present(self) -> torch.Tensor | None:
        gradient = getattr(self.parameter(), "grad", None)
        self.was_cleared |= gradient is None or gradient is not self.gradient()
        return None if self.was_cleared else gradient

    def hear(self, values: list[float]) -> None:
        self.reads_under_way -= 1
        self.was_cleared |= not values[0]


class _Books:
    """What is known of one optimizer."""

    def __init__(self, optimizer: Any) -> None:
        self.name = type(optimizer).__name__
        self.witnesses: list[_Witness] = []
        self.unsettled: list[tuple[int, list[_Witness]]] = []
        self.updates = self.judged = self.stale = self.first_stale = 0
        self.unused = [weakref.ref(each) for each in _parameters(optimizer) if each.requires_grad]


class Audit:
    def __init__(self, clues: Clues, origins: Origins, locate: Callable[[torch.Tensor], Home]) -> None:
        self._clues = clues
        self._origins = origins
        self._locate = locate
        self._books: weakref.WeakKeyDictionary[Any, _Books] = weakref.WeakKeyDictionary()
        self._step = self._backwards = 0
        self._next_search = 2
        self._unused_count = 0
        self._orphans: list[weakref.ref[torch.Tensor]] = []
        self._orphans_then: tuple[int, object] = 0, None
        self._reads = Reads()

    def _witnesses(self, step: int) -> list[_Witness]:
        """Whatever happened between two audits went unseen."""
        for books in self._books.values() if step > self._step + 1 else ():
            books.witnesses = []
        self._step = step
        return [each for books in self._books.values() for each in books.witnesses]

    @_AUDIT
    def before_backward(self, root: object, step: int) -> None:
        for witness in self._witnesses(step):
            if (gradient := witness.present()) is None:
                continue
            witness.version = gradient._version
            if gradient.is_cpu:
                stats = _tensors.measure([gradient])[0]
                witness.was_cleared = stats.zeros == stats.values
            elif gradient.is_cuda and not is_capturing(gradient) and not torch.autograd._profiler_enabled():
                witness.reads_under_way += 1
                self._reads.start(gradient.any(), witness.hear)
            else:
                witness.was_cleared = True

    @_AUDIT
    def after_backward(self, root: object, step: int) -> None:
        for witness in self._witnesses(step):
            gradient = witness.present()
            witness.was_added_to |= gradient is not None and gradient._version != witness.version
        self._backwards += 1
        if self._backwards <= 2:
            self._clues.note(_engine.CLUE_BACKWARD, next(self._clues.source.user_places(), None))
        if step >= self._next_search and self._books and not self._orphans:
            self._next_search = step * 16
            self._find_orphans(root, step)

    @_AUDIT
    def after_update(self, optimizer: Any, step: int) -> None:
        if optimizer is None or (optimizer not in self._books and len(self._books) == _MOST_OPTIMIZERS):
            return
        self._witnesses(step)
        books = self._books.get(optimizer) or self._open_books(optimizer)
        self._judge(books, step)
        with_gradients = [each for each in _parameters(optimizer) if _is_plain(each.grad)]
        share = max(1, -(-len(with_gradients) // _WITNESSES))
        books.witnesses = [
            _Witness(min(with_gradients[first : first + share], key=torch.Tensor.numel))
            for first in range(0, len(with_gradients), share)
        ]
        books.unused = (
            [
                each
                for each in books.unused
                if (weight := each()) is not None and weight.grad is None and not optimizer.state.get(weight)
            ]
            if with_gradients
            else books.unused
        )
        books.updates += bool(with_gradients)
        self._report_unused()
        self._report_orphans(step)

    def _open_books(self, optimizer: Any) -> _Books:
        books = self._books[optimizer] = _Books(optimizer)
        origin = self._origins.of_optimizer(optimizer)
        flags = _engine.CLUE_BY_LIBRARY * origin.by_library
        self._clues.note(
            _engine.CLUE_OPTIMIZER, origin.place, books.name, number=len(books.unused), flags=flags
        )
        self._clues.note_constants(origin.place)
        self._clues.note(_engine.CLUE_UPDATE, next(self._clues.source.user_places(), None), books.name)
        return books

    def _judge(self, books: _Books, step: int) -> None:
        """A GPU's answers come late, so an update may be judged at a later one."""
        self._reads.poll()
        books.unsettled = [*books.unsettled[-_WITNESSES:], (step, books.witnesses)]
        while books.unsettled and not any(each.reads_under_way for each in books.unsettled[0][1]):
            step, witnesses = books.unsettled.pop(0)
            books.judged += bool(witnesses)
            stale = (each.parameter() for each in witnesses if each.was_added_to and not each.was_cleared)
            if (parameter := next(stale, None)) is None:
                continue
            books.stale += 1
            books.first_stale = books.first_stale or step
            if books.stale > 1 and books.stale & (books.stale - 1) == 0:
                place = next(self._clues.source.user_places(), None)
                name, share = self._locate(parameter).name, books.stale / books.judged
                self._clues.note(_engine.CLUE_STALE, place, books.name, name, books.first_stale, share)

    def _report_unused(self) -> None:
        seasoned = [books for books in self._books.values() if books.updates >= 3]
        unused = [weight for books in seasoned for each in books.unused if (weight := each()) is not None]
        unused = [each for each in unused if each.requires_grad]
        if len(unused) != self._unused_count:
            self._unused_count = len(unused)
            self._note_parameters(_engine.CLUE_UNUSED, unused)

    def _note_parameters(self, kind: int, parameters: list[torch.Tensor]) -> None:
        name, module, model = self._locate(parameters[0]) if parameters else Home("")
        origin = self._origins.of_module(module)
        outside = self._origins.of_module(model).in_constructor
        flags = _engine.CLUE_BY_LIBRARY * origin.by_library | _engine.CLUE_UNREGISTERED * outside
        elements = sum(each.numel() for each in parameters)
        self._clues.note(kind, origin.place, name, name.rpartition(".")[0], len(parameters), elements, flags)

    def _optimised(self) -> set[int]:
        return {
            id(each)
            for optimizer in (*self._books, *self._origins.optimizers())
            for each in _parameters(optimizer)
        }

    def _find_orphans(self, root: object, step: int) -> None:
        optimised, leaves = self._optimised(), list(_leaves(root))
        orphans = [each for each in leaves if id(each) not in optimised and each.requires_grad]
        orphans.sort(key=torch.Tensor.numel, reverse=True)
        # Off the CPU, weights that follow an optimizer's own copies of them cannot be told from orphans.
        if orphans and (len(orphans) < len(leaves) or orphans[0].is_cpu):
            self._orphans = [weakref.ref(each) for each in orphans]
            self._orphans_then = step, _fingerprint(orphans[-1])

    def _report_orphans(self, step: int) -> None:
        """Another optimizer may take them on later, and a script may update them by hand."""
        since, fingerprint = self._orphans_then
        if not self._orphans or step < since + 3:
            return
        optimised = self._optimised()
        known = [weight for each in self._orphans if (weight := each()) is not None]
        orphans = [each for each in known if id(each) not in optimised and each.requires_grad]
        if not orphans or _fingerprint(known[-1]) != fingerprint:
            orphans = self._orphans = []
        self._orphans_then = step * 2, fingerprint
        self._note_parameters(_engine.CLUE_ORPHANS, orphans)
