"""What a model is made of, and how much memory it trains in."""

from __future__ import annotations

from collections import Counter
from typing import Any

import torch
from torch import nn

from .. import _engine
from .._torch import model_info
from .inputs import first_layer, made_up_input
from .restore_state import device_of, require_module, unmarked

_LENGTH = 16
_IMAGE_SIDES = (32, 28, 64, 224)
# The most parameters and layers of each.
_CATEGORIES = {"Simple": (1e6, 20), "Moderate": (5e7, 100), "Complex": (1e8, 200)}
_ADVICE = {
    "Transformer": "As a rule of thumb, train it with AdamW and a warm-up.",
    "RNN": "As a rule of thumb, clip its gradients, which can explode over long sequences.",
    "CNN": "As a rule of thumb, augment its data; on a GPU, try channels_last and autocast.",
    "MLP": "As a rule of thumb, normalise its inputs and start with Adam.",
}


def _likely_shapes(model: nn.Module) -> list[tuple[int, ...]]:
    """Of one sample, going by the first layer."""
    layer: Any = first_layer(model)
    if isinstance(layer, nn.Embedding | nn.EmbeddingBag):
        return [(_LENGTH,)]
    if isinstance(layer, nn.modules.conv._ConvNd):
        sides = (
            (128,) if len(layer.kernel_size) == 1 else _IMAGE_SIDES if len(layer.kernel_size) == 2 else (16,)
        )
        return [(layer.in_channels, *[side] * len(layer.kernel_size)) for side in sides]
    if isinstance(layer, nn.RNNBase | nn.MultiheadAttention):
        return [(_LENGTH, layer.input_size if isinstance(layer, nn.RNNBase) else layer.embed_dim)]
    widths = [
        getattr(layer, name) for name in ("in_features", "input_size", "num_features") if hasattr(layer, name)
    ]
    widths += getattr(layer, "normalized_shape", ())[-1:]
    return [(widths[0],), (_LENGTH, widths[0])] if widths else []


def _saved_bytes(model: nn.Module, value: torch.Tensor) -> int:
    """What a forward pass keeps for backward, with its input and its output."""
    sizes = {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.layout is torch.strided:
            sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        output = model(note(value))
    if isinstance(output, torch.Tensor):
        note(output)
    return sum(storage.nbytes() for storage in sizes.values())


def _try_shapes(model: nn.Module, shapes: list[tuple[int, ...]]) -> tuple[tuple[int, ...], int] | None:
    """The first that the model takes, and the bytes that one more sample of it costs in training."""
    with unmarked(model), torch.enable_grad():
        model.train()
        for shape in shapes:
            try:
                two = made_up_input(model, (2, *shape), device_of(model))
                return shape, (_saved_bytes(model, torch.cat([two, two])) - _saved_bytes(model, two)) // 2
            except Exception:  # Any error means only that this guess was wrong.
                continue
    return None


class ArchitectureAnalyzer:
    def __init__(self, model: nn.Module) -> None:
        require_module(model)
        self.model = model
        self._analysis: dict[str, Any] | None = None

    def count_parameters(self) -> tuple[int, int]:
        """All, and the trainable ones."""
        return model_info.count_parameters(self.model)

    def count_layers(self, exclude_containers: bool = True) -> int:
        return len(model_info.layers(self.model) if exclude_containers else list(self.model.modules()))

    def detect_layer_types(self) -> dict[str, int]:
        return dict(Counter(map(model_info.class_name, model_info.layers(self.model))))

    def estimate_input_shape(self) -> tuple[int, ...] | None:
        shape: tuple[int, ...] | None = self.analyze()["estimated_input_shape"]
        return shape

    def analyze(self, force_recompute: bool = False) -> dict[str, Any]:
        """It tries the model on a few made-up samples, and leaves it as it was."""
        if self._analysis is None or force_recompute:
            self._analysis = self._describe() | self._measure()
        return self._analysis

    def get_summary(self) -> dict[str, Any]:
        return self.analyze()

    def _describe(self) -> dict[str, Any]:
        (total, trainable), layers, family = (
            self.count_parameters(),
            self.count_layers(),
            model_info.family(self.model),
        )
        fitting = (name for name, (most, deepest) in _CATEGORIES.items() if total < most and layers < deepest)
        facts = (
            f"The model has {total:,} parameters in {layers} layer{'s' * (layers != 1)}."
            if total
            else "The model has no parameters, so there is nothing to train."
        )
        return {
            "total_parameters": total,
            "trainable_parameters": trainable,
            "non_trainable_parameters": total - trainable,
            "layer_count": layers,
            "layer_types_summary": self.detect_layer_types(),
            "primary_architecture_type": family,
            "complexity_category": next(fitting, "Very Complex / Large"),
            "recommendation": f"{facts} {_ADVICE.get(family, '')}".strip(),
        }

    def _measure(self) -> dict[str, Any]:
        is_ready = not any(nn.parameter.is_lazy(each) or each.is_meta for each in self.model.parameters())
        shapes = _likely_shapes(self.model) if is_ready else []
        # If a recording is under way, these passes are hotstep's own work.
        try_shapes = _engine.Hook(_try_shapes, _engine.SPAN_OVERHEAD)
        shape, sample_bytes = (shapes and try_shapes(self.model, shapes)) or (
            shapes[0] if shapes else None,
            None,
        )
        return {
            "estimated_input_shape": shape and (1, *shape),
            "parameter_bytes": model_info.parameter_bytes(self.model),
            "activation_bytes_per_sample": sample_bytes,
        }
