"""ModelProfiler: times inference or training steps with the recorder, and then restores the model."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar, cast

import torch
from torch import nn

from .. import _engine
from .._profile import Profile, Record
from .._profile_block import record
from .allocation_tracker import AllocationTracker
from .gradients import GradientAnalyzer, why_untrainable
from .inputs import cycle_batches, tensors_in
from .restore_state import restoring_state
from .step_runners import InferenceRunner, TrainingRunner
from .system import MIB
from .torch_utils import device_of, require_module, resolve_device
from .utils import PHASES, format_bytes, validate_positive_integer

_WINDOW_STEPS = 2  # The extra steps that run under torch's profiler, for the table of operators.
# TrainSense's positional arguments of profile_training_step(), after the optimizer.
_TRAINSENSE_ARGUMENTS = (
    "target_generator",
    "iterations",
    "warmup",
    "use_torch_profiler",
    "profiler_activities",
    "profiler_sort_by",
    "profiler_row_limit",
)

Method = TypeVar("Method", bound=Callable[..., Any])


def _storage_bytes(tensors: Iterable[torch.Tensor], device: torch.device) -> int:
    """The memory of the dense tensors that are on `device`. A shared storage counts once."""
    storages = [
        each.untyped_storage() for each in tensors if each.device == device and each.layout is torch.strided
    ]
    return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())


def _sort_key(torch_column: str | None) -> str:
    """Translate the name of a column in torch.profiler's table to its name in `hotstep top`."""
    column = (torch_column or "self_cpu_time_total").replace("cuda", "device")
    return column.replace("_time_total", "_us").replace("_memory_usage", "_bytes").replace("count", "calls")


def _operator_summary(profile: Profile, sort_by: str | None, row_limit: int) -> dict[str, Any]:
    """The value of the key `profiler_data`: the table of operators, and its totals."""
    rows = profile.table()
    cpu_ms = sum(row["self_cpu_us"] for row in rows) / 1000
    device_ms = sum(row["self_device_us"] for row in rows) / 1000
    total_ms = (cpu_ms + device_ms) or 1
    cpu_bytes = sum(row["self_cpu_bytes"] for row in rows)
    device_bytes = sum(row["self_device_bytes"] for row in rows)
    return {
        "profiler_top_ops_summary": str(profile.table("op", _sort_key(sort_by), max(row_limit, 0))),
        "total_events_averaged": len(rows),
        "avg_cpu_time_total_ms": cpu_ms,
        "avg_self_cpu_time_total_ms": cpu_ms,
        "avg_cuda_time_total_ms": device_ms,
        "avg_self_cuda_time_total_ms": device_ms,
        "avg_cpu_time_percent": 100 * cpu_ms / total_ms,
        "avg_gpu_time_percent": 100 * device_ms / total_ms,
        "profiler_avg_cpu_memory_usage_b": cpu_bytes,
        "profiler_avg_cpu_memory_usage_formatted": format_bytes(cpu_bytes),
        "profiler_avg_gpu_memory_usage_b": device_bytes,
        "profiler_avg_gpu_memory_usage_formatted": format_bytes(device_bytes),
    }


def _findings(profile: Profile) -> list[Record]:
    """The profile's findings. Autocast belongs to the user's own loop, so its absence here is only a note."""
    findings = profile.findings
    for finding in findings:
        if finding.rule == "tensor-cores-unused":
            finding["severity"] = "note"
            finding["detail"] += "; these steps ran without autocast, which your own loop may have"
    return sorted(findings, key=lambda finding: finding.severity == "note")


def _phase_breakdown(steps: Any) -> dict[str, float]:
    """The time and share of each phase. The gap between steps is left out, so the shares sum to 100%."""
    times_ms = {phase: steps.phases[phase] * steps.mean_us / 1000 for phase in PHASES}
    step_ms = sum(times_ms.values())
    times_ms["data_total_load"] = times_ms["data_fetch"] + times_ms["data_prep"]
    return {
        "avg_step_time_ms": step_ms,
        **{f"avg_{phase}_time_ms": ms for phase, ms in times_ms.items()},
        **{f"percent_time_{phase}": 100 * ms / step_ms for phase, ms in times_ms.items()},
    }


@contextlib.contextmanager
def _capture_error(results: dict[str, Any]) -> Iterator[None]:
    """Catch any exception from the block, and store its message in `results["error"]`."""
    try:
        yield
    except Exception as error:
        results["error"] = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"


