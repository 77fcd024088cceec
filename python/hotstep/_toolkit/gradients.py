"""GradientAnalyzer: statistics of the gradients that a model's parameters currently hold."""

from __future__ import annotations

import math
from statistics import fmean
from typing import Any

import torch
from torch import nn

from .._torch.tensor_stats import Stats, measure, stored_values
from .torch_utils import require_module

_MIN_WEIGHT_NORM = 1e-8  # At or below this, no ratio of gradient norm to weight norm is given.


def _norms(tensors: list[torch.Tensor], stats: list[Stats], order: float) -> list[float]:
    """The norm of each tensor. The usual orders follow from `stats`, with no further pass over the values."""
    if order == 2:
        return [each.norm for each in stats]
    if order == 1:
        return [each.abs_mean * each.values if each.values else 0.0 for each in stats]
    if order == math.inf:
        return [max(-each.min, each.max) if each.values else 0.0 for each in stats]
    with torch.no_grad():
        norms = [torch.linalg.vector_norm(stored_values(each)[0].double(), order) for each in tensors]
        return list(torch.stack([each.to(norms[0].device) for each in norms]).tolist())


def _describe(parameter: torch.Tensor, stats: Stats, norm: float, weight_norm: float) -> dict[str, Any]:
    """One entry of `analyze_gradients()`. `stats` and `norm` are those of the parameter's gradient."""
    entry = {
        "norm": norm,
        "mean": stats.mean,
        "std": stats.std,
        "min": stats.min,
        "max": stats.max,
        "abs_mean": stats.abs_mean,
    }
    if not stats.is_finite:
        entry = dict.fromkeys(entry, math.nan)
        entry["norm"] = math.nan if stats.nans else math.inf
    has_ratio = stats.is_finite and weight_norm > _MIN_WEIGHT_NORM
    return entry | {
        "is_nan": stats.nans > 0,
        "is_inf": stats.infinities > 0,
        "shape": tuple(parameter.shape),
        "grad_param_norm_ratio": norm / weight_norm if has_ratio else None,
        "zero_count": stats.zeros,
        "nan_count": stats.nans,
        "inf_count": stats.infinities,
    }


class GradientAnalyzer:
    """Measures a model's gradients. Call its methods after `backward()` and before `zero_grad()`."""

    def __init__(self, model: nn.Module) -> None:
        require_module(model)
        self.model = model

    def _measure(self, norm_type: float) -> tuple[dict[str, dict[str, Any]], list[Stats]]:
        """Return the result of `analyze_gradients()`, and the raw statistics of each gradient."""
        parameters = {
            name: parameter
            for name, parameter in self.model.named_parameters()
            if parameter.requires_grad and parameter.grad is not None
        }
        # Gradients (at even indices) and weights (at odd indices) are measured in one call.
        tensors = [tensor for each in parameters.values() for tensor in (each.grad, each)]
        stats = measure(tensors)
        norms = _norms(tensors, stats, norm_type) if tensors else []
        gradient_stats = stats[::2]
        entries = map(_describe, parameters.values(), gradient_stats, norms[::2], norms[1::2])
        return dict(zip(parameters, entries, strict=True)), gradient_stats

    def analyze_gradients(self, norm_type: float = 2.0) -> dict[str, dict[str, Any]]:
        """Return the statistics of each gradient, by the name of its parameter."""
        return self._measure(norm_type)[0]

    def summary(self, norm_type: float = 2.0) -> dict[str, Any]:
        """Summarize all gradients. The averages and extremes leave out gradients that hold NaN or Inf."""
        entries, stats = self._measure(norm_type)
        if not entries:
            return {"error": _why_no_gradients(self.model)}
        finite = {name: each for name, each in entries.items() if not (each["is_nan"] or each["is_inf"])}
        nan_gradients = sum(each["is_nan"] for each in entries.values())
        inf_gradients = sum(each["is_inf"] for each in entries.values())
        if nan_gradients:
            global_norm = math.nan
        elif inf_gradients:
            global_norm = math.inf
        else:
            global_norm = math.hypot(*(each.norm for each in stats))

        def values_of(key: str) -> list[float]:
            values = (each[key] for each in finite.values())
            return [value for value in values if value is not None and not math.isnan(value)]

        def mean_of(key: str, default: float | None = 0.0) -> float | None:
            values = values_of(key)
            return fmean(values) if values else default

        return {
            "num_params_with_grads": len(entries),
            "num_params_nan_grad": nan_gradients,
            "num_params_inf_grad": inf_gradients,
            "global_grad_norm_L2": global_norm,
            "avg_grad_norm": mean_of("norm"),
            "max_grad_norm": max(values_of("norm"), default=0.0),
            "min_grad_norm": min(values_of("norm"), default=0.0),
            "avg_grad_mean": mean_of("mean"),
            "avg_grad_std": mean_of("std"),
            "avg_grad_param_norm_ratio": mean_of("grad_param_norm_ratio", default=None),
            "layer_with_max_grad_norm": max(finite, key=lambda name: finite[name]["norm"], default=None),
        }


def why_untrainable(model: nn.Module) -> str | None:
    """The reason why the model cannot be trained, or None if it can."""
    if next(model.parameters(), None) is None:
        return "the model has no parameters"
    if not any(each.requires_grad for each in model.parameters()):
        return "the model has no gradients: all its parameters are frozen (requires_grad is False)"
    return None


def _why_no_gradients(model: nn.Module) -> str:
    return (
        why_untrainable(model)
        or "the model has no gradients: call backward() first, and zero_grad() only later"
    )
