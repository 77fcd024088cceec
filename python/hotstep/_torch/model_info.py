"""Describes a model from its modules: its name, its size and its family of architectures."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping

import torch
from torch import nn

from . import compat

# A module with a child of one of these names is taken for an attention layer.
_QUERY_NAMES = {"q", "wq", "w_q", "to_q", "q_proj", "query", "qkv", "to_qkv", "qkv_proj", "c_attn"}


def own_parameters(module: nn.Module) -> Iterable[torch.Tensor | None]:
    """The module's own parameter slots. Unlike parameters(), this runs none of a subclass's code."""
    slots: Mapping[str, torch.Tensor | None] = compat.MODULE_PARAMETERS.get_from(module, {})
    return slots.values()


def submodules(module: nn.Module) -> Mapping[str, nn.Module | None]:
    """The module's children, by name. Unlike named_children(), this runs none of a subclass's code."""
    children: Mapping[str, nn.Module | None] = compat.MODULE_CHILDREN.get_from(module, {})
    return children


def without_compile_wrapper(path: str) -> str:
    """A module's or a parameter's path, without the level that torch.compile's wrapper adds."""
    return path.replace(compat.COMPILED_CHILD.attribute + ".", "")


def _count_elements(parameters: Iterable[torch.Tensor]) -> int:
    return sum(each.numel() for each in parameters if not nn.parameter.is_lazy(each))


def count_parameters(model: nn.Module) -> tuple[int, int]:
    """The elements of all parameters, and of the trainable ones. Tied weights count once."""
    trainable = (each for each in model.parameters() if each.requires_grad)
    return _count_elements(model.parameters()), _count_elements(trainable)


def parameter_bytes(model: nn.Module) -> int:
    return sum(
        each.numel() * each.element_size() for each in model.parameters() if not nn.parameter.is_lazy(each)
    )


def class_name(module: nn.Module) -> str:
    """The name of the user's class, inside any wrapper of TorchScript, data parallelism or torch.compile."""
    if isinstance(module, torch.jit.ScriptModule):
        return str(getattr(module, "original_name", type(module).__name__))
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return class_name(module.module)
    compiled = submodules(module).get(compat.COMPILED_CHILD.attribute)
    return type(module).__name__ if compiled is None else class_name(compiled)


def layers(model: nn.Module) -> list[nn.Module]:
    """The modules that have no children."""
    return [module for module in model.modules() if next(module.children(), None) is None]


def _family_of_layer(module: nn.Module) -> str | None:
    name = class_name(module)
    if (
        isinstance(module, nn.MultiheadAttention)
        or name == "MultiheadAttention"
        or not _QUERY_NAMES.isdisjoint(submodules(module))
    ):
        return "Transformer"
    if "SelfAttention" in name and _count_elements(module.parameters()):
        return "Transformer"
    if isinstance(module, nn.RNNBase | nn.RNNCellBase) or name in ("RNN", "LSTM", "GRU"):
        return "RNN"
    if isinstance(module, compat.CONV_CLASS.get(())) or name in ("Conv1d", "Conv2d", "Conv3d"):
        return "CNN"
    return "MLP" if isinstance(module, nn.Linear | nn.Bilinear) or name == "Linear" else None


def family(model: nn.Module) -> str:
    """The family whose layers have the most parameters. Every family has linear layers, so MLP comes last."""
    sizes: Counter[str] = Counter()
    for module in model.modules():
        if kind := _family_of_layer(module):
            # Each attention layer comes with feed-forward layers that have twice its parameters.
            weight = 3 if kind == "Transformer" else 1
            sizes[kind] += (1 + _count_elements(module.parameters())) * weight
    has_linear = sizes.pop("MLP", 0)
    if sizes:
        return sizes.most_common(1)[0][0]
    return "MLP" if has_linear else "Unknown"
