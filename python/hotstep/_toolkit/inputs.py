"""Inputs for a model: random tensors of a given shape, or batches of any usual form from a data loader."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import torch
from torch import nn

_TARGET_KEYS = ("labels", "label", "targets", "target", "y")
_OUTPUT_KEYS = ("logits", "out", "output")
_EMBEDDINGS = (nn.Embedding, nn.EmbeddingBag)

# Splits a batch into the model's positional arguments, its keyword arguments, and the target or None.
Splitter = Callable[[Any], tuple[tuple[Any, ...], dict[str, Any], Any]]


def tensors_in(value: object) -> Iterator[torch.Tensor]:
    """Yield the tensors in `value`, looking inside nested mappings, tuples and lists."""
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, Mapping):
        for part in value.values():
            yield from tensors_in(part)
    elif isinstance(value, tuple | list):
        for part in value:
            yield from tensors_in(part)


def to_device(value: Any, device: torch.device) -> Any:
    """Return `value` with all its nested tensors on `device`. Any mapping becomes a dict."""
    if isinstance(value, torch.Tensor):
        return value.to(device, non_blocking=device.type == "cuda")
    if isinstance(value, Mapping):
        return {key: to_device(part, device) for key, part in value.items()}
    if isinstance(value, tuple | list):
        parts = [to_device(part, device) for part in value]
        is_named_tuple = hasattr(value, "_fields")
        return type(value)(*parts) if is_named_tuple else type(value)(parts)
    return value


def first_layer(model: nn.Module) -> nn.Module | None:
    """The first layer with parameters of its own, which is usually the layer that takes the input."""
    for module in model.modules():
        if next(module.parameters(recurse=False), None) is None:
            continue
        if next(module.children(), None) is None or isinstance(module, nn.MultiheadAttention):
            return module
    return None


def _first_success(attempts: Iterable[Callable[[], Any]]) -> Any:
    """Return the result of the first attempt that does not raise. If all raise, re-raise the first error."""
    errors = []
    for attempt in attempts:
        try:
            return attempt()
        except Exception as error:
            errors.append(error)
    raise errors[0]


def synthetic_input(model: nn.Module, shape: tuple[int, ...], device: torch.device) -> torch.Tensor:
    """Return a random tensor that the model accepts, which is checked by a forward pass.

    Token ids are tried first if the model begins with an embedding, and second if it has one elsewhere.
    """
    dtype = next((each.dtype for each in model.parameters() if each.is_floating_point()), torch.float32)
    vocabulary_sizes = [each.num_embeddings for each in model.modules() if isinstance(each, _EMBEDDINGS)]

    def try_floats() -> torch.Tensor:
        value = torch.randn(shape, dtype=dtype, device=device)
        model(value)
        return value

    def try_ids() -> torch.Tensor:
        value = torch.randint(min(vocabulary_sizes), shape, device=device)
        model(value)
        return value

    if not vocabulary_sizes:
        return try_floats()
    if isinstance(first_layer(model), _EMBEDDINGS):
        return _first_success([try_ids, try_floats])
    return _first_success([try_floats, try_ids])


def _splitters(example: Any) -> list[Splitter]:
    """The plausible ways to split batches that have the form of `example`, the likeliest first."""
    if isinstance(example, Mapping):
        target_key = next((key for key in _TARGET_KEYS if key in example), None)
        input_keys = [
            key for key in example if key != target_key and next(tensors_in(example[key]), None) is not None
        ]
        return [
            lambda batch: ((), {key: batch[key] for key in input_keys}, batch.get(target_key)),
            lambda batch: (tuple(batch[key] for key in input_keys), {}, batch.get(target_key)),
            lambda batch: ((batch[input_keys[0]],), {}, batch[target_key or input_keys[-1]]),
            lambda batch: ((batch,), {}, batch.get(target_key)),
        ]
    if isinstance(example, tuple | list) and len(example) > 1:
        return [
            lambda batch: (tuple(batch[:-1]), {}, batch[-1]),
            lambda batch: ((batch[0],), {}, batch[1]),
            lambda batch: ((), dict(batch[0]), batch[1]),
        ]
    return [lambda batch: (tuple(batch) if isinstance(batch, tuple | list) else (batch,), {}, None)]


def _main_output(output: Any) -> Any:
    """The part of a model's output that a criterion most likely takes: the logits, or the first tensor."""
    if isinstance(output, Mapping):
        for key in _OUTPUT_KEYS:
            if key in output:
                return output[key]
    return next(tensors_in(output), output)


def _zero_target(criterion: object, output: torch.Tensor) -> torch.Tensor:
    """A target of zeros, in the shape and type that `criterion` expects for `output`."""
    if isinstance(criterion, nn.CrossEntropyLoss | nn.NLLLoss):
        return output.new_zeros(output.shape[:1] + output.shape[2:], dtype=torch.long)
    return torch.zeros_like(output)


class BatchAdapter:
    """Turns a loader's batches into the model's arguments (`split`), and the model's output into a loss.

    The constructor runs the model on `batch` with each usual convention, and keeps the first that works.
    """

    def __init__(
        self, model: nn.Module, criterion: Any, make_target: Callable[[Any], Any] | None, batch: Any
    ) -> None:
        self._criterion = criterion
        self._make_target = make_target
        splitters = _splitters(batch)
        if criterion is None and isinstance(batch, Mapping):
            # A model that computes its own loss needs the labels among its arguments.
            splitters.insert(0, lambda batch: ((), dict(batch), None))

        def attempt(split: Splitter, select_output: Callable[[Any], Any]) -> None:
            self.split = split
            self._select_output = select_output
            args, kwargs, target = split(batch)
            loss = self.loss(model(*args, **kwargs), target)
            if not isinstance(loss, torch.Tensor) or loss.numel() != 1:
                hint = ", and there is no criterion to make one" if criterion is None else ""
                raise ValueError(f"the loss must be a tensor of one value{hint}")

        conventions = itertools.product(splitters, (_main_output, lambda output: output))
        _first_success(partial(attempt, split, select_output) for split, select_output in conventions)

    def loss(self, output: Any, target: Any) -> Any:
        """Apply the criterion. A `target` of None is replaced by `make_target`'s, or else by zeros."""
        if self._criterion is None:
            return output["loss"] if isinstance(output, Mapping) else _main_output(output)
        if target is None:
            main = _main_output(output).detach()
            if self._make_target:
                target = to_device(self._make_target(main), main.device)
            else:
                target = _zero_target(self._criterion, main)
        return self._criterion(self._select_output(output), target)


def cycle_batches(loader: Any) -> Generator[Any, None, None]:
    """Yield the loader's batches endlessly. An iterator, which cannot restart, is replayed from memory."""
    if isinstance(loader, Iterator):
        yield from itertools.cycle(loader)  # Ends only if the iterator is empty.
    while True:
        is_empty = True
        for batch in loader:
            is_empty = False
            yield batch
        if is_empty:
            raise ValueError("the data loader is empty: it gave no batch")
