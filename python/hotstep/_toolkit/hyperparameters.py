"""Advice on hyperparameters. These classes gather the inputs for diagnose/hyperparameters.c."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .. import _engine
from .system import GIB, MIB, SystemConfig
from .utils import validate_positive_float, validate_positive_integer

_NAMES = ("batch_size", "learning_rate", "epochs", "optimizer_name", "scheduler_name")


def _number(facts: Mapping[str, Any], key: str, scale: int = 1) -> int:
    value = facts.get(key)
    return max(0, int(value * scale)) if isinstance(value, int | float) else 0


def setup_of(model: Mapping[str, Any], machine: Mapping[str, Any]) -> dict[str, Any]:
    """An analysis of a model and a summary of a machine, as hs_setup wants them."""
    gpus = [size for gpu in machine.get("gpu_info") or () if (size := _number(gpu, "memory_total_mb", MIB))]
    parameters = _number(model, "total_parameters")
    weights = _number(model, "parameter_bytes") or 4 * parameters
    trained_share = (
        _number(model, "trainable_parameters") / parameters
        if parameters and "trainable_parameters" in model
        else 1
    )
    return {
        "family": str(model.get("primary_architecture_type", "")),
        "parameters": parameters,
        # Each trained weight also has a gradient, and Adam's two moments.
        "fixed_bytes": int(weights * (1 + 3 * trained_share)),
        "sample_bytes": _number(model, "activation_bytes_per_sample"),
        "room_bytes": min(
            gpus,
            default=_number(machine, "usable_memory_gb", GIB) or _number(machine, "total_memory_gb", GIB),
        ),
        "cores": _number(machine, "usable_cores") or _number(machine, "cpu_cores"),
        "on_gpu": bool(gpus),
    }


class TrainingAnalyzer:
    """Judges the hyperparameters that were chosen."""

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
        self.batch_size, self.learning_rate, self.epochs = batch_size, learning_rate, epochs
        self.system_config = system_config
        self.arch_info = arch_info or {}

    def _values(self) -> dict[str, Any]:
        return {"batch_size": self.batch_size, "learning_rate": self.learning_rate, "epochs": self.epochs}

    def _advise(self, model: Mapping[str, Any] | None = None, **measured: Any) -> dict[str, Any]:
        machine = (self.system_config or SystemConfig()).get_summary()
        return _engine.advise_setup(
            **setup_of(self.arch_info or model or {}, machine) | self._values() | measured
        )

    def check_hyperparameters(self) -> list[str]:
        """A sentence on each."""
        return list(self._advise()["remarks"])

    def auto_adjust(self) -> dict[str, Any]:
        """The same values, but for those that the check finds fault with."""
        return adjusted(self._advise())

    def summary(self) -> dict[str, Any]:
        summary = self._values()
        if self.system_config:
            summary["system_summary"] = self.system_config.get_summary()
        if self.arch_info:
            summary["architecture_summary"] = self.arch_info
        return summary


def adjusted(advice: Mapping[str, Any]) -> dict[str, Any]:
    return dict(zip(_NAMES, advice["mended"], strict=False))


class UltraOptimizer:
    """Suggests hyperparameters to start from. Each argument also goes by its name in TrainSense."""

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
        self.training_data_stats = _mapping("data_stats", data_stats, training_data_stats)
        self.model_arch_stats = _mapping("arch_info", arch_info, model_arch_stats)
        self.system_config_summary = _mapping("config_summary", config_summary, system_config_summary)

    def compute_heuristic_hyperparams(self) -> dict[str, dict[str, Any]]:
        setup = setup_of(self.model_arch_stats, self.system_config_summary)
        advice = _engine.advise_setup(**setup, samples=_number(self.training_data_stats, "data_size"))
        return {
            "hyperparameters": dict(zip(_NAMES, advice["suggested"], strict=True)),
            "reasoning": dict(zip(_NAMES, advice["reasons"], strict=True)),
        }


def _mapping(name: str, value: object, by_other_name: object) -> Mapping[str, Any]:
    value = by_other_name if value is None else value
    if not isinstance(value, Mapping):
        raise TypeError(f"{name} must be a dictionary, not {type(value).__name__}")
    return value


class OptimizerHelper:
    """Rules of thumb. `model_size_params` is TrainSense's name for `total_parameters`."""

    @staticmethod
    def suggest_optimizer(
        total_parameters: int = 0,
        layer_count: int = 0,
        architecture_type: str = "Unknown",
        *,
        model_size_params: int = 0,
    ) -> str:
        """Its first word is the optimizer."""
        return str(
            _engine.advise_setup(family=architecture_type, parameters=total_parameters or model_size_params)[
                "reasons"
            ][3]
        )

    @staticmethod
    def suggest_learning_rate_scheduler(optimizer_name: str) -> str:
        """Its first word is the scheduler."""
        return str(_engine.advise_setup(optimizer=optimizer_name.partition(" ")[0])["reasons"][4])

    @staticmethod
    def suggest_initial_learning_rate(
        architecture_type: str = "Unknown", total_parameters: int = 0, *, model_size_params: int = 0
    ) -> float:
        return float(
            _engine.advise_setup(family=architecture_type, parameters=total_parameters or model_size_params)[
                "suggested"
            ][1]
        )

    @staticmethod
    def adjust_learning_rate_on_plateau(
        current_lr: float, plateau_epochs: int, min_lr: float = 1e-6, factor: float = 0.1, patience: int = 10
    ) -> tuple[float | None, str]:
        """The rate to go on with, or None if it is time to stop; and why."""
        if plateau_epochs < patience:
            return current_lr, "Keep the learning rate."
        if current_lr * factor < min_lr:
            return None, f"No progress for {plateau_epochs} epochs, and the rate cannot go lower: stop."
        return (
            current_lr * factor,
            f"No progress for {plateau_epochs} epochs: multiply the rate by {factor:g}.",
        )
