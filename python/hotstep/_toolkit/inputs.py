"""Giving a model its input: made up from a shape, or taken from a batch of any form."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any

import torch
from torch import nn

_TARGET_KEYS = ("labels", "label", "targets", "target", "y")
_OUTPUT_KEYS = ("logits", "out", "output")
_EMBEDDINGS = (nn.Embedding, nn.EmbeddingBag)

Split = tuple[tuple[Any, ...], dict[str, Any], Any]  # The model's arguments and keywords, and the target.


def tensors_in(value: object) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, Mapping | tuple | list):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(part)


def moved(value: Any, device: torch.device) -> Any:
    if isinstance(value, torch.Tensor):
        return value.to(device)
    if isinstance(value, Mapping):
        return {key: moved(part, device) for key, part in value.items()}
    if isinstance(value, tuple | list):
        parts = [moved(part, device) for part in value]
        return type(value)(*parts) if hasattr(value, "_fields") else type(value)(parts)
    return value


def first_layer(model: nn.Module) -> nn.Module | None:
    """The first with weights of its own, which is usually the one that takes the input."""
    return next(
        (
            each
            for each in model.modules()
            if next(each.parameters(recurse=False), None) is not None
            and (next(each.children(), None) is None or isinstance(each, nn.MultiheadAttention))
        ),
        None,
    )


def first_that_works(attempts: list[Callable[[], Any]]) -> Any:
    """If none does, the error is the first's, which was the likeliest."""
    errors = []
    for attempt in attempts:
        try:
            return attempt()
        except Exception as error:
            errors.append(error)
    raise errors[0]


def made_up_input(model: nn.Module, shape: tuple[int, ...], device: torch.device) -> torch.Tensor:
    """One that the model has been seen to take: ids if it begins with an embedding, and else real numbers."""
    dtype = next((each.dtype for each in model.parameters() if each.is_floating_point()), torch.float32)
    makers = [lambda: torch.randn(shape, dtype=dtype, device=device)]
    if sizes := [each.num_embeddings for each in model.modules() if isinstance(each, _EMBEDDINGS)]:
        makers.insert(
            not isinstance(first_layer(model), _EMBEDDINGS),
            lambda: torch.randint(min(sizes), shape, device=device),
        )

    def tried(make: Callable[[], torch.Tensor]) -> torch.Tensor:
        model(value := make())
        return value

    return first_that_works([lambda make=make: tried(make) for make in makers])  # type: ignore[misc]


def _splitters(batch: Any) -> list[Callable[[Any], Split]]:
    """The ways in which a batch of this form may be meant, the likeliest first."""
    if isinstance(batch, Mapping):
        target = next((key for key in _TARGET_KEYS if key in batch), None)
        keys = [key for key in batch if key != target and next(tensors_in(batch[key]), None) is not None]
        ways: list[Callable[[Any], Split]] = [
            lambda b: ((), {key: b[key] for key in keys}, b.get(target)),
            lambda b: (tuple(b[key] for key in keys), {}, b.get(target)),
            lambda b: ((b[keys[0]],), {}, b[target or keys[-1]]),
            lambda b: ((b,), {}, b.get(target)),
        ]
        return ways
    if isinstance(batch, tuple | list) and len(batch) > 1:
        return [
            lambda b: (tuple(b[:-1]), {}, b[-1]),
            lambda b: ((b[0],), {}, b[1]),
            lambda b: ((), dict(b[0]), b[1]),
        ]
    return [lambda b: (tuple(b) if isinstance(b, tuple | list) else (b,), {}, None)]


def _main_part(output: Any) -> Any:
    if isinstance(output, Mapping):
        return next((output[key] for key in _OUTPUT_KEYS if key in output), next(tensors_in(output), output))
    return next(tensors_in(output), output)


def _made_up_target(criterion: object, output: torch.Tensor) -> torch.Tensor:
    if isinstance(criterion, nn.CrossEntropyLoss | nn.NLLLoss):
        return output.new_zeros(output.shape[:1] + output.shape[2:], dtype=torch.long)
    return torch.zeros_like(output)


class Recipe:
    """How one kind of batch becomes a loss. It is found by trying the usual ways on the first."""

    def __init__(
        self, model: nn.Module, criterion: Any, make_target: Callable[[Any], Any] | None, batch: Any
    ) -> None:
        self._criterion, self._make_target = criterion, make_target
        splitters = _splitters(batch)
        if criterion is None and isinstance(batch, Mapping):
            splitters.insert(0, lambda b: ((), dict(b), None))

        def attempt(split: Callable[[Any], Split], unwrap: Callable[[Any], Any]) -> None:
            self.split, self._unwrap = split, unwrap
            args, kwargs, target = split(batch)
            loss = self.loss(model(*args, **kwargs), target)
            if not isinstance(loss, torch.Tensor) or loss.numel() != 1:
                raise ValueError(
                    "the loss must be a tensor of one value"
                    + (", and there is no criterion to make one" if criterion is None else "")
                )

        ways = itertools.product(splitters, (_main_part, lambda output: output))
        first_that_works([lambda way=way: attempt(*way) for way in ways])  # type: ignore[misc]

    def loss(self, output: Any, target: Any) -> Any:
        if self._criterion is None:
            return output["loss"] if isinstance(output, Mapping) else _main_part(output)
        if target is None:
            main = _main_part(output).detach()
            target = (
                moved(self._make_target(main), main.device)
                if self._make_target
                else _made_up_target(self._criterion, main)
            )
        return self._criterion(self._unwrap(output), target)


def endless(loader: Any) -> Generator[Any, None, None]:
    """A short loader is gone through again. One that cannot be is replayed from memory."""
    if isinstance(loader, Iterator):
        yield from itertools.cycle(loader)
    while True:
        empty = True
        for batch in loader:
            empty = False
            yield batch
        if empty:
            raise ValueError("the data loader is empty: it gave no batch")
