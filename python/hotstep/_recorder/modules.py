"""Which modules are models, what they are given, what they return, and what they are called."""

from __future__ import annotations

import gc
import sys
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any

import torch
from torch import nn

from .. import _engine
from .._torch.model_info import class_name
from .dynamo import is_compiling
from .loaders import Loaders
from .user_code import encode

_MOST_OUTPUTS = 32

Named = tuple[nn.Module, str, str]  # A model, its name, and the prefix of the paths inside it.


def _tensors(value: object, depth: int = 4) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif depth and not isinstance(value, str | int | float | nn.Module | type):
        if isinstance(value, dict):
            parts: Iterable[object] = dict.values(value)
        elif isinstance(value, tuple | list):
            parts = value[: _MOST_OUTPUTS + 1]
        else:  # A dataclass, a distribution or a tokenizer's output.
            parts = getattr(value, "__dict__", {}).values()
        for part in parts:
            yield from _tensors(part, depth - 1)


def _is_model(module: nn.Module) -> bool:
    """A loss or a transform is no forward pass. Scripted and quantised modules hide their weights."""
    if isinstance(module, nn.modules.loss._Loss):
        return False
    return any(
        any(weight is not None for weight in part._parameters.values())
        or isinstance(part, torch.jit.ScriptModule)
        or ".quantized." in type(part).__module__
        for part in module.modules()
    )


def _is_sequence_first(module: nn.Module) -> bool:
    return any(
        isinstance(part, nn.RNNBase | nn.MultiheadAttention) and not part.batch_first
        for part in module.modules()
    )


def _called_from_forward() -> bool:
    """Between here and the caller are inspect_call, the hook's callback and Module.__call__."""
    caller = sys._getframe(3).f_back
    return caller is not None and caller.f_code.co_name == "forward"


class _Known:
    __slots__ = ("is_model", "module", "number", "sequence_first")

    def __init__(self, module: weakref.ref[nn.Module], number: int) -> None:
        self.module = module
        self.number = number
        self.is_model: bool | None = None
        self.sequence_first = False


