"""TrainingAnalyzer, UltraOptimizer and OptimizerHelper: advice on hyperparameters.

The advice comes from src/diagnose/hyperparameters.c. These classes only gather its inputs.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .. import _engine
from .system import GIB, MIB, SystemConfig
from .utils import validate_positive_float, validate_positive_integer

# The order of the values in each sequence that `_engine.advise_setup` returns. Some stop after "epochs".
_NAMES = ("batch_size", "learning_rate", "epochs", "optimizer_name", "scheduler_name")


def _get_count(values: Mapping[str, Any], key: str, scale: int = 1) -> int:
    """`values[key] * scale` as an integer, or 0 if the value is missing, negative or not a number."""
    value = values.get(key)
    return max(0, int(value * scale)) if isinstance(value, int | float) else 0


def estimated_setup(architecture: Mapping[str, Any], machine: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments for `_engine.advise_setup`, from an ArchitectureAnalyzer's and a SystemConfig's summaries."""
    gpu_sizes = [_get_count(gpu, "memory_total_mb", MIB) for gpu in machine.get("gpu_info") or ()]
    smallest_gpu_bytes = min(filter(None, gpu_sizes), default=0)
    parameters = _get_count(architecture, "total_parameters")
    weight_bytes = _get_count(architecture, "parameter_bytes") or 4 * parameters
    trainable_share: float = 1
    if parameters and "trainable_parameters" in architecture:
        trainable_share = _get_count(architecture, "trainable_parameters") / parameters
    ram_bytes = _get_count(machine, "usable_memory_gb", GIB) or _get_count(machine, "total_memory_gb", GIB)
    return {
        "family": str(architecture.get("primary_architecture_type", "")),
        "parameters": parameters,
        # Each trainable weight also has a gradient, and Adam's two moments.
        "fixed_bytes": int(weight_bytes * (1 + 3 * trainable_share)),
        "sample_bytes": _get_count(architecture, "activation_bytes_per_sample"),
        "headroom_bytes": smallest_gpu_bytes or ram_bytes,
        "cores": _get_count(machine, "usable_cores") or _get_count(machine, "cpu_cores"),
        "on_gpu": smallest_gpu_bytes > 0,
    }


def adjusted_values(advice: Mapping[str, Any]) -> dict[str, Any]:
    """The corrected batch size, learning rate and epochs in a result of `_engine.advise_setup`, by name."""
    return dict(zip(_NAMES, advice["corrected"], strict=False))


class TrainingAnalyzer:
    """Checks a chosen batch size, learning rate and number of epochs against the model and the machine."""

    def __init__(
        self,
        batch_size: int,
        learning_rate: float,
        epochs: int,
        system_config: SystemConfig | None = None,
        arch_info: Mapping[str, Any] | None = None,
    ) -> None:
        validate_positive_integer(batch_size, "batch_size")
        validate_positive_float(learning_rate, "learning_rate")
        validate_positive_integer(epochs, "epochs")
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.system_config = system_config
        self.arch_info = arch_info or {}

    def _current_values(self) -> dict[str, Any]:
        return {"batch_size": self.batch_size, "learning_rate": self.learning_rate, "epochs": self.epochs}

    def _advise(self, architecture: Mapping[str, Any] | None = None, **measured: Any) -> dict[str, Any]:
        """Ask the engine. `architecture` is used if `arch_info` is empty; `measured` overrides estimates."""
        machine = (self.system_config or SystemConfig()).get_summary()
        estimated = estimated_setup(self.arch_info or architecture or {}, machine)
        return _engine.advise_setup(**(estimated | self._current_values() | measured))

    def check_hyperparameters(self) -> list[str]:
        """Return a remark on each of the three values."""
        return list(self._advise()["remarks"])

    def auto_adjust(self) -> dict[str, Any]:
        """Return the three values, with a replacement for each value that fails the check."""
        return adjusted_values(self._advise())

    def summary(self) -> dict[str, Any]:
        """Return what this analyzer was given."""
        summary = self._current_values()
        if self.system_config:
            summary["system_summary"] = self.system_config.get_summary()
        if self.arch_info:
            summary["architecture_summary"] = self.arch_info
        return summary


