"""`hotstep.check()`"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from html import escape
from typing import Any

import torch

from .. import _engine
from .._profile import Record
from .architecture import ArchitectureAnalyzer
from .combined_report import measured_setup, problems, recommendations
from .hyperparameters import adjusted, setup_of
from .profiler import ModelProfiler
from .system import SystemConfig, SystemDiagnostics
from .utils import PHASES, format_time

_BAR_CELLS = 25


class Checkup(Record):
    """DeepAnalyzer's report, which prints for a person. Its keys are attributes too."""

    def _facts(self) -> Iterator[tuple[str, str]]:
        model, machine = Record(self["architecture_analysis"]), Record(self["system"])
        size = f"{model.total_parameters:,} parameters ({model.trainable_parameters:,} trainable)"
        yield "Model", f"{model.primary_architecture_type}, {size}, {model.layer_count} layers"
        room = [f"{machine.usable_cores} usable cores", f"{machine.usable_memory_gb:.1f} GiB free"]
        yield (
            "Machine",
            ", ".join(
                [*room, *(gpu["name"] for gpu in machine.gpu_info), f"torch {machine.pytorch_version}"]
            ),
        )
        if "error" in self:
            return
        gradients, step = Record(self["gradient_analysis"]), Record(self["training_step_profiling"])
        largest = gradients.layer_with_max_grad_norm
        yield "Gradients", f"norm {gradients.global_grad_norm_L2:.3g} on the first batch, most in {largest}"
        time, rate = format_time(step.avg_step_time_ms / 1000), step.throughput_samples_per_sec
        speed = f"{time} on {step.device}" + (f", {rate:,.0f} samples/s" if rate else "")
        yield "Step", f"{speed}, peak {step.max_memory_allocated_formatted} of tensors"

    def _phases(self) -> list[tuple[str, float, str]]:
        training = self["training_step_profiling"]
        return [
            (
                phase.replace("_", " "),
                training[f"percent_time_{phase}"],
                format_time(training[f"avg_{phase}_time_ms"] / 1000),
            )
            for phase in (() if "error" in training else PHASES)
        ]

    def _advice(self) -> list[str]:
        is_sound = not self["findings"] and not any(problems(self))
        return ["None of hotstep's rules found a problem."] * is_sound + list(self["overall_recommendations"])

    def __repr__(self) -> str:
        facts = [f"{label:<10} {text}" for label, text in self._facts()]
        phases = [
            f"  {name:<10}  {'█' * round(percent / 100 * _BAR_CELLS):<{_BAR_CELLS}} {time:>8} {percent:3.0f}%"
            for name, percent, time in self._phases()
        ]
        parts = (facts, phases, [f"- {sentence}" for sentence in self._advice()])
        return "\n\n".join("\n".join(map(_engine.safe_text, lines)) for lines in parts if lines)

    def _repr_html_(self) -> str:
        cell = '<td style="text-align:left">{}</td>'.format
        bar = '<div style="width:{:.1f}em;height:1em;background:#4c78a8"></div>'.format
        facts = "".join(
            f'<tr><th style="text-align:left">{label}</th>{cell(escape(text))}</tr>'
            for label, text in self._facts()
        )
        phases = "".join(
            f"<tr>{cell(name)}{cell(bar(percent / 5))}<td>{time}</td><td>{percent:.0f}%</td></tr>"
            for name, percent, time in self._phases()
        )
        advice = "".join(f"<li>{escape(sentence)}</li>" for sentence in self._advice())
        body = f"<table>{facts}</table><table>{phases}</table><ul>{advice}</ul>"
        # These classes keep a notebook from reading dollar signs in a name as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


def check(
    model: torch.nn.Module,
    loader: Iterable[Any],
    criterion: Callable[..., torch.Tensor] | None,
    optimizer: torch.optim.Optimizer,
    *,
    device: str | torch.device | None = None,
    iterations: int = 10,
) -> Checkup:
    """Look at the machine, the model, its gradients and some training steps, and advise. Nothing is changed.

    What cannot be measured is said in the report, and in its key `error`.
    """
    machine, architecture = SystemConfig().get_summary(), ArchitectureAnalyzer(model).analyze()
    report = Checkup(
        system=machine,
        system_diagnostics=SystemDiagnostics().diagnostics(),
        architecture_analysis=architecture,
    )
    training = report["training_step_profiling"] = ModelProfiler(model, device).profile_training_step(
        loader, criterion, optimizer, iterations
    )
    report["findings"] = training.get("findings", [])
    if "error" in training:
        report |= {
            "error": training["error"],
            "gradient_analysis": {"error": training["error"]},
            "hyperparameter_analysis": {"recommendations": []},
        }
    else:
        chosen = {
            "batch_size": training["batch_size"],
            "learning_rate": float(optimizer.param_groups[0].get("lr") or 0),
        }
        where = machine if training["device"] != "cpu" else machine | {"gpu_info": []}
        advice = _engine.advise_setup(**setup_of(architecture, where) | chosen | measured_setup(training))
        report["gradient_analysis"] = training["gradient_summary"]
        report["hyperparameter_analysis"] = {
            "current_values": chosen,
            "recommendations": [
                remark for remark, value in zip(advice["remarks"], chosen.values(), strict=False) if value
            ],
            "suggested_adjustments": {key: adjusted(advice)[key] for key in chosen},
        }
    report["overall_recommendations"] = recommendations(report)
    return report
