"""The gradients that a model holds now."""

from __future__ import annotations

import math
from statistics import fmean
from typing import Any

import torch
from torch import nn

from .._torch.tensor_stats import Stats, measure, stored_values
from .restore_state import require_module

_NEGLIGIBLE_NORM = 1e-8


def _norms(tensors: list[torch.Tensor], stats: list[Stats], order: float) -> list[float]:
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
    figures = {
        "norm": norm,
        "mean": stats.mean,
        "std": stats.std,
        "min": stats.min,
        "max": stats.max,
        "abs_mean": stats.abs_mean,
    }
    if not stats.is_finite:
        figures = dict.fromkeys(figures, math.nan) | {"norm": math.nan if stats.nans else math.inf}
    return figures | {
        "is_nan": stats.nans > 0,
        "is_inf": stats.infinities > 0,
        "shape": tuple(parameter.shape),
        "grad_param_norm_ratio": norm / weight_norm
        if stats.is_finite and weight_norm > _NEGLIGIBLE_NORM
        else None,
        "zero_count": stats.zeros,
        "nan_count": stats.nans,
        "inf_count": stats.infinities,
    }


class GradientAnalyzer:
    def __init__(self, model: nn.Module) -> None:
        require_module(model)
        self.model = model

    def _measure(self, norm_type: float) -> tuple[dict[str, dict[str, Any]], list[Stats]]:
        named = {
            name: each
            for name, each in self.model.named_parameters()
            if each.requires_grad and each.grad is not None
        }
        tensors = [tensor for each in named.values() for tensor in (each.grad, each)]
        stats = measure(tensors)
        norms = _norms(tensors, stats, norm_type) if tensors else []
        rows = map(_describe, named.values(), stats[::2], norms[::2], norms[1::2])
        return dict(zip(named, rows, strict=True)), stats[::2]

    def analyze_gradients(self, norm_type: float = 2.0) -> dict[str, dict[str, Any]]:
        """For each parameter that has one, by name."""
        return self._measure(norm_type)[0]

    def summary(self, norm_type: float = 2.0) -> dict[str, Any]:
        """The averages and extremes are over the gradients that are finite."""
        layers, stats = self._measure(norm_type)
        if not layers:
            return {"error": why_no_gradients(self.model)}
        sound = {name: each for name, each in layers.items() if not (each["is_nan"] or each["is_inf"])}
        nans, infinities = (sum(each[key] for each in layers.values()) for key in ("is_nan", "is_inf"))

        def all_of(key: str) -> list[float]:
            return [
                each[key] for each in sound.values() if each[key] is not None and not math.isnan(each[key])
            ]

        def mean_of(key: str, otherwise: float | None = 0.0) -> float | None:
            return fmean(values) if (values := all_of(key)) else otherwise

        return {
            "num_params_with_grads": len(layers),
            "num_params_nan_grad": nans,
            "num_params_inf_grad": infinities,
            "global_grad_norm_L2": math.nan
            if nans
            else math.inf
            if infinities
            else math.hypot(*(each.norm for each in stats)),
            "avg_grad_norm": mean_of("norm"),
            "max_grad_norm": max(all_of("norm"), default=0.0),
            "min_grad_norm": min(all_of("norm"), default=0.0),
            "avg_grad_mean": mean_of("mean"),
            "avg_grad_std": mean_of("std"),
            "avg_grad_param_norm_ratio": mean_of("grad_param_norm_ratio", None),
            "layer_with_max_grad_norm": max(sound, key=lambda name: sound[name]["norm"], default=None),
        }


def why_untrainable(model: nn.Module) -> str | None:
    if next(model.parameters(), None) is None:
        return "the model has no parameters"
    if not any(each.requires_grad for each in model.parameters()):
        return "the model has no gradients: all its parameters are frozen (requires_grad is False)"
    return None


def why_no_gradients(model: nn.Module) -> str:
    return (
        why_untrainable(model)
        or "the model has no gradients: call backward() first, and zero_grad() only later"
    )
