"""Samples the job's gradients, and describes its models and optimizers. The engine decides when."""

from __future__ import annotations

import functools
import math
import os
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch

from ... import _engine
from ..._torch import model_info, tensor_stats
from ..gpu import Reads, is_capturing
from ..modules import Named
from ..user_code import encode
from .observations import optional

_MOST_MODELS = _MOST_OPTIMIZERS = _MOST_GROUPS = 16
_MOST_SEARCHES = 4
_WHOLE_OPTIMIZER = 0xFFFFFFFF
_GPU_BYTES_PER_NS = 300  # A slow GPU's, so that the estimate of a sample's cost errs on the high side.

_SAMPLING = optional("gradients could not be sampled")

Groups = list[dict[str, Any]]


def _parameters(groups: Groups) -> list[torch.Tensor]:
    return [each for group in groups for each in group["params"]]


def _settings(group: dict[str, Any]) -> Iterator[tuple[str, object]]:
    """Only plain values: a group may carry anything, and reading a tensor on a GPU would wait for it."""
    for key, value in group.items():
        if isinstance(value, torch.Tensor) and value.is_cpu and value.numel() == 1:
            value = tensor_stats.measure([value])[0].mean
        if isinstance(value, str):
            yield key, encode(value[:100])
        elif isinstance(value, int | float):
            yield key, value
        elif (
            isinstance(value, tuple | list)
            and len(value) == 2
            and all(isinstance(x, int | float) for x in value)
        ):
            yield key, tuple(value)


class Home(NamedTuple):
    """A parameter's name, the module that holds it, and the outermost module around that."""

    name: str
    module: torch.nn.Module | None = None
    model: torch.nn.Module | None = None


