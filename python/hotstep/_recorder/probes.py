"""Attaches the engine's probes (binding/recorder/autograd_probe.h) to the graphs of a model's outputs."""

from __future__ import annotations

from typing import Any

import torch

from .. import _engine
from .._torch import compat
from .._torch.nested_values import tensors_in
from .by_identity import ByIdentity

_MAX_OUTPUT_TENSORS = 32


def own_attribute(tensor: torch.Tensor, name: str) -> Any:
    """torch's attribute, which a subclass may have replaced with a property."""
    return getattr(torch.Tensor, name).__get__(tensor)


class Probes:
    def __init__(self) -> None:
        self._handles: ByIdentity[list[Any]] = ByIdentity()  # Those of each probe's hooks.
        self.are_allowed = True
        self._has_base = compat.TENSOR_BASE.get() is not None

    def attach(self, output: object, probe: object) -> int:
        """Have autograd call `probe` if a backward pass reaches any part of `output`.

        Returns the span's flags. SPAN_NO_PROBE means that `output` has no tensors, or too many.
        """
        flags = _engine.SPAN_NO_PROBE
        handles: list[Any] = []
        self._handles[probe] = handles
        for count, tensor in enumerate(tensors_in(output)):
            if count == _MAX_OUTPUT_TENSORS:
                return flags | _engine.SPAN_NO_PROBE
            node = self._node_of(tensor)
            if node is not None:
                flags |= _engine.SPAN_GRAPH
            if self.are_allowed:
                flags &= ~_engine.SPAN_NO_PROBE
                if node is not None:
                    handles.append(node.register_prehook(probe))
        return flags

    def _node_of(self, tensor: torch.Tensor) -> Any:
        node = own_attribute(tensor, "grad_fn")
        if node is None or not self._has_base:
            return node
        # Changing a view in place replaces the view's node, but the graph still leads to its base's node.
        base = own_attribute(tensor, compat.TENSOR_BASE.attribute)
        return (None if base is None else own_attribute(base, "grad_fn")) or node

    def forbid(self) -> None:
        """Take every probe off, and attach no more. Compiled autograd would compile them into its graph.

        A forward pass whose graph is alive is about to be trained on, so its probe is fired first.
        """
        self.are_allowed = False
        for probe, handles in self._handles.items():
            probe()
            for handle in handles:
                handle.remove()
