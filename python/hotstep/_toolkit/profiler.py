"""Times a model's steps through the recorder, and puts the model back as it was."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar, cast

import torch
from torch import nn

from .. import _engine
from .._profile import Profile
from .._profile_block import record
from .allocation_tracker import Ledger
from .gradients import GradientAnalyzer, why_untrainable
from .inputs import endless, tensors_in
from .restore_state import device_of, existing_device, require_module, unmarked
from .step_runners import Inference, Training
from .system import MIB
from .utils import PHASES, format_bytes, validate_positive_integer

_WINDOW_STEPS = 2

Method = TypeVar("Method", bound=Callable[..., Any])


def _bytes_of(tensors: Iterable[torch.Tensor], device: torch.device) -> int:
    storages = [
        each.untyped_storage() for each in tensors if each.device == device and each.layout is torch.strided
    ]
    return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())


def _sort_key(torchs: str | None) -> str:
    """`hotstep top`'s name for a column of torch's table."""
    torchs = (torchs or "self_cpu_time_total").replace("cuda", "device")
    return torchs.replace("_time_total", "_us").replace("_memory_usage", "_bytes").replace("count", "calls")


def _operators(profile: Profile, sort_by: str | None, row_limit: int) -> dict[str, Any]:
    rows = profile.table()
    cpu_ms, device_ms = (sum(row[key] for row in rows) / 1000 for key in ("self_cpu_us", "self_device_us"))
    cpu_bytes, device_bytes = (
        sum(row[key] for row in rows) for key in ("self_cpu_bytes", "self_device_bytes")
    )
    return {
        "profiler_top_ops_summary": str(profile.table("op", _sort_key(sort_by), max(row_limit, 0))),
        "total_events_averaged": len(rows),
        **dict.fromkeys(("avg_cpu_time_total_ms", "avg_self_cpu_time_total_ms"), cpu_ms),
        **dict.fromkeys(("avg_cuda_time_total_ms", "avg_self_cuda_time_total_ms"), device_ms),
        "avg_cpu_time_percent": 100 * cpu_ms / (cpu_ms + device_ms or 1),
        "avg_gpu_time_percent": 100 * device_ms / (cpu_ms + device_ms or 1),
        "profiler_avg_cpu_memory_usage_b": cpu_bytes,
        "profiler_avg_cpu_memory_usage_formatted": format_bytes(cpu_bytes),
        "profiler_avg_gpu_memory_usage_b": device_bytes,
        "profiler_avg_gpu_memory_usage_formatted": format_bytes(device_bytes),
    }


def _breakdown(steps: Any) -> dict[str, float]:
    """The few microseconds between two steps are left out, so that the phases make up the whole."""
    times = {phase: steps.phases[phase] * steps.mean_us / 1000 for phase in PHASES}
    step_ms = sum(times.values())
    times["data_total_load"] = times["data_fetch"] + times["data_prep"]
    return {
        "avg_step_time_ms": step_ms,
        **{f"avg_{phase}_time_ms": ms for phase, ms in times.items()},
        **{f"percent_time_{phase}": 100 * ms / step_ms for phase, ms in times.items()},
    }


@contextlib.contextmanager
def _failing_into(results: dict[str, Any]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        results["error"] = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"


def _also_in_trainsenses_order(method: Method) -> Method:
    """There, target_generator comes before iterations. Being no number, it can be told apart."""
    names = ["target_generator", "iterations", "warmup", "use_torch_profiler"]
    names += ["profiler_activities", "profiler_sort_by", "profiler_row_limit"]

    @functools.wraps(method)
    def either_way(*args: Any, **kwargs: Any) -> Any:
        if len(args) > 4 and (args[4] is None or callable(args[4])):
            return method(*args[:4], **dict(zip(names, args[4:], strict=False)), **kwargs)
        return method(*args, **kwargs)

    return cast(Method, either_way)


class ModelProfiler:
    """`device` is where to measure; by default, where the model is. It is moved there only meanwhile.

    A measurement that fails returns a dictionary with `error`. `profiler_activities` is accepted for
    TrainSense's sake; the device decides what is profiled.
    """

    def __init__(self, model: nn.Module, device: str | int | torch.device | None = None) -> None:
        require_module(model)
        self.model = model
        self._moves = device is not None
        self.device = device_of(model) if device is None else existing_device(device)

    def _begin(self, kind: str, iterations: int, warmup: int, use_torch_profiler: bool) -> dict[str, Any]:
        validate_positive_integer(iterations, "iterations")
        validate_positive_integer(warmup, "warmup", allow_zero=True)
        self.device = self.device if self._moves else device_of(self.model)
        return {
            "profiling_type": kind,
            "device": str(self.device),
            "iterations": iterations,
            "warmup": warmup,
            "use_torch_profiler": use_torch_profiler,
        }

    def _peak(self, job: Inference | Training, kept: Callable[[], object]) -> dict[str, Any]:
        """One more step's, with the weights, the batch and whatever else stays from step to step."""
        held = _bytes_of(
            (*self.model.parameters(), *self.model.buffers(), *job.held, *tensors_in(kept())), self.device
        )
        with Ledger(self.device).region() as region:
            job.step()
        peak = held + region.peak - region.before
        sizes = {
            "max_memory_allocated_b": peak,
            "max_memory_allocated_mb": peak / MIB,
            "max_memory_allocated_formatted": format_bytes(peak),
        }
        if self.device.type == "cuda":
            reserved = torch.cuda.max_memory_reserved(self.device)
            sizes |= {
                "max_memory_reserved_b": reserved,
                "max_memory_reserved_formatted": format_bytes(reserved),
            }
        return sizes

    def _time(
        self, step: Callable[[], object], results: dict[str, Any], sort_by: str | None, row_limit: int
    ) -> Any:
        for _ in range(results["warmup"]):
            step()
        with record(takes_windows=False) as profile:
            for _ in range(1 + results["iterations"]):  # The recorder does not time the first.
                step()
            if results["use_torch_profiler"]:
                _engine.take_window()
                for _ in range(_WINDOW_STEPS):
                    step()
        steps = profile.ranks[0].steps
        if steps is None:
            raise ValueError("no step was recorded, since another thread or call is being recorded")
        results |= {
            f"{name}_time_ms": steps[f"{key}_us"] / 1000
            for name, key in (("p50", "median"), ("p95", "p95"), ("p99", "p99"))
        }
        results |= {"throughput_samples_per_sec": steps.samples_per_s, "findings": profile.findings}
        if results["use_torch_profiler"]:
            results["profiler_data"] = _operators(profile, sort_by, row_limit)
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
        """Inference, on a made-up input whose first dimension is the batch."""
        results = self._begin("inference", iterations, warmup, use_torch_profiler)
        with _failing_into(results), unmarked(self.model), torch.no_grad():
            results["input_shape"] = shape = _checked_shape(input_shape)
            if next(self.model.parameters(), None) is None and not self.model.state_dict():
                raise ValueError("the model has no parameters")
            job = Inference(self.model.to(self.device) if self._moves else self.model, self.device, shape)
            steps = self._time(job.step, results, profiler_sort_by, profiler_row_limit)
            results["avg_total_time_ms"] = steps.mean_us / 1000
            results["total_timed_duration_sec"] = steps.mean_us * iterations / 1e6
            results |= self._peak(job, tuple)
        return results

    @_also_in_trainsenses_order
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
        """Training, on the loader's batches. Without a criterion, the model must return its own loss."""
        results = self._begin("training_step", iterations, warmup, use_torch_profiler)
        results |= {"optimizer_type": type(optimizer).__name__, "criterion_type": type(criterion).__name__}
        with (
            _failing_into(results),
            unmarked(self.model, criterion, optimizer, loader=data_loader, trains=True),
            torch.enable_grad(),
            contextlib.closing(endless(data_loader)) as batches,
        ):
            self._get_ready_to_train(criterion, optimizer)
            job = Training(
                self.model, self.device, data_loader, batches, criterion, optimizer, target_generator
            )
            job.learn()
            results |= {
                "batch_size": job.batch_size,
                "gradient_summary": GradientAnalyzer(self.model).summary(),
            }
            steps = self._time(job.step, results, profiler_sort_by, profiler_row_limit)
            results |= _breakdown(steps) | {"iterations_completed": iterations}
            results["total_profiled_duration_sec"] = steps.mean_us * iterations / 1e6
            optimizer.zero_grad(set_to_none=True)
            results |= self._peak(job, lambda: list(optimizer.state.values()))
            kept = (
                *self.model.parameters(),
                *(each.grad for each in self.model.parameters()),
                *optimizer.state.values(),
            )
            results["fixed_memory_b"] = _bytes_of(tensors_in(kept), self.device)
        return results

    def _get_ready_to_train(self, criterion: object, optimizer: torch.optim.Optimizer) -> None:
        if why := why_untrainable(self.model):
            raise ValueError(why)
        if not isinstance(optimizer, torch.optim.Optimizer):
            raise ValueError(f"the optimizer must be a torch.optim.Optimizer, not {type(optimizer).__name__}")
        if set(map(id, self.model.parameters())).isdisjoint(map(id, tensors_in(optimizer.param_groups))):
            raise ValueError("the optimizer holds none of this model's parameters")
        if self._moves and self.device != device_of(self.model):
            self.model.to(self.device)
            optimizer.load_state_dict(
                optimizer.state_dict()
            )  # That moves its state to where the weights are.
        if self._moves and isinstance(criterion, nn.Module):
            criterion.to(self.device)


def _checked_shape(shape: Any) -> tuple[int, ...]:
    with contextlib.suppress(TypeError):
        if (sizes := tuple(map(operator.index, shape))) and min(sizes) > 0:
            return sizes
    raise ValueError(
        f"input_shape must be whole numbers above zero, such as (32, 3, 224, 224), not {shape!r}"
    )