def _accept_trainsense_order(method: Method) -> Method:
    """Let profile_training_step() also take its positional arguments in TrainSense's order.

    The argument after the optimizer tells the orders apart: here it is `iterations`, a number, and in
    TrainSense it is `target_generator`, a function or None.
    """

    @functools.wraps(method)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        common, rest = args[:4], args[4:]  # Both orders begin with self, loader, criterion and optimizer.
        if rest and (rest[0] is None or callable(rest[0])):
            return method(*common, **dict(zip(_TRAINSENSE_ARGUMENTS, rest, strict=False)), **kwargs)
        return method(*args, **kwargs)

    return cast(Method, wrapper)


class ModelProfiler:
    """Measures the time and memory of a model's steps.

    If `device` is given, the model is moved there for each measurement and moved back afterwards. A
    measurement that fails returns a dictionary with the key `error`. `profiler_activities` is accepted for
    compatibility with TrainSense and ignored: the device decides what is profiled.
    """

    def __init__(self, model: nn.Module, device: str | int | torch.device | None = None) -> None:
        require_module(model)
        self.model = model
        self._has_explicit_device = device is not None
        self.device = device_of(model) if device is None else resolve_device(device)

    def _begin(self, kind: str, iterations: int, warmup: int, use_torch_profiler: bool) -> dict[str, Any]:
        """Validate the arguments of a measurement, and return the first keys of its results."""
        validate_positive_integer(iterations, "iterations")
        validate_positive_integer(warmup, "warmup", allow_zero=True)
        if not self._has_explicit_device:
            self.device = device_of(self.model)  # The user may have moved the model.
        return {
            "profiling_type": kind,
            "device": str(self.device),
            "iterations": iterations,
            "warmup": warmup,
            "use_torch_profiler": use_torch_profiler,
        }

    def _measure_peak(
        self, runner: InferenceRunner | TrainingRunner, optimizer_state: object
    ) -> dict[str, Any]:
        """Run one more step for its peak memory, including the weights, batch and optimizer state."""
        # No variable may hold the batch's tensors, since the step must be able to free them.
        start_bytes = _storage_bytes(
            tensors_in(
                (*self.model.parameters(), *self.model.buffers(), runner.batch_tensors, optimizer_state)
            ),
            self.device,
        )
        if self.device.type == "cuda":
            torch.cuda.empty_cache()  # What is reserved after the step is then the step's own peak.
        with AllocationTracker(self.device).region() as region:
            runner.step()
        peak_bytes = start_bytes + region.peak_bytes - region.start_bytes
        sizes = {
            "max_memory_allocated_b": peak_bytes,
            "max_memory_allocated_mb": peak_bytes / MIB,
            "max_memory_allocated_formatted": format_bytes(peak_bytes),
        }
        if self.device.type == "cuda":
            reserved = torch.cuda.memory_reserved(self.device)
            sizes |= {
                "max_memory_reserved_b": reserved,
                "max_memory_reserved_formatted": format_bytes(reserved),
            }
        return sizes

    def _time_steps(
        self, step: Callable[[], object], results: dict[str, Any], sort_by: str | None, row_limit: int
    ) -> Any:
        """Record the steps that `results` asks for, add the timings to it, and return the step statistics."""
        for _ in range(results["warmup"]):
            step()
        with record(takes_windows=False) as profile:
            for _ in range(1 + results["iterations"]):  # The recorder does not time the first step.
                step()
            if results["use_torch_profiler"]:
                _engine.take_window()
                for _ in range(_WINDOW_STEPS):
                    step()
        steps = profile.ranks[0].steps
        if steps is None:
            raise ValueError("no step was recorded, since another thread or call is being recorded")
        results |= {
            "p50_time_ms": steps["median_us"] / 1000,
            "p95_time_ms": steps["p95_us"] / 1000,
            "p99_time_ms": steps["p99_us"] / 1000,
            "throughput_samples_per_sec": steps.samples_per_s,
            "findings": _findings(profile),
            "verdict": profile.verdict,
        }
        if results["use_torch_profiler"]:
            results["profiler_data"] = _operator_summary(profile, sort_by, row_limit)
        return steps

    def profile_model(
        self,
        input_shape: Sequence[int],
        iterations: int = 50,
        warmup: int = 10,
        use_torch_profiler: bool = True,
        profiler_activities: object = None,
        profiler_sort_by: str = "self_cpu_time_total",
        profiler_row_limit: int = 10,
    ) -> dict[str, Any]:
        """Profile inference on a random input of `input_shape`, whose first dimension is the batch size."""
        results = self._begin("inference", iterations, warmup, use_torch_profiler)
        with _capture_error(results), restoring_state(self.model), torch.no_grad():
            shape = _checked_shape(input_shape)
            results["input_shape"] = shape
            if next(self.model.parameters(), None) is None and not self.model.state_dict():
                raise ValueError("the model has no parameters")
            model = self.model.to(self.device) if self._has_explicit_device else self.model
            runner = InferenceRunner(model, self.device, shape)
            steps = self._time_steps(runner.step, results, profiler_sort_by, profiler_row_limit)
            results["avg_total_time_ms"] = steps.mean_us / 1000
            results["total_timed_duration_sec"] = steps.mean_us * iterations / 1e6
            results |= self._measure_peak(runner, optimizer_state=None)
        return results

    @_accept_trainsense_order
    def profile_training_step(
        self,
        data_loader: Iterable[Any],
        criterion: Callable[..., torch.Tensor] | None,
        optimizer: torch.optim.Optimizer,
        iterations: int = 10,
        warmup: int = 3,
        use_torch_profiler: bool = True,
        target_generator: Callable[[torch.Tensor], torch.Tensor] | None = None,
        profiler_activities: object = None,
        profiler_sort_by: str = "self_cpu_time_total",
        profiler_row_limit: int = 15,
    ) -> dict[str, Any]:
        """Profile training on the loader's batches. With no criterion, the model must return its loss."""
        results = self._begin("training_step", iterations, warmup, use_torch_profiler)
        results |= {"optimizer_type": type(optimizer).__name__, "criterion_type": type(criterion).__name__}
        with (
            _capture_error(results),
            restoring_state(self.model, criterion, optimizer, loader=data_loader, trains=True),
            torch.enable_grad(),
            contextlib.closing(cycle_batches(data_loader)) as batches,
        ):
            self._check_trainable(optimizer)
            if self._has_explicit_device:
                self._move_to_device(criterion, optimizer)
            runner = TrainingRunner(
                self.model, self.device, data_loader, batches, criterion, optimizer, target_generator
            )
            runner.compute_gradients()
            results |= {
                "batch_size": runner.batch_size,
                "gradient_summary": GradientAnalyzer(self.model).summary(),
            }
            steps = self._time_steps(runner.step, results, profiler_sort_by, profiler_row_limit)
            results |= _phase_breakdown(steps)
            results["iterations_completed"] = iterations
            results["total_profiled_duration_sec"] = steps.mean_us * iterations / 1e6
            optimizer.zero_grad(set_to_none=True)
            results |= self._measure_peak(runner, optimizer.state)
            gradients = [each.grad for each in self.model.parameters()]
            fixed_tensors = tensors_in((*self.model.parameters(), gradients, optimizer.state))
            results["fixed_memory_b"] = _storage_bytes(fixed_tensors, self.device)
        return results

    def _check_trainable(self, optimizer: torch.optim.Optimizer) -> None:
        """Raise ValueError unless `optimizer` can train the model."""
        if reason := why_untrainable(self.model):
            raise ValueError(reason)
        if not isinstance(optimizer, torch.optim.Optimizer):
            raise ValueError(f"the optimizer must be a torch.optim.Optimizer, not {type(optimizer).__name__}")
        model_ids = set(map(id, self.model.parameters()))
        if model_ids.isdisjoint(map(id, tensors_in(optimizer.param_groups))):
            raise ValueError("the optimizer holds none of this model's parameters")

    def _move_to_device(self, criterion: object, optimizer: torch.optim.Optimizer) -> None:
        if self.device != device_of(self.model):
            self.model.to(self.device)
            # Loading moves the optimizer's state to the device of the weights.
            optimizer.load_state_dict(optimizer.state_dict())
        if isinstance(criterion, nn.Module):
            criterion.to(self.device)


def _checked_shape(shape: Any) -> tuple[int, ...]:
    """Return `shape` as a tuple of positive integers, or raise ValueError."""
    with contextlib.suppress(TypeError):
        sizes = tuple(map(operator.index, shape))
        if sizes and min(sizes) > 0:
            return sizes
    raise ValueError(
        f"input_shape must be whole numbers above zero, such as (32, 3, 224, 224), not {shape!r}"
    )