class UltraOptimizer:
    """Suggests initial hyperparameters. The keyword-only arguments are TrainSense's names for the rest."""

    def __init__(
        self,
        data_stats: Mapping[str, Any] | None = None,
        arch_info: Mapping[str, Any] | None = None,
        config_summary: Mapping[str, Any] | None = None,
        *,
        training_data_stats: Mapping[str, Any] | None = None,
        model_arch_stats: Mapping[str, Any] | None = None,
        system_config_summary: Mapping[str, Any] | None = None,
    ) -> None:
        self.training_data_stats = _require_mapping("data_stats", data_stats, training_data_stats)
        self.model_arch_stats = _require_mapping("arch_info", arch_info, model_arch_stats)
        self.system_config_summary = _require_mapping("config_summary", config_summary, system_config_summary)

    def compute_heuristic_hyperparams(self) -> dict[str, dict[str, Any]]:
        """Return the suggested `hyperparameters`, and the `reasoning` for each."""
        setup = estimated_setup(self.model_arch_stats, self.system_config_summary)
        advice = _engine.advise_setup(**setup, samples=_get_count(self.training_data_stats, "data_size"))
        return {
            "hyperparameters": dict(zip(_NAMES, advice["suggested"], strict=True)),
            "reasoning": dict(zip(_NAMES, advice["reasons"], strict=True)),
        }


def _require_mapping(name: str, value: object, alias_value: object) -> Mapping[str, Any]:
    """Return an argument that may be passed under either of two names. It must be a mapping."""
    if value is None:
        value = alias_value
    if not isinstance(value, Mapping):
        raise TypeError(f"{name} must be a dictionary, not {type(value).__name__}")
    return value


class OptimizerHelper:
    """Rules of thumb for optimizers. `model_size_params` is TrainSense's name for `total_parameters`."""

    @staticmethod
    def suggest_optimizer(
        total_parameters: int = 0,
        layer_count: int = 0,
        architecture_type: str = "Unknown",
        *,
        model_size_params: int = 0,
    ) -> str:
        """Return a sentence whose first word is the name of an optimizer."""
        parameters = total_parameters or model_size_params
        advice = _engine.advise_setup(family=architecture_type, parameters=parameters)
        return str(advice["reasons"][_NAMES.index("optimizer_name")])

    @staticmethod
    def suggest_learning_rate_scheduler(optimizer_name: str) -> str:
        """Return a sentence whose first word is the name of a scheduler."""
        advice = _engine.advise_setup(optimizer=optimizer_name.partition(" ")[0])
        return str(advice["reasons"][_NAMES.index("scheduler_name")])

    @staticmethod
    def suggest_initial_learning_rate(
        architecture_type: str = "Unknown", total_parameters: int = 0, *, model_size_params: int = 0
    ) -> float:
        """Return a learning rate for a model of this kind and size."""
        parameters = total_parameters or model_size_params
        advice = _engine.advise_setup(family=architecture_type, parameters=parameters)
        return float(advice["suggested"][_NAMES.index("learning_rate")])

    @staticmethod
    def adjust_learning_rate_on_plateau(
        current_lr: float, plateau_epochs: int, min_lr: float = 1e-6, factor: float = 0.1, patience: int = 10
    ) -> tuple[float | None, str]:
        """Return the learning rate to continue with, or None if training should stop, and the reason."""
        if plateau_epochs < patience:
            return current_lr, "Keep the learning rate."
        new_lr = current_lr * factor
        if new_lr < min_lr:
            return None, f"No progress for {plateau_epochs} epochs, and the rate cannot go lower: stop."
        return new_lr, f"No progress for {plateau_epochs} epochs: multiply the rate by {factor:g}."
