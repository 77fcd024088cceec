"""Describes a model from its modules: its parts, its name, its size and its family of architectures.

Nothing here runs a subclass's code, as parameters(), isinstance() or a plain attribute could.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import nn

from . import compat

# A module with a child of one of these names is taken for an attention layer.
_QUERY_NAMES = {"q", "wq", "w_q", "to_q", "q_proj", "query", "qkv", "to_qkv", "qkv_proj", "c_attn"}


# What hotstep reads from a weight or a gradient.
_TENSOR_ATTRIBUTES = (
    "__getattribute__", "grad", "requires_grad", "is_leaf", "is_cpu", "is_cuda", "device",
    "dtype", "layout", "numel", "element_size", compat.TENSOR_VERSION.attribute,
)  # fmt: skip


def attributes(value: object) -> dict[str, Any]:
    """The object's own attributes, without its properties, __getattr__ and __getattribute__."""
    try:
        return object.__getattribute__(value, "__dict__")  # type: ignore[no-any-return]
    except AttributeError:
        return {}


def _slots(module: nn.Module, name: compat.Name) -> Any:
    slots = attributes(module).get(name.attribute)
    if slots is None and "training" in attributes(module):  # Else its __init__ has not run.
        name.report_missing()
    return {} if slots is None else slots


def submodules(module: nn.Module) -> Mapping[str, nn.Module | None]:
    """The module's children, by name."""
    return _slots(module, compat.MODULE_CHILDREN)  # type: ignore[no-any-return]


def named_modules(model: nn.Module, prefix: str = "") -> Iterator[tuple[str, nn.Module]]:
    """As the method of that name, at any depth of nesting."""
    seen = set()
    pending = [(prefix, model)]
    while pending:
        path, module = pending.pop()
        if id(module) in seen:
            continue
        seen.add(id(module))
        yield path, module
        start = path + "." if path else ""
        children = [(start + name, child) for name, child in submodules(module).items() if child is not None]
        pending += reversed(children)


def modules(model: nn.Module) -> Iterator[nn.Module]:
    seen = set()
    pending: list[nn.Module | None] = [model]
    while pending:
        module = pending.pop()
        if module is not None and id(module) not in seen:
            seen.add(id(module))
            yield module
            pending += reversed(list(submodules(module).values()))


@functools.lru_cache(256)
def _is_plain(kind: type) -> bool:
    bases = [base for base in kind.__mro__ if not f"{base.__module__}.".startswith(("torch.", "builtins."))]
    return issubclass(kind, torch.Tensor) and all(
        vars(base).keys().isdisjoint(_TENSOR_ATTRIBUTES) for base in bases
    )


def plain(tensors: Iterable[Any]) -> list[torch.Tensor]:
    """The tensors whose size, device and gradient can be read without running a subclass's code."""
    return [each for each in tensors if type(each) is nn.Parameter or _is_plain(type(each))]  # type: ignore[arg-type]


def node_of(tensor: object) -> Any:
    """The grad_fn of a tensor. None for anything else, and for a view that autograd would refuse to use."""
    try:
        return torch.Tensor.grad_fn.__get__(tensor) if issubclass(type(tensor), torch.Tensor) else None
    except RuntimeError:
        return None


def own_parameters(module: nn.Module) -> dict[str, torch.Tensor]:
    """The module's own parameters, by name."""
    return {name: each for name, each in _slots(module, compat.MODULE_PARAMETERS).items() if each is not None}


def named_parameters(model: nn.Module, prefix: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    """As the method of that name."""
    seen = set()
    for path, module in named_modules(model, prefix):
        for name, parameter in own_parameters(module).items():
            if id(parameter) not in seen:
                seen.add(id(parameter))
                yield f"{path}.{name}" if path else name, parameter


def parameters(model: nn.Module) -> list[torch.Tensor]:
    """The model's plain() parameters."""
    slots = (_slots(module, compat.MODULE_PARAMETERS).values() for module in modules(model))
    return plain({id(each): each for values in slots for each in values if each is not None}.values())


def parameter_groups(optimizer: object) -> list[dict[str, Any]]:
    """A wrapper that forwards `param_groups` to another optimizer has none."""
    return attributes(optimizer).get("param_groups") or []


def optimizer_state(optimizer: object) -> dict[Any, Any]:
    return attributes(optimizer).get("state", {})  # type: ignore[no-any-return]


def without_compile_wrapper(path: str) -> str:
    """A module's or a parameter's path, without the level that torch.compile's wrapper adds."""
    return path.replace(compat.COMPILED_CHILD.attribute + ".", "")


def _sized(tensors: Iterable[torch.Tensor]) -> Iterator[torch.Tensor]:
    return (each for each in tensors if not issubclass(type(each), nn.parameter.UninitializedTensorMixin))


def _count_elements(tensors: Iterable[torch.Tensor]) -> int:
    return sum(each.numel() for each in _sized(tensors))


def count_parameters(model: nn.Module) -> tuple[int, int]:
    """The elements of all parameters, and of the trainable ones. Tied weights count once."""
    weights = parameters(model)
    return _count_elements(weights), _count_elements(each for each in weights if each.requires_grad)


def parameter_bytes(model: nn.Module) -> int:
    return sum(each.numel() * each.element_size() for each in _sized(parameters(model)))


def class_name(module: nn.Module) -> str:
    """The name of the user's class, inside any wrapper of TorchScript, data parallelism or torch.compile."""
    kind = type(module)
    if issubclass(kind, torch.jit.ScriptModule):
        return str(getattr(module, "original_name", kind.__name__))
    is_parallel = issubclass(kind, nn.DataParallel | nn.parallel.DistributedDataParallel)
    inner = submodules(module).get("module" if is_parallel else compat.COMPILED_CHILD.attribute)
    return kind.__name__ if inner is None else class_name(inner)


def layers(model: nn.Module) -> list[nn.Module]:
    """The modules that have no children."""
    return [module for module in modules(model) if all(each is None for each in submodules(module).values())]


def _family_of_layer(module: nn.Module) -> str | None:
    name, kind = class_name(module), type(module)
    if (
        issubclass(kind, nn.MultiheadAttention)
        or name == "MultiheadAttention"
        or not _QUERY_NAMES.isdisjoint(submodules(module).keys())
    ):
        return "Transformer"
    if "SelfAttention" in name and _count_elements(parameters(module)):
        return "Transformer"
    if issubclass(kind, (nn.RNNBase, nn.RNNCellBase)) or name in ("RNN", "LSTM", "GRU"):
        return "RNN"
    if issubclass(kind, compat.CONV_CLASS.get(())) or name in ("Conv1d", "Conv2d", "Conv3d"):
        return "CNN"
    return "MLP" if issubclass(kind, (nn.Linear, nn.Bilinear)) or name == "Linear" else None


def family(model: nn.Module) -> str:
    """The family whose layers have the most parameters. Every family has linear layers, so MLP comes last."""
    sizes: Counter[str] = Counter()
    for module in modules(model):
        if kind := _family_of_layer(module):
            # Each attention layer comes with feed-forward layers that have twice its parameters.
            weight = 3 if kind == "Transformer" else 1
            sizes[kind] += (1 + _count_elements(parameters(module))) * weight
    has_linear = sizes.pop("MLP", 0)
    if sizes:
        return sizes.most_common(1)[0][0]
    return "MLP" if has_linear else "Unknown"
