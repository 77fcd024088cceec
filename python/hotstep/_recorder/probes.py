"""Attaches the engine's probes (binding/recorder/autograd_probe.h) to the graphs of a model's outputs."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils.hooks import RemovableHandle

from .. import _engine
from .._torch import compat
from .._torch.model_info import node_of
from .._torch.nested_values import tensors_in
from .by_identity import ByIdentity

_MAX_OUTPUT_TENSORS = 32


class Probes:
    def __init__(self) -> None:
        self._handles: ByIdentity[list[Any]] = ByIdentity()  # Those of each probe's hooks.
        self.are_allowed = True
        self._base = compat.TENSOR_BASE.get()  # torch's own descriptor, whatever a subclass does.
        self._next_id = -(1 << 62)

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
                    handles.append(self.add_hook(node, probe))
        return flags

    def _node_of(self, tensor: torch.Tensor) -> Any:
        node = node_of(tensor)
        if node is None or self._base is None:
            return node
        # Changing a view in place replaces the view's node, but the graph still leads to its base's node.
        return node_of(self._base.__get__(tensor)) or node

    def add_hook(self, node: Any, hook: object) -> Any:
        """Uses up none of the numbers for the script's hooks, which a saved model holds."""
        scripts_next_id, RemovableHandle.next_id = RemovableHandle.next_id, self._next_id
        try:
            return node.register_prehook(hook)
        finally:
            self._next_id, RemovableHandle.next_id = RemovableHandle.next_id, scripts_next_id

    def forbid(self) -> None:
        """Take every probe off, and attach no more. Compiled autograd would compile them into its graph.

        A forward pass whose graph is alive is about to be trained on, so its probe is fired first.
        """
        self.are_allowed = False
        for probe, handles in self._handles.items():
            probe()
            for handle in handles:
                handle.remove()
