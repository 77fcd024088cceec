"""DeepAnalyzer, which combines the other analyzers' results into one report with recommendations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .architecture import ArchitectureAnalyzer
from .gradients import GradientAnalyzer
from .hyperparameters import TrainingAnalyzer, adjusted_values
from .profiler import ModelProfiler
from .system import SystemDiagnostics

# The report's keys that hold a result of ModelProfiler, and the label of each in a message.
_PROFILE_LABELS = {"training_step_profiling": "Training", "inference_profiling": "Inference"}


def measured_setup(training: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments for `_engine.advise_setup` from profiled training steps, which override the estimates."""
    if not training or "error" in training or not training["batch_size"]:
        return {}
    batch_bytes = max(1, training["max_memory_allocated_b"] - training["fixed_memory_b"])
    return {
        "optimizer": training["optimizer_type"],
        "fixed_bytes": training["fixed_memory_b"],
        "sample_bytes": -(-batch_bytes // training["batch_size"]),  # Rounded up.
    }


def _as_sentence(text: str) -> str:
    """Add a full stop, and a capital letter unless `text` begins with the name of a function."""
    if "()" in text.split()[0]:
        return f"{text}."
    return f"{text[0].upper()}{text[1:]}."


def _format_finding(finding: Mapping[str, Any]) -> str:
    parts = [f"{finding['message']} ({finding['rule']})", finding["detail"], finding["fix"]]
    return " ".join(map(_as_sentence, parts))


def problems(report: Mapping[str, Any]) -> Iterator[str]:
    """Yield a sentence for each problem that no rule reports: NaN or Inf gradients, and failed profiles."""
    gradients = report.get("gradient_analysis", {})
    nonfinite = max(gradients.get("num_params_nan_grad", 0), gradients.get("num_params_inf_grad", 0))
    if nonfinite:
        yield f"NaN or Inf is in {nonfinite} of the gradients, so an update would corrupt the weights."
    for key, label in _PROFILE_LABELS.items():
        if "error" in report.get(key, ()):
            yield f"{label} could not be profiled: {report[key]['error']}."


def recommendations(report: Mapping[str, Any]) -> list[str]:
    """The report's problems, then its findings without duplicates, then its advice on hyperparameters."""
    findings = [finding for key in _PROFILE_LABELS for finding in report.get(key, {}).get("findings", ())]
    return [
        *problems(report),
        *dict.fromkeys(map(_format_finding, findings)),
        *report["hyperparameter_analysis"]["recommendations"],
    ]


class DeepAnalyzer:
    """Runs the given analyzers together. `system_diag` is TrainSense's name for `system_diagnostics`."""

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
        self.training_analyzer = training_analyzer
        self.arch_analyzer = arch_analyzer
        self.model_profiler = model_profiler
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
        """Build the report. A section that fails has the key `error`, and does not stop the others."""
        architecture = self.arch_analyzer.analyze()
        report: dict[str, Any] = {
            "architecture_analysis": architecture,
            "system_diagnostics": self.system_diag.diagnostics(),
        }
        if profile_inference:
            shape = inference_input_shape or architecture["estimated_input_shape"]
            report["inference_profiling"] = self._profile_inference(
                shape, profile_iterations, profiler_kwargs
            )

        training: dict[str, Any] = {}
        if profile_training:
            if training_data_loader is None or optimizer is None:
                training = {"error": "it needs training_data_loader, criterion and optimizer"}
            else:
                training = self.model_profiler.profile_training_step(
                    training_data_loader, criterion, optimizer, train_profile_iterations, **profiler_kwargs
                )
            report["training_step_profiling"] = training

        if gradient_analysis:
            report["gradient_analysis"] = self._gradient_summary(training)

        advice = self.training_analyzer._advise(architecture, **measured_setup(training))
        report["hyperparameter_analysis"] = {
            "current_values": self.training_analyzer._current_values(),
            "recommendations": advice["remarks"],
            "suggested_adjustments": adjusted_values(advice),
        }
        report["overall_recommendations"] = recommendations(report)
        return report

    def _profile_inference(
        self, shape: tuple[int, ...] | None, iterations: int, profiler_kwargs: Mapping[str, Any]
    ) -> dict[str, Any]:
        if not shape:
            return {"error": "the model's input cannot be guessed; give inference_input_shape"}
        options = {key: value for key, value in profiler_kwargs.items() if key != "target_generator"}
        return self.model_profiler.profile_model(shape, iterations, **options)

    def _gradient_summary(self, training: Mapping[str, Any]) -> dict[str, Any]:
        """Summarize the model's own gradients or, if it has none, those of the first profiled batch."""
        analyzer = self.gradient_analyzer or GradientAnalyzer(self.arch_analyzer.model)
        summary = analyzer.summary()
        if "error" in summary:
            summary = training.get("gradient_summary", summary)
        return summary
