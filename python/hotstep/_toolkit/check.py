"""`hotstep.check()`, which runs the toolkit's analyses in one call, and the report that it returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from html import escape
from typing import Any

import torch

from .. import _engine
from .._profile import Record
from .architecture import ArchitectureAnalyzer
from .combined_report import measured_setup, problems, recommendations
from .hyperparameters import adjusted_values, estimated_setup
from .profiler import ModelProfiler
from .system import SystemConfig, SystemDiagnostics
from .utils import PHASES, format_time

_BAR_CELLS = 25


class Checkup(Record):
    """A report like DeepAnalyzer's that prints as text, or as HTML in a notebook. Keys are attributes too."""

    def _summary_rows(self) -> Iterator[tuple[str, str]]:
        """Yield (label, text) for the lines at the top of the report."""
        model = Record(self["architecture_analysis"])
        size = f"{model.total_parameters:,} parameters ({model.trainable_parameters:,} trainable)"
        yield "Model", f"{model.primary_architecture_type}, {size}, {model.layer_count} layers"

        machine = Record(self["system"])
        resources = [
            f"{machine.usable_cores} usable cores",
            f"{machine.usable_memory_gb:.1f} GiB free",
            *(gpu["name"] for gpu in machine.gpu_info),
            f"torch {machine.pytorch_version}",
        ]
        yield "Machine", ", ".join(resources)
        if "error" in self:
            return

        gradients = Record(self["gradient_analysis"])
        largest = gradients.layer_with_max_grad_norm
        yield "Gradients", f"norm {gradients.global_grad_norm_L2:.3g} on the first batch, most in {largest}"

        step = Record(self["training_step_profiling"])
        speed = f"{format_time(step.avg_step_time_ms / 1000)} on {step.device}"
        if step.throughput_samples_per_sec:
            speed += f", {step.throughput_samples_per_sec:,.0f} samples/s"
        yield "Step", f"{speed}, peak {step.max_memory_allocated_formatted} of tensors"

    def _phase_rows(self) -> list[tuple[str, float, str]]:
        """(name, percent of the step, formatted time) for each phase."""
        training = self["training_step_profiling"]
        if "error" in training:
            return []
        return [
            (
                phase.replace("_", " "),
                training[f"percent_time_{phase}"],
                format_time(training[f"avg_{phase}_time_ms"] / 1000),
            )
            for phase in PHASES
        ]

    def _advice(self) -> list[str]:
        advice = list(self["overall_recommendations"])
        if not self["findings"] and not any(problems(self)):
            advice.insert(0, self["training_step_profiling"]["verdict"])
        return advice

    def __repr__(self) -> str:
        summary = [f"{label:<10} {text}" for label, text in self._summary_rows()]
        phases = []
        for name, percent, time in self._phase_rows():
            bar = "█" * round(percent / 100 * _BAR_CELLS)
            phases.append(f"  {name:<10}  {bar:<{_BAR_CELLS}} {time:>8} {percent:3.0f}%")
        advice = [f"- {sentence}" for sentence in self._advice()]
        sections = ["\n".join(map(_engine.safe_text, lines)) for lines in (summary, phases, advice) if lines]
        return "\n\n".join(sections)

    def _repr_html_(self) -> str:
        cell = '<td style="text-align:left">{}</td>'.format
        bar = '<div style="width:{:.1f}em;height:1em;background:#4c78a8"></div>'.format
        summary = "".join(
            f'<tr><th style="text-align:left">{label}</th>{cell(escape(text))}</tr>'
            for label, text in self._summary_rows()
        )
        phases = "".join(
            f"<tr>{cell(name)}{cell(bar(percent / 5))}<td>{time}</td><td>{percent:.0f}%</td></tr>"
            for name, percent, time in self._phase_rows()
        )
        advice = "".join(f"<li>{escape(sentence)}</li>" for sentence in self._advice())
        body = f"<table>{summary}</table><table>{phases}</table><ul>{advice}</ul>"
        # These classes keep a notebook from reading dollar signs in a name as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


def _hyperparameter_analysis(
    architecture: Mapping[str, Any],
    machine: Mapping[str, Any],
    training: Mapping[str, Any],
    optimizer: torch.optim.Optimizer,
) -> dict[str, Any]:
    """Advice on the batch size and the learning rate that the profiled training steps used."""
    current = {
        "batch_size": training["batch_size"],
        "learning_rate": float(optimizer.param_groups[0].get("lr") or 0),
    }
    if training["device"] == "cpu":  # Judge the batch size by main memory, even if there is a GPU.
        machine = {**machine, "gpu_info": []}
    setup = estimated_setup(architecture, machine) | current | measured_setup(training)
    advice = _engine.advise_setup(**setup)
    adjusted = adjusted_values(advice)
    return {
        "current_values": current,
        # A value of 0 is unknown, and gets no remark.
        "recommendations": [
            remark for remark, value in zip(advice["remarks"], current.values(), strict=False) if value
        ],
        "suggested_adjustments": {key: adjusted[key] for key in current},
    }


def check(
    model: torch.nn.Module,
    loader: Iterable[Any],
    criterion: Callable[..., torch.Tensor] | None,
    optimizer: torch.optim.Optimizer,
    *,
    device: str | torch.device | None = None,
    iterations: int = 10,
) -> Checkup:
    """Analyze the machine, the model, its gradients and some training steps, and give advice.

    The model and the optimizer are restored afterwards. If the steps cannot be run, the report says why, and
    has the key `error`.
    """
    machine = SystemConfig().get_summary()
    architecture = ArchitectureAnalyzer(model).analyze()
    diagnostics = SystemDiagnostics().diagnostics()
    training = ModelProfiler(model, device).profile_training_step(loader, criterion, optimizer, iterations)
    report = Checkup(
        system=machine,
        system_diagnostics=diagnostics,
        architecture_analysis=architecture,
        training_step_profiling=training,
        findings=training.get("findings", []),
    )
    if "error" in training:
        report["error"] = training["error"]
        report["gradient_analysis"] = {"error": training["error"]}
        report["hyperparameter_analysis"] = {"recommendations": []}
    else:
        report["gradient_analysis"] = training["gradient_summary"]
        report["hyperparameter_analysis"] = _hyperparameter_analysis(
            architecture, machine, training, optimizer
        )
    report["overall_recommendations"] = recommendations(report)
    return report
