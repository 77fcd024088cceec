"""Logs statistics of the job's gradients and weights, and describes its models and optimizers.

The engine decides when to take a sample (record/health_sampler.h).
"""

from __future__ import annotations

import functools
import gc
import math
import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from time import monotonic_ns
from typing import Any, NamedTuple

import torch

from ... import _engine
from ..._torch import compat, model_info, tensor_stats
from ..by_identity import ByIdentity
from ..gpu_reads import GpuReads
from ..modules import NamedModel
from ..user_code import encode
from .observations import disable_on_error

_MAX_MODELS = 16
_MAX_OPTIMIZERS = 16
_MAX_GROUPS = 16
_MAX_MODEL_SEARCHES = 4
_MAX_SETTING_LENGTH = 100
_WHOLE_OPTIMIZER = 0xFFFFFFFF  # In place of a group's index.
_GPU_BYTES_PER_NS = 300  # The bandwidth of a slow GPU, so that a sample's cost is overestimated.
_disable_on_error = disable_on_error("gradients could not be sampled")

ParamGroups = list[dict[str, Any]]
NamedTensors = list[tuple[bytes, torch.Tensor]]


class ParameterInfo(NamedTuple):
    name: str
    module: torch.nn.Module | None = None  # The module that holds the parameter.
    model: torch.nn.Module | None = None  # The outermost module around that.


class _SeenOptimizer(NamedTuple):
    number: int
    groups: ParamGroups  # Empty unless its weights are to be checked for NaN when it is freed.
    reference: weakref.ref[Any]  # Its callback checks those weights.


def _parameters(groups: ParamGroups) -> list[torch.Tensor]:
    return model_info.plain(parameter for group in groups for parameter in group["params"])


def _can_hold(weight: torch.Tensor) -> bool:
    """Whether to keep a weight for as long as its optimizer, so that it can be checked for NaN then.

    A hook or an attribute of the weight may refer to the optimizer, and then neither would ever be freed.
    """
    return weight.is_cpu and not any(
        issubclass(type(each), dict) and each for each in gc.get_referents(weight)
    )


def _is_number(value: object) -> bool:
    return issubclass(type(value), int | float)


def _is_pair_of_numbers(value: Any) -> bool:
    return type(value) in (tuple, list) and len(value) == 2 and all(_is_number(each) for each in value)


def _settings(group: dict[str, Any]) -> Iterator[tuple[str, object]]:
    """A group's strings, numbers and pairs. Tensors on a GPU are skipped, since a read would wait."""
    for key, value in group.items():
        if (
            type(value) is torch.Tensor
            and value.is_cpu
            and value.numel() == 1
            and tensor_stats.is_readable(value)
        ):
            value = tensor_stats.measure([value])[0].mean
        if type(value) is str:
            yield key, encode(value[:_MAX_SETTING_LENGTH])
        elif _is_number(value):
            yield key, value
        elif _is_pair_of_numbers(value):
            yield key, tuple(value)


def _nonfinite(parameters: list[torch.Tensor]) -> list[tuple[torch.Tensor, tensor_stats.Stats]]:
    """The parameters on the CPU that hold NaN or Inf, with their statistics."""
    readable = [each for each in parameters if each.is_cpu and tensor_stats.is_readable(each)]
    measured = zip(readable, tensor_stats.measure(readable), strict=True)
    return [(parameter, stats) for parameter, stats in measured if not stats.is_finite]


def _stats_from_norm(norm: float) -> tensor_stats.Stats:
    unknown = tensor_stats.Stats._make([math.nan] * 6 + [0] * 4)
    if math.isfinite(norm):
        return unknown._replace(norm=norm)
    return unknown._replace(nans=math.isnan(norm), infinities=math.isinf(norm))


def _log_gradients(time_ns: int, names: list[bytes], all_stats: Iterable[tensor_stats.Stats]) -> None:
    for name, stats in zip(names, all_stats, strict=True):
        _engine.log_layer(time_ns, name, False, stats)


def _overflow_flags(optimizer: object) -> list[torch.Tensor]:
    """The flag, if any, with which a loss scaler tells a fused optimizer to skip its update.

    The optimizer then leaves all gradients scaled, the finite ones too, so they must not be logged.
    """
    flag = model_info.attributes(optimizer).get("found_inf")
    return [flag] if isinstance(flag, torch.Tensor) else []


