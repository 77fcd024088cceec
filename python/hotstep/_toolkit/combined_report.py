"""The other classes' answers together, with advice."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .architecture import ArchitectureAnalyzer
from .gradients import GradientAnalyzer
from .hyperparameters import TrainingAnalyzer, adjusted
from .profiler import ModelProfiler
from .system import SystemDiagnostics

_MEASUREMENTS = {"training_step_profiling": "Training", "inference_profiling": "Inference"}


def measured_setup(training: Mapping[str, Any]) -> dict[str, Any]:
    """What a profile of real training steps knows better than an analysis of the model."""
    if not training or "error" in training or not training["batch_size"]:
        return {}
    growing = max(1, training["max_memory_allocated_b"] - training["fixed_memory_b"])
    return {
        "optimizer": training["optimizer_type"],
        "fixed_bytes": training["fixed_memory_b"],
        "sample_bytes": -(-growing // training["batch_size"]),
    }


def _sentence(finding: Mapping[str, Any]) -> str:
    """A message may begin with the name of a function, which keeps its case."""
    message, detail, fix = finding["message"], finding["detail"], finding["fix"]
    parts = [f"{message} ({finding['rule']})", detail, fix]
    return " ".join(f"{part if '()' in part.split()[0] else part[0].upper() + part[1:]}." for part in parts)


def problems(report: Mapping[str, Any]) -> Iterator[str]:
    """What went wrong that no rule speaks of."""
    gradients = report.get("gradient_analysis", {})
    if spoiled := max(gradients.get("num_params_nan_grad", 0), gradients.get("num_params_inf_grad", 0)):
        yield f"NaN or Inf is in {spoiled} of the gradients, so an update would spoil the weights."
    for key, what in _MEASUREMENTS.items():
        if "error" in report.get(key, ()):
            yield f"{what} could not be profiled: {report[key]['error']}."


def recommendations(report: Mapping[str, Any]) -> list[str]:
    findings = [finding for key in _MEASUREMENTS for finding in report.get(key, {}).get("findings", ())]
    return [
        *problems(report),
        *dict.fromkeys(map(_sentence, findings)),
        *report["hyperparameter_analysis"]["recommendations"],
    ]


class DeepAnalyzer:
    """`system_diag` is TrainSense's name for `system_diagnostics`."""

    def __init__(
        self,
        training_analyzer: TrainingAnalyzer,
        arch_analyzer: ArchitectureAnalyzer,
        model_profiler: ModelProfiler,
        system_diagnostics: SystemDiagnostics | None = None,
        gradient_analyzer: GradientAnalyzer | None = None,
        *,
        system_diag: SystemDiagnostics | None = None,
    ) -> None:
        self.training_analyzer, self.arch_analyzer, self.model_profiler = (
            training_analyzer,
            arch_analyzer,
            model_profiler,
        )
        self.system_diag = system_diagnostics or system_diag or SystemDiagnostics()
        self.gradient_analyzer = gradient_analyzer

    def comprehensive_report(
        self,
        profile_inference: bool = True,
        profile_training: bool = False,
        gradient_analysis: bool = False,
        inference_input_shape: tuple[int, ...] | None = None,
        training_data_loader: Iterable[Any] | None = None,
        criterion: Any = None,
        optimizer: Any = None,
        profile_iterations: int = 50,
        train_profile_iterations: int = 10,
        **profiler_kwargs: Any,
    ) -> dict[str, Any]:
        """A part that fails has `error`, and the rest is still there."""
        model = self.arch_analyzer.analyze()
        report: dict[str, Any] = {
            "architecture_analysis": model,
            "system_diagnostics": self.system_diag.diagnostics(),
        }
        for_inference = {key: value for key, value in profiler_kwargs.items() if key != "target_generator"}
        if profile_inference and (shape := inference_input_shape or model["estimated_input_shape"]):
            report["inference_profiling"] = self.model_profiler.profile_model(
                shape, profile_iterations, **for_inference
            )
        elif profile_inference:
            report["inference_profiling"] = {
                "error": "the model's input cannot be guessed; give inference_input_shape"
            }
        if profile_training and training_data_loader is not None and optimizer is not None:
            report["training_step_profiling"] = self.model_profiler.profile_training_step(
                training_data_loader, criterion, optimizer, train_profile_iterations, **profiler_kwargs
            )
        elif profile_training:
            report["training_step_profiling"] = {
                "error": "it needs training_data_loader, criterion and optimizer"
            }
        training = report.get("training_step_profiling", {})
        if gradient_analysis:
            # Profiling leaves no gradients behind; where the model has none, its first batch's stand in.
            present = (self.gradient_analyzer or GradientAnalyzer(self.arch_analyzer.model)).summary()
            report["gradient_analysis"] = (
                training.get("gradient_summary", present) if "error" in present else present
            )
        advice = self.training_analyzer._advise(model, **measured_setup(training))
        report["hyperparameter_analysis"] = {
            "current_values": self.training_analyzer._values(),
            "recommendations": advice["remarks"],
            "suggested_adjustments": adjusted(advice),
        }
        return report | {"overall_recommendations": recommendations(report)}
