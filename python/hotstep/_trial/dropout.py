"""Turns dropout off, and counts the values that it would have dropped.

A fused kernel or the compiler draws other masks, which would hide any real difference between two sides.
Without dropout they must agree to rounding, and the count shows that they would drop as much.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from .._torch import compat

_FUNCTIONS = ("dropout", "dropout1d", "dropout2d", "dropout3d")

rates: set[float] = set()  # Those that the job has asked for. Unlike the count, compiled code gives them too.


def _see_rate(rate: float) -> None:
    rates.add(rate)


compat.call_while_tracing(_see_rate)


class DropoutOff:
    def __init__(self) -> None:
        self.dropped = 0.0  # NaN if some dropout could not be counted.
        for name in _FUNCTIONS:
            setattr(functional, name, self._without_masks)
        attention = functional.scaled_dot_product_attention
        functional.scaled_dot_product_attention = functools.partial(self._attend, attention)
        recurrent_init = torch.nn.RNNBase.__init__

        @functools.wraps(recurrent_init)
        def init(layer: Any, *args: Any, **kwargs: Any) -> None:
            recurrent_init(layer, *args, **kwargs)
            if layer.dropout and layer.num_layers > 1:
                _see_rate(layer.dropout)
                layer.dropout, self.dropped = 0.0, math.nan

        torch.nn.RNNBase.__init__ = init

    def _count(self, values: float) -> None:
        """Activation checkpointing repeats a forward pass during backward, with the same masks."""
        if compat.CURRENT_GRAPH_TASK.peek(lambda: -1)() == -1:
            self.dropped += values

    def _without_masks(self, input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
        if training:
            _see_rate(p)
        if training and not torch.compiler.is_compiling():
            self._count(p * input.numel())
        return input if inplace or not training else input.clone()

    def _attend(
        self,
        attention: Callable[..., Any],
        query: Any,
        key: Any,
        value: Any,
        attn_mask: Any = None,
        dropout_p: float = 0,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        _see_rate(dropout_p)
        if dropout_p and not torch.compiler.is_compiling():
            self._count(dropout_p * query.shape[:-1].numel() * key.shape[-2])
        return attention(query, key, value, attn_mask, 0.0, *args, **kwargs)