class Health:
    def __init__(
        self, find_models: Callable[[list[torch.Tensor]], list[Named]], on_model: Callable[..., object]
    ) -> None:
        self._on_model = on_model
        self._infinite_on_purpose: set[int] = set()  # The ids of parameters, such as a mask that is learned.
        self._find_models = find_models
        self._pid = os.getpid()
        self._searches = 0
        self._names: dict[int, bytes] = {}  # By the id of a parameter.
        self._models: weakref.WeakValueDictionary[int, torch.nn.Module] = weakref.WeakValueDictionary()
        self._described = 0
        self._optimizers: dict[int, tuple[int, Groups, Any]] = {}  # By id, while they live.
        self._optimizers_seen = 0
        self._reads = Reads()
        self._updated_ns = 0
        _engine.know_tensors(torch.Tensor, tensor_stats.DTYPES)

    def describe_models(self, parameters: Iterable[torch.Tensor] = ()) -> None:
        """That may search the whole heap, so it is done only a few times."""
        if self._searches == _MOST_SEARCHES:
            return
        self._searches += 1
        for model, name, prefix in self._find_models(list(parameters)):
            for path, parameter in model.named_parameters(prefix):
                self._names.setdefault(id(parameter), encode(path.replace("_orig_mod.", "")))
            if id(model) not in self._models and self._described < _MOST_MODELS:
                self._models[id(model)] = model
                self._described += 1
                _engine.note_model(
                    encode(name),
                    encode(model_info.family(model)),
                    *model_info.count_parameters(model),
                    len(model_info.layers(model)),
                )
                self._on_model(model, name, prefix)

    @_SAMPLING
    def describe_if_never(self) -> None:
        if not self._described:
            self.describe_models()

    def _names_of(self, parameters: list[torch.Tensor]) -> list[bytes]:
        if unknown := [each for each in parameters if id(each) not in self._names]:
            self.describe_models(unknown)
        return [self._names.setdefault(id(each), b"parameter %d" % n) for n, each in enumerate(parameters)]

    def locate(self, parameter: torch.Tensor) -> Home:
        name = self._names_of([parameter])[0].decode()
        for model in list(self._models.values()):
            for module in model.modules():
                if any(each is parameter for each in module._parameters.values()):
                    return Home(name, module, model)
        return Home(name)

    def _by_hand(self) -> list[torch.Tensor]:
        self.describe_if_never()
        return [each for model in self._models.values() for each in model.parameters()]

    def _note_optimizer(self, optimizer: Any) -> None:
        groups = optimizer.param_groups
        if id(optimizer) in self._optimizers:
            number = self._optimizers[id(optimizer)][0]
            if number < _MOST_OPTIMIZERS and (rate := dict(_settings(groups[0])).get("lr")) is not None:
                _engine.note_setting(number, 0, b"last_lr", rate)
            return
        number = self._optimizers_seen
        self._optimizers_seen += 1
        # A weight's hook may lead back to its optimizer, and then holding it keeps both alive. So only
        # weights that can be searched are held, and only of a few.
        held = (
            groups if number < _MOST_OPTIMIZERS and all(each.is_cpu for each in _parameters(groups)) else []
        )
        self._optimizers[id(optimizer)] = (
            number,
            held,
            weakref.finalize(optimizer, self._part_with, id(optimizer)),
        )
        if number >= _MOST_OPTIMIZERS:
            return
        _engine.note_setting(number, _WHOLE_OPTIMIZER, b"name", encode(type(optimizer).__name__))
        for index, group in enumerate(groups[:_MOST_GROUPS]):
            settings = dict(_settings(group), parameters=sum(each.numel() for each in group["params"]))
            if not index and "lr" in settings:
                settings["last_lr"] = settings["lr"]
            for key, value in settings.items():
                _engine.note_setting(number, index, encode(str(key)), value)

    @_SAMPLING
    def _part_with(self, optimizer_id: int) -> None:
        """Its weights may be gone by the end of the run."""
        _, groups, _ = self._optimizers.pop(optimizer_id)
        if os.getpid() == self._pid:
            self._note_spoiled(_parameters(groups), self._updated_ns)

    def _note_spoiled(self, parameters: list[torch.Tensor], time_ns: int) -> None:
        for parameter, stats in _spoiled(parameters):
            if stats.nans or id(parameter) not in self._infinite_on_purpose:
                _engine.note_layer(time_ns, self._names.get(id(parameter), b"a parameter"), True, stats)

    @_SAMPLING
    def check_weights(self, _: None, step: int, time_ns: int) -> None:
        groups = [group for _, groups, _ in list(self._optimizers.values()) for group in groups]
        if self._updated_ns:  # Before that, nothing could have spoiled them.
            self._note_spoiled(_parameters(groups) if self._optimizers_seen else self._by_hand(), time_ns)

    @_SAMPLING
    def sample_gradients(self, optimizer: Any, step: int, time_ns: int) -> int:
        """Returns what to add to its cost: about how long a GPU will take, less the one search for names."""
        is_first = not self._updated_ns if optimizer is None else id(optimizer) not in self._optimizers
        self._updated_ns = time_ns
        parameters = self._by_hand() if optimizer is None else _parameters(optimizer.param_groups)
        start_ns, searches = time.monotonic_ns(), self._searches
        names = self._names_of(parameters)
        search_ns = (time.monotonic_ns() - start_ns) * (searches != self._searches)
        named = [
            (name, each.grad)
            for name, each in zip(names, parameters, strict=True)
            if each.is_leaf and each.grad is not None and tensor_stats.is_readable(each.grad)
        ]
        if is_first:
            self._infinite_on_purpose |= {id(each) for each, _ in _spoiled(parameters)}
        if optimizer is not None:
            self._note_optimizer(optimizer)
        # A fused optimizer is given the gradients that a loss scaler has found bad, and skips them itself.
        note = functools.partial(_note_layers, time_ns, hasattr(optimizer, "found_inf"))
        on_host = [
            (name, gradient)
            for name, gradient in named
            if gradient.is_cpu and not tensor_stats.is_on_gpu(gradient)
        ]
        note([name for name, _ in on_host], tensor_stats.measure([gradient for _, gradient in on_host]))
        return (
            self._sample_on_gpu([each for each in named if tensor_stats.is_on_gpu(each[1])], note) - search_ns
        )

    def _sample_on_gpu(self, named: list[tuple[bytes, torch.Tensor]], note: Callable[..., None]) -> int:
        """Norms alone, which one batched operator gives. A half-precision norm would overflow."""
        named = [
            (name, each)
            for name, each in named
            if each.layout is torch.strided and each.dtype is not torch.float16
        ]
        if not named or is_capturing(named[0][1]) or torch.autograd._profiler_enabled():
            return 0
        names, gradients = (
            [name for name, _ in named],
            [tensor_stats.stored_values(each)[0] for _, each in named],
        )
        with torch.no_grad():
            norms = torch.stack(
                [each.to(gradients[0].device, torch.float32) for each in torch._foreach_norm(gradients)]
            )
        self._reads.start(norms, lambda values: note(names, map(_stats_of_norm, values)))
        return int(sum(each.nbytes for each in gradients) // _GPU_BYTES_PER_NS)

    @_SAMPLING
    def read_loss_later(self, loss: torch.Tensor, step: int, time_ns: int) -> None:
        if loss.is_cuda and not is_capturing(loss):
            self._reads.start(loss, lambda values: _engine.note_loss(step, time_ns, values[0]))

    @_SAMPLING
    def conclude(self, _: None, step: int, time_ns: int) -> None:
        """No later loss will show what the last update did."""
        self.describe_if_never()
        self._reads.poll()
        self.check_weights(None, step, time_ns)

    def let_go(self) -> None:
        while self._optimizers:
            self._optimizers.popitem()[1][2].detach()


def _spoiled(parameters: list[torch.Tensor]) -> list[tuple[torch.Tensor, tensor_stats.Stats]]:
    readable = [each for each in parameters if each.is_cpu and tensor_stats.is_readable(each)]
    return [
        pair for pair in zip(readable, tensor_stats.measure(readable), strict=True) if not pair[1].is_finite
    ]


def _stats_of_norm(norm: float) -> tensor_stats.Stats:
    unknown = tensor_stats.Stats._make([math.nan] * 6 + [0] * 4)
    if math.isfinite(norm):
        return unknown._replace(norm=norm)
    return unknown._replace(nans=math.isnan(norm), infinities=math.isinf(norm))


def _note_layers(
    time_ns: int, only_finite: bool, names: list[bytes], stats: Iterable[tensor_stats.Stats]
) -> None:
    for name, each in zip(names, stats, strict=True):
        if each.is_finite or not only_finite:
            _engine.note_layer(time_ns, name, False, each)
