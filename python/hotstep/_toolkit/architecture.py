"""ArchitectureAnalyzer: a model's layers, parameters, likely input shape and activation memory."""

from __future__ import annotations

from collections import Counter
from typing import Any

import torch
from torch import nn

from .. import _engine
from .._torch import compat, model_info
from .inputs import first_layer, synthetic_input
from .restore_state import restoring_state
from .torch_utils import device_of, require_module

_SEQUENCE_LENGTH = 16
# The input sizes to try for a convolution, by its number of spatial dimensions.
_CONV_SIDES = {1: (128,), 2: (32, 28, 64, 224)}
_OTHER_CONV_SIDES = (16,)
# A model is in the first category whose limits on (parameters, layers) it stays below.
_CATEGORY_LIMITS = {"Simple": (1e6, 20), "Moderate": (5e7, 100), "Complex": (1e8, 200)}
_ADVICE = {
    "Transformer": "As a rule of thumb, train it with AdamW and a warm-up.",
    "RNN": "As a rule of thumb, clip its gradients, which can explode over long sequences.",
    "CNN": "As a rule of thumb, augment its data; on a GPU, try channels_last and autocast.",
    "MLP": "As a rule of thumb, normalise its inputs and start with Adam.",
}


def _likely_shapes(model: nn.Module) -> list[tuple[int, ...]]:
    """Guess the shape of one sample from the model's first layer. The likeliest guess comes first."""
    layer: Any = first_layer(model)
    if isinstance(layer, nn.Embedding | nn.EmbeddingBag):
        return [(_SEQUENCE_LENGTH,)]
    if isinstance(layer, compat.CONV_CLASS.get(())):
        dimensions = len(layer.kernel_size)
        sides = _CONV_SIDES.get(dimensions, _OTHER_CONV_SIDES)
        return [(layer.in_channels, *[side] * dimensions) for side in sides]
    if isinstance(layer, nn.RNNBase):
        return [(_SEQUENCE_LENGTH, layer.input_size)]
    if isinstance(layer, nn.MultiheadAttention):
        return [(_SEQUENCE_LENGTH, layer.embed_dim)]
    widths = [
        getattr(layer, name) for name in ("in_features", "input_size", "num_features") if hasattr(layer, name)
    ]
    widths += getattr(layer, "normalized_shape", ())[-1:]
    return [(widths[0],), (_SEQUENCE_LENGTH, widths[0])] if widths else []


def _activation_bytes(model: nn.Module, batch: torch.Tensor) -> int:
    """The size of the tensors that a forward pass saves for backward, plus its input and its output."""
    storages = {}

    def count(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.layout is torch.strided:
            storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
        output = model(count(batch))
    if isinstance(output, torch.Tensor):
        count(output)
    return sum(storage.nbytes() for storage in storages.values())


def _try_shapes(model: nn.Module, shapes: list[tuple[int, ...]]) -> tuple[tuple[int, ...], int | None]:
    """Return the first of `shapes` that the model accepts, and the activation bytes per sample.

    If the model accepts no shape, return the first shape and None.
    """
    with restoring_state(model), torch.enable_grad():
        model.train()
        for shape in shapes:
            try:
                # The difference between batches of four and of two leaves out the saved weights.
                two_samples = synthetic_input(model, (2, *shape), device_of(model))
                bytes_for_four = _activation_bytes(model, torch.cat([two_samples, two_samples]))
                bytes_for_two = _activation_bytes(model, two_samples)
                return shape, (bytes_for_four - bytes_for_two) // 2
            except Exception:  # Any error means only that this guess was wrong.
                continue
    return shapes[0], None


def _complexity_category(parameters: int, layers: int) -> str:
    for category, (parameter_limit, layer_limit) in _CATEGORY_LIMITS.items():
        if parameters < parameter_limit and layers < layer_limit:
            return category
    return "Very Complex / Large"


class ArchitectureAnalyzer:
    """Describes a model: its size, its kind, its input shape and the memory that training it needs."""

    def __init__(self, model: nn.Module) -> None:
        require_module(model)
        self.model = model
        self._analysis: dict[str, Any] | None = None

    def count_parameters(self) -> tuple[int, int]:
        """Return the total and the trainable number of parameters. Tied weights count once."""
        return model_info.count_parameters(self.model)

    def count_layers(self, exclude_containers: bool = True) -> int:
        """Count the modules that have no children, or else all modules."""
        return len(model_info.layers(self.model) if exclude_containers else list(self.model.modules()))

    def detect_layer_types(self) -> dict[str, int]:
        """Count the layers by class name."""
        return dict(Counter(map(model_info.class_name, model_info.layers(self.model))))

    def estimate_input_shape(self) -> tuple[int, ...] | None:
        """Guess the shape of a batch of one sample, or return None if the first layer gives no hint."""
        shape: tuple[int, ...] | None = self.analyze()["estimated_input_shape"]
        return shape

    def analyze(self, force_recompute: bool = False) -> dict[str, Any]:
        """Return the whole analysis, which is cached. Runs the model on random samples and restores it."""
        if self._analysis is None or force_recompute:
            self._analysis = self._describe() | self._measure()
        return self._analysis

    def get_summary(self) -> dict[str, Any]:
        """The same as `analyze()`."""
        return self.analyze()

    def _describe(self) -> dict[str, Any]:
        """The keys of the analysis that need no forward pass."""
        total, trainable = self.count_parameters()
        layers = self.count_layers()
        family = model_info.family(self.model)
        if total:
            size = f"The model has {total:,} parameters in {layers} {'layer' if layers == 1 else 'layers'}."
        else:
            size = "The model has no parameters, so there is nothing to train."
        return {
            "total_parameters": total,
            "trainable_parameters": trainable,
            "non_trainable_parameters": total - trainable,
            "layer_count": layers,
            "layer_types_summary": self.detect_layer_types(),
            "primary_architecture_type": family,
            "complexity_category": _complexity_category(total, layers),
            "recommendation": f"{size} {_ADVICE.get(family, '')}".strip(),
        }

    def _measure(self) -> dict[str, Any]:
        """The keys of the analysis on input shape and memory."""
        can_run = not any(nn.parameter.is_lazy(each) or each.is_meta for each in self.model.parameters())
        shapes = _likely_shapes(self.model) if can_run else []
        input_shape = None
        sample_bytes = None
        if shapes:
            # A recording that is under way must count these passes as hotstep's overhead, not as steps.
            try_shapes = _engine.Hook(_try_shapes, _engine.SPAN_OVERHEAD)
            sample_shape, sample_bytes = try_shapes(self.model, shapes)
            input_shape = (1, *sample_shape)
        return {
            "estimated_input_shape": input_shape,
            "parameter_bytes": model_info.parameter_bytes(self.model),
            "activation_bytes_per_sample": sample_bytes,
        }