class Modules:
    def __init__(self, loaders: Loaders) -> None:
        self._loaders = loaders
        self._count = 0
        self._known: dict[int, _Known] = {}
        self._in_window: dict[int, tuple[_Known, str]] = {}

    def _add(self, module: nn.Module) -> _Known:
        key = id(module)
        self._count += 1
        known = self._known[key] = _Known(
            weakref.ref(module, lambda _: self._known.pop(key, None)), self._count
        )
        return known

    def inspect_call(
        self, args: tuple[Any, ...], kwargs: dict[str, Any] | None
    ) -> tuple[int, int, int] | None:
        module = args[0]
        known = self._known.get(id(module)) or self._add(module)
        if known.is_model is None:
            known.is_model, known.sequence_first = _is_model(module), _is_sequence_first(module)
        if not known.is_model or torch._C._get_tracing_state() or is_compiling():
            return None
        flags = _engine.SPAN_GRAPH if torch.is_grad_enabled() else 0
        if not getattr(module, "training", False):
            flags |= _engine.SPAN_EVAL_MODE
        if _called_from_forward():
            flags |= _engine.SPAN_INNER
        first = args[1] if len(args) > 1 else None
        if type(first) is not torch.Tensor:
            first = next(_tensors((args[1:], kwargs)), None)
        return known.number, self._batch_of(first, known.sequence_first), flags

    def _batch_of(self, tensor: Any, sequence_first: bool) -> int:
        promised = self._loaders.latest_batch
        if type(tensor) is not torch.Tensor or tensor.is_nested:
            return promised
        shape = tensor.shape
        if promised and promised in shape[:2]:
            return promised
        if len(shape) < 2:  # A vector of numbers is one sample; a vector of ids is many.
            return shape[0] if shape and not tensor.is_floating_point() else 1
        has_time = len(shape) == 3 or not tensor.is_floating_point()
        return int(
            shape[1] if sequence_first and has_time and not (promised and shape[0] < promised) else shape[0]
        )

    def watch(self, output: object, probe: object) -> int:
        """Have autograd call `probe` if it reaches any part of the output. Returns the span's flags."""
        flags = _engine.SPAN_UNWATCHED
        for count, tensor in enumerate(_tensors(output)):
            if count == _MOST_OUTPUTS:
                return flags | _engine.SPAN_UNWATCHED
            flags &= ~_engine.SPAN_UNWATCHED
            # Changing a view in place replaces its node, but still leads through its base's.
            node = tensor.grad_fn
            if node is not None:
                base = tensor._base
                (node if base is None or base.grad_fn is None else base.grad_fn).register_prehook(probe)
                flags |= _engine.SPAN_GRAPH
        return flags

    def enter_window(self, module: nn.Module) -> int:
        known = self._known.get(id(module)) or self._add(module)
        if known.number not in self._in_window:
            self._in_window[known.number] = known, class_name(module)
        return known.number

    def name_those_seen(self, frames: Iterable[FrameType]) -> None:
        alive = [module for known, _ in self._in_window.values() if (module := known.module()) is not None]
        paths: dict[int, str] = {}
        for owner, name, prefix in _named(_owners(alive), frames):
            for path, module in owner.named_modules(prefix=prefix):
                paths.setdefault(id(module), path or name)
        for number, (known, kind) in self._in_window.items():
            _engine.note_module(number, encode(paths.get(id(known.module()), kind)), encode(kind))

    def find_models(self, parameters: list[torch.Tensor], frames: Iterable[FrameType]) -> list[Named]:
        """Those that were called, and those that hold any of `parameters`."""
        called = [
            module
            for known in list(self._known.values())
            if known.is_model and (module := known.module()) is not None
        ]
        owners = _owners(called)
        if missing := set(map(id, parameters)) - {
            id(each) for owner in owners for each in owner.parameters()
        }:
            holders = [
                each for each in _all_outermost() if not missing.isdisjoint(map(id, each.parameters()))
            ]
            owners = _outermost(
                {id(part): part for each in owners + holders for part in each.modules()}.values()
            )
        return _named(owners, frames)


def _outermost(modules: Iterable[nn.Module]) -> list[nn.Module]:
    modules = list(modules)
    inner = {id(child) for module in modules for child in module._modules.values()}
    return [module for module in modules if id(module) not in inner]


def _all_outermost() -> list[nn.Module]:
    return _outermost(
        each for each in _engine.instances(gc.get_objects(), nn.Module) if "_modules" in vars(each)
    )


def _owners(called: list[nn.Module]) -> list[nn.Module]:
    """The outermost modules around those that were called. A container, or a model whose forward() or
    generate() is called directly, is never called itself, so only the collector knows of it."""
    roots = _outermost({id(part): part for module in called for part in module.modules()}.values())
    if sum(map(_is_model, roots)) < 2:
        return roots
    wanted = set(map(id, roots))
    owners = [module for module in _all_outermost() if not wanted.isdisjoint(map(id, module.modules()))]
    order = {id(module): index for index, module in enumerate(called)}
    return sorted(owners, key=lambda owner: min(order.get(id(part), len(order)) for part in owner.modules()))


def _named(owners: list[nn.Module], frames: Iterable[FrameType]) -> list[Named]:
    """Paths are as named_modules() gives them. With several models, each begins with its model's name."""
    variables = {id(value): name for frame in frames for name, value in list(frame.f_globals.items())}
    models = [owner for owner in owners if _is_model(owner)]
    taken: Counter[str] = Counter()
    named = []
    for owner in owners:
        alone = models == [owner]
        name = class_name(owner) if alone else variables.get(id(owner), class_name(owner))
        taken[name] += 1
        if taken[name] > 1:
            name += f"#{taken[name]}"
        named.append((owner, name, "" if alone else name))
    return named
