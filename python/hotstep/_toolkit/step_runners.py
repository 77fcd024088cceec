"""A model's steps, spelled so that the recorder sees each phase whatever the model and the loader are."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from .. import _engine
from .._recorder.torch_hooks import optimizer_number
from .inputs import Recipe, made_up_input, moved, tensors_in
from .memory import wait_for


def _phase(
    kind: int,
    device: torch.device,
    work: Callable[[], Any],
    facts: Callable[[], tuple[int, int, int]] | None = None,
) -> Callable[[], Any]:
    """`work` as one span, which lasts until the device has done it."""

    def work_and_wait() -> Any:
        result = work()
        wait_for(device)
        return result

    return _engine.Hook(work if device.type == "cpu" else work_and_wait, kind, facts and (lambda *_: facts()))


class Inference:
    def __init__(self, model: nn.Module, device: torch.device, shape: tuple[int, ...]) -> None:
        model.eval()
        try:
            value = made_up_input(model, shape, device)
        except Exception as error:
            raise ValueError(f"the model does not take an input of shape {shape}: {error}") from error
        self.held = [value]
        self.step = _phase(
            _engine.SPAN_FORWARD, device, lambda: model(value), lambda: (1, shape[0], _engine.SPAN_EVAL_MODE)
        )


class Training:
    def __init__(
        self,
        model: nn.Module,
        device: torch.device,
        loader: Any,
        batches: Iterator[Any],
        criterion: Any,
        optimizer: Any,
        make_target: Any,
    ) -> None:
        model.train()
        self._device, self._optimizer = device, optimizer
        self._first = [moved(next(batches), device)]
        try:
            self._recipe = Recipe(model, criterion, make_target, self._first[0])
        except Exception as error:
            raise ValueError(
                f"the loader's first batch does not fit the model and the criterion: {error}"
            ) from error
        self._take(self._first[0])
        # A DataLoader tells the recorder of its fetches itself, with its workers and its batch size.
        self._fetch = batches.__next__
        if not isinstance(loader, torch.utils.data.DataLoader):
            self._fetch = _phase(_engine.SPAN_FETCH, device, self._fetch)
        self._forward = _phase(
            _engine.SPAN_FORWARD,
            device,
            lambda: model(*self._args, **self._kwargs),
            lambda: (1, self.batch_size, _engine.SPAN_UNWATCHED),
        )
        self._backward = _phase(_engine.SPAN_BACKWARD, device, lambda: self._loss.backward())
        self._update = _phase(
            _engine.SPAN_OPTIMIZER, device, self._step_optimizer, lambda: (optimizer_number(optimizer), 0, 0)
        )

    @property
    def held(self) -> list[torch.Tensor]:
        return list(tensors_in((self._args, self._kwargs, self._target)))

    def _take(self, batch: Any) -> None:
        self._args, self._kwargs, self._target = self._recipe.split(batch)
        first = next(tensors_in((self._args, self._kwargs)), None)
        self.batch_size = len(first) if first is not None and first.dim() else 0

    def learn(self) -> torch.Tensor:
        """The gradients of the present batch."""
        self._optimizer.zero_grad()
        self._loss: torch.Tensor = self._recipe.loss(self._forward(), self._target)
        wait_for(self._device)
        self._backward()
        return self._loss

    def _step_optimizer(self) -> None:
        self._optimizer.step(*[self.learn] * isinstance(self._optimizer, torch.optim.LBFGS))

    def step(self) -> None:
        self._take(self._first.pop() if self._first else moved(self._fetch(), self._device))
        wait_for(self._device)
        self.learn()
        self._update()