def _log_optimizer_settings(number: int, optimizer: Any) -> None:
    _engine.log_setting(number, _WHOLE_OPTIMIZER, b"name", encode(type(optimizer).__name__))
    for index, group in enumerate(model_info.parameter_groups(optimizer)[:_MAX_GROUPS]):
        settings = dict(_settings(group), parameters=sum(each.numel() for each in _parameters([group])))
        if index == 0 and "lr" in settings:
            settings["last_lr"] = settings["lr"]
        for key, value in settings.items():
            _engine.log_setting(number, index, encode(str(key)), value)


class GradientSampler:
    """`find_models` finds the job's models, given parameters to cover. `on_model` gets each new model."""

    def __init__(
        self,
        find_models: Callable[[list[torch.Tensor]], list[NamedModel]],
        on_model: Callable[..., object],
        gpu_reads: GpuReads,
    ) -> None:
        self._find_models = find_models
        self._on_model = on_model
        self._pid = os.getpid()
        self._search_count = 0
        self._names: dict[int, bytes] = {}  # By the id of a parameter.
        # The ids of parameters that were nonfinite from the start, as a learned mask may be.
        self._infinite_on_purpose: set[int] = set()
        self._models: ByIdentity[str] = ByIdentity()  # Each one's name.
        self._model_count = 0
        self._optimizers: dict[int, _SeenOptimizer] = {}  # By id, while they live.
        self._optimizer_count = 0
        self._reads = gpu_reads
        self._sampled_update_ns = 0  # The time of the latest update that was sampled, or 0.
        _engine.know_tensors(torch.Tensor, tensor_stats.DTYPES)

    # Models, and the names of their parameters.

    def _log_models(self, parameters: Iterable[torch.Tensor] = ()) -> None:
        """Log new models and learn their parameters' names. It may search the heap, so it runs few times."""
        if self._search_count == _MAX_MODEL_SEARCHES:
            return
        self._search_count += 1
        for model, name, prefix in self._find_models(list(parameters)):
            for path, parameter in model_info.named_parameters(model, prefix):
                self._names.setdefault(id(parameter), encode(model_info.without_compile_wrapper(path)))
            if self._models.get(model) is None and self._model_count < _MAX_MODELS:
                self._models[model] = name
                self._model_count += 1
                _engine.log_model(
                    encode(name),
                    encode(model_info.family(model)),
                    *model_info.count_parameters(model),
                    len(model_info.layers(model)),
                )
                self._on_model(model, name, prefix)

    @_disable_on_error
    def log_models_once(self) -> None:
        if not self._model_count:
            self._log_models()

    def _names_of(self, parameters: list[torch.Tensor]) -> list[bytes]:
        if unknown := [each for each in parameters if id(each) not in self._names]:
            self._log_models(unknown)
        return [self._names.setdefault(id(each), b"parameter %d" % n) for n, each in enumerate(parameters)]

    def locate(self, parameter: torch.Tensor) -> ParameterInfo:
        name = self._names_of([parameter])[0].decode()
        for model in self._models:
            for module in model_info.modules(model):
                if any(each is parameter for each in model_info.own_parameters(module).values()):
                    return ParameterInfo(name, module, model)
        return ParameterInfo(name)

    def _model_parameters(self) -> list[torch.Tensor]:
        """The parameters of all models, for a job that updates them without an optimizer."""
        self.log_models_once()
        return [parameter for model in self._models for parameter in model_info.parameters(model)]

    # Optimizers.

    def _log_optimizer(self, optimizer: Any) -> None:
        """Log all the settings of a new optimizer, or the learning rate of a known one."""
        groups = model_info.parameter_groups(optimizer)
        if seen := self._optimizers.get(id(optimizer)):
            if (
                seen.number < _MAX_OPTIMIZERS
                and groups
                and (rate := dict(_settings(groups[0])).get("lr")) is not None
            ):
                _engine.log_setting(seen.number, 0, b"last_lr", rate)
            return
        number = self._optimizer_count
        self._optimizer_count += 1
        holds_groups = number < _MAX_OPTIMIZERS and all(map(_can_hold, _parameters(groups)))
        reference = weakref.ref(
            optimizer, functools.partial(_engine.call_as_own, self._on_optimizer_freed, id(optimizer))
        )
        self._optimizers[id(optimizer)] = _SeenOptimizer(number, groups if holds_groups else [], reference)
        if number < _MAX_OPTIMIZERS:
            _log_optimizer_settings(number, optimizer)

    @_disable_on_error
    def _on_optimizer_freed(self, optimizer_id: int, reference: object) -> None:
        """Check its weights now, since they may be gone by the end of the run."""
        seen = self._optimizers.pop(optimizer_id)
        if os.getpid() == self._pid:
            self._log_nonfinite_weights(_parameters(seen.groups), self._sampled_update_ns)

    def release_optimizers(self) -> None:
        self._optimizers.clear()

    # Weights.

    def _log_nonfinite_weights(self, parameters: list[torch.Tensor], time_ns: int) -> None:
        for parameter, stats in _nonfinite(parameters):
            if stats.nans or id(parameter) not in self._infinite_on_purpose:
                _engine.log_layer(time_ns, self._names.get(id(parameter), b"a parameter"), True, stats)

    @_disable_on_error
    def check_weights(self, time_ns: int) -> None:
        """Log the weights that an update has made NaN or Inf."""
        if not self._sampled_update_ns:
            return
        if self._optimizer_count:
            optimizers = [seen.reference() for seen in list(self._optimizers.values())]
            parameters = [
                weight for each in optimizers for weight in _parameters(model_info.parameter_groups(each))
            ]
        else:
            parameters = self._model_parameters()
        self._log_nonfinite_weights(parameters, time_ns)

    # Gradients and losses.

    @_disable_on_error
    def sample(self, optimizer: Any, step: int, time_ns: int) -> int:
        """Log the gradients that an update used. `optimizer` is None if the job has none.

        Returns a correction in ns to the measured cost of this call, which the engine budgets: plus the work
        queued on a GPU, minus any search for models, which does not recur.
        """
        if optimizer is None:
            is_first_sample = not self._sampled_update_ns
        else:
            is_first_sample = id(optimizer) not in self._optimizers
        self._sampled_update_ns = time_ns
        parameters = (
            self._model_parameters()
            if optimizer is None
            else _parameters(model_info.parameter_groups(optimizer))
        )

        start_ns, searches_before = monotonic_ns(), self._search_count
        names = self._names_of(parameters)
        search_ns = monotonic_ns() - start_ns if self._search_count != searches_before else 0

        gradients = [
            (name, each.grad)
            for name, each in zip(names, parameters, strict=True)
            if each.is_leaf and each.grad is not None and tensor_stats.is_readable(each.grad)
        ]
        if is_first_sample:
            self._infinite_on_purpose |= {id(each) for each, _ in _nonfinite(parameters)}
        if optimizer is not None:
            self._log_optimizer(optimizer)

        flags = _overflow_flags(optimizer)
        on_cpu = [
            (name, each) for name, each in gradients if each.is_cpu and not tensor_stats.is_on_gpu(each)
        ]
        if all(flag.is_cpu and tensor_stats.measure([flag])[0].zeros for flag in flags):
            _log_gradients(
                time_ns, [name for name, _ in on_cpu], tensor_stats.measure([each for _, each in on_cpu])
            )
        on_gpu = [(name, each) for name, each in gradients if tensor_stats.is_on_gpu(each)]
        return self._sample_on_gpu(on_gpu, flags, time_ns) - search_ns

    def _sample_on_gpu(self, gradients: NamedTensors, flags: list[torch.Tensor], time_ns: int) -> int:
        """Queue one batched operator for the norms, and log them on arrival. Returns its estimated ns."""
        # The norm of a float16 tensor would overflow.
        gradients = [
            (name, each)
            for name, each in gradients
            if each.layout is torch.strided and each.dtype is not torch.float16
        ]
        foreach_norm = compat.FOREACH_NORM.get() if gradients else None
        if foreach_norm is None:
            return 0
        names = [name for name, _ in gradients]

        def compute_norms() -> torch.Tensor:
            values = [tensor_stats.stored_values(each)[0] for _, each in gradients]
            return torch.stack(
                [each.to(values[0].device, torch.float32) for each in foreach_norm(values + flags)]
            )

        def log_norms(norms: list[float]) -> None:
            if not any(norms[len(names) :]):
                _log_gradients(time_ns, names, map(_stats_from_norm, norms[: len(names)]))

        if not self._reads.compute(compute_norms, log_norms):
            return 0
        return int(sum(each.numel() * each.element_size() for _, each in gradients) // _GPU_BYTES_PER_NS)

    @_disable_on_error
    def start_loss_read(self, loss: torch.Tensor, step: int, time_ns: int) -> None:
        """Log a loss that is on a GPU once its value arrives."""
        if loss.is_cuda and loss.is_floating_point():
            self._reads.copy(loss, lambda arrived: _engine.log_loss(step, time_ns, arrived[0]))

    @_disable_on_error
    def finish(self, _: None, step: int, time_ns: int) -> None:
        """Collect pending reads, and check the weights: no later loss shows the last update's effect."""
        self.log_models_once()
        self._reads.poll()
        self.check_weights(time_ns)
