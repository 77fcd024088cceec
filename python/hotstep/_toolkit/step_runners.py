"""The inference step and the training step that ModelProfiler times.

Each phase is wrapped in a span of its own, so the recorder sees the phases with any model and any loader.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from .. import _engine
from .inputs import BatchAdapter, synthetic_input, tensors_in, to_device
from .torch_utils import synchronize


def _wait_for(device: torch.device | None) -> None:
    if device is not None:
        synchronize(device)


def _as_span(
    kind: int,
    device: torch.device | None,
    work: Callable[[], Any],
    describe: Callable[..., tuple[int, int, int]] | None = None,
) -> Callable[[], Any]:
    """Wrap `work` so that each call is recorded as a span, which lasts until `device`, if given, is done.

    `describe` is the hook's `before` callback. It returns the span's object id, batch size and flags.
    """

    def work_and_wait() -> Any:
        result = work()
        _wait_for(device)
        return result

    return _engine.Hook(work if device is None or device.type == "cpu" else work_and_wait, kind, describe)


class InferenceRunner:
    """`step()` runs the model in eval mode on one random input, which `batch_tensors` holds."""

    def __init__(self, model: nn.Module, device: torch.device, shape: tuple[int, ...]) -> None:
        model.eval()
        try:
            value = synthetic_input(model, shape, device)
        except Exception as error:
            raise ValueError(f"the model does not take an input of shape {shape}: {error}") from error
        self.batch_tensors = [value]
        self.step = _as_span(
            _engine.SPAN_FORWARD,
            device,
            lambda: model(value),
            lambda *_: (1, shape[0], _engine.SPAN_EVAL_MODE),
        )


class TrainingRunner:
    """`step()` trains the model on the next of `batches`, an endless iterator over `loader`."""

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
        self._device = device
        # The recorder times an NVIDIA GPU by events. Waiting for it after each phase would starve it, and the
        # findings would describe this loop and not the user's.
        self._awaited = None if device.type == "cuda" and torch.version.cuda else device
        self._optimizer = optimizer
        # The first batch is fetched early, to learn its form. The first step takes it from this list.
        self._prefetched = [to_device(next(batches), device)]
        try:
            self._adapter = BatchAdapter(model, criterion, make_target, self._prefetched[0])
        except Exception as error:
            raise ValueError(
                f"the loader's first batch does not fit the model and the criterion: {error}"
            ) from error
        self._set_batch(self._prefetched[0])

        self._fetch = batches.__next__
        # The recorder's own hook records a DataLoader's fetches, along with its workers and batch size.
        if not isinstance(loader, torch.utils.data.DataLoader):
            self._fetch = _as_span(_engine.SPAN_FETCH, self._awaited, self._fetch)
        self._forward = _as_span(
            _engine.SPAN_FORWARD,
            self._awaited,
            lambda: model(*self._args, **self._kwargs),
            lambda *_: (1, self.batch_size, _engine.SPAN_NO_PROBE),
        )
        self._backward = _as_span(_engine.SPAN_BACKWARD, self._awaited, lambda: self._loss.backward())
        self._update = _as_span(
            _engine.SPAN_OPTIMIZER,
            self._awaited,
            self._step_optimizer,
            lambda *_: (_engine.optimizer_id(optimizer), 0, 0),
        )

    @property
    def batch_tensors(self) -> list[torch.Tensor]:
        """The inputs and the target of the current batch."""
        return list(tensors_in((self._args, self._kwargs, self._target)))

    def _set_batch(self, batch: Any) -> None:
        self._args, self._kwargs, self._target = self._adapter.split(batch)
        first = next(tensors_in((self._args, self._kwargs)), None)
        self.batch_size = len(first) if first is not None and first.dim() else 0

    def compute_gradients(self) -> torch.Tensor:
        """Run the forward and backward passes on the current batch, and return the loss."""
        self._optimizer.zero_grad()
        self._loss: torch.Tensor = self._adapter.loss(self._forward(), self._target)
        _wait_for(self._awaited)
        self._backward()
        return self._loss

    def _step_optimizer(self) -> None:
        if isinstance(self._optimizer, torch.optim.LBFGS):
            self._optimizer.step(self.compute_gradients)
        else:
            self._optimizer.step()

    def step(self) -> None:
        if self._prefetched:
            self._set_batch(self._prefetched.pop())
        else:
            self._set_batch(to_device(self._fetch(), self._device))
        _wait_for(self._awaited)
        self.compute_gradients()
        self._update()
