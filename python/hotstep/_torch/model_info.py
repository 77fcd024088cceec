"""What a model is, as far as its modules tell."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

import torch
from torch import nn

_QUERY_NAMES = {"q", "wq", "w_q", "to_q", "q_proj", "query", "qkv", "to_qkv", "qkv_proj", "c_attn"}


def _count(parameters: Iterable[torch.Tensor]) -> int:
    return sum(each.numel() for each in parameters if not nn.parameter.is_lazy(each))


def count_parameters(model: nn.Module) -> tuple[int, int]:
    """All, and the trainable ones. Tied weights count once."""
    return _count(model.parameters()), _count(each for each in model.parameters() if each.requires_grad)


def parameter_bytes(model: nn.Module) -> int:
    return sum(
        each.numel() * each.element_size() for each in model.parameters() if not nn.parameter.is_lazy(each)
    )


def class_name(module: nn.Module) -> str:
    if isinstance(module, torch.jit.ScriptModule):
        return str(getattr(module, "original_name", type(module).__name__))
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return class_name(module.module)
    compiled = module._modules.get("_orig_mod")
    return type(module).__name__ if compiled is None else class_name(compiled)


def layers(model: nn.Module) -> list[nn.Module]:
    """The modules that hold no others."""
    return [module for module in model.modules() if next(module.children(), None) is None]


def _kind(module: nn.Module) -> str | None:
    name = class_name(module)
    if (
        isinstance(module, nn.MultiheadAttention)
        or name == "MultiheadAttention"
        or not _QUERY_NAMES.isdisjoint(module._modules)
    ):
        return "Transformer"
    if "SelfAttention" in name and _count(module.parameters()):
        return "Transformer"
    if isinstance(module, nn.RNNBase | nn.RNNCellBase) or name in ("RNN", "LSTM", "GRU"):
        return "RNN"
    if isinstance(module, nn.modules.conv._ConvNd) or name in ("Conv1d", "Conv2d", "Conv3d"):
        return "CNN"
    return "MLP" if isinstance(module, nn.Linear | nn.Bilinear) or name == "Linear" else None


def family(model: nn.Module) -> str:
    """The kind of layer with the most parameters. Linear ones are in every family, and count only alone."""
    sizes: Counter[str] = Counter()
    for module in model.modules():
        if kind := _kind(module):
            # A transformer's block has twice its attention's parameters again, in linear layers.
            sizes[kind] += (1 + _count(module.parameters())) * (3 if kind == "Transformer" else 1)
    linear = sizes.pop("MLP", 0)
    return sizes.most_common(1)[0][0] if sizes else "MLP" if linear else "Unknown"
