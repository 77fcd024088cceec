"""Checks how gradients are used: whether they are cleared, whether every weight gets one, and whether an
optimizer applies them.

The engine runs these checks on a few consecutive steps at a time, ever more rarely.

Tensors are remembered by id and by position in their optimizer. A strong reference would keep them alive, and
a weak one makes torch.utils.swap_tensors() fail.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from ... import _engine
from ..._torch import compat, model_info, tensor_stats
from ..by_identity import ByIdentity
from ..gpu_reads import GpuReads, can_read
from .creation_sites import CreationSites, LayerCounts
from .gradient_samples import ParameterInfo
from .observations import Observations, disable_on_error

_SAMPLES_PER_OPTIMIZER = 4
_MAX_PENDING_UPDATES = 4
_MAX_GRAPH_NODES = 20000
_MAX_OPTIMIZERS = 16
_MAX_GRAPHS_PER_SEARCH = 3
_MIN_UPDATES_FOR_UNUSED = 3
_MIN_IDLE_STEPS = 4
_MAX_CHECKSUMS = 16
_CHECKSUM_BYTES = 1 << 16
_disable_on_error = disable_on_error("the use of gradients could not be audited")

_version_of = compat.TENSOR_VERSION.require_from  # A counter that each change in place raises.


def _parameters(optimizer: Any) -> list[torch.Tensor]:
    groups = model_info.parameter_groups(optimizer)
    return [each for group in groups for each in model_info.plain(group["params"]) if each.is_leaf]


def _parameters_in_graph(root: Any) -> Iterator[torch.Tensor]:
    """The parameters that a backward pass from `root` reaches."""
    pending: list[Any] = [model_info.node_of(root)]
    seen = {None}
    while pending and len(seen) < _MAX_GRAPH_NODES:
        node = pending.pop()
        if node in seen:
            continue
        seen.add(node)
        pending += [parent for parent, _ in node.next_functions]
        if type(node).__name__ == "AccumulateGrad" and type(node.variable) is nn.Parameter:
            yield node.variable


def _is_dense(gradient: torch.Tensor) -> bool:
    return gradient.layout is torch.strided and tensor_stats.is_readable(gradient)


def _fingerprint(parameter: torch.Tensor) -> object:
    """A value that changes when a CPU parameter does. The version alone misses an update through `.data`."""
    stats = tensor_stats.measure([parameter])[0] if tensor_stats.is_readable(parameter) else None
    return id(parameter), _version_of(parameter), stats


def _checksums(parameters: list[torch.Tensor]) -> torch.Tensor:
    """Exact sums of the first bytes of several GPU parameters, since one alone may round its updates away."""
    sums = []
    for parameter in parameters[:: math.ceil(len(parameters) / _MAX_CHECKSUMS)]:
        data = parameter.new_empty(0, dtype=torch.uint8).set_(parameter.untyped_storage())
        first = parameter.storage_offset() * parameter.element_size()
        sums.append(
            data[first : first + min(_CHECKSUM_BYTES, parameter.nbytes)].sum().to(parameters[0].device)
        )
    return torch.stack(sums)


class _GradSample:
    """Follows one parameter's gradient from one update to the next."""

    def __init__(self, group: int, index: int, gradient: torch.Tensor) -> None:
        self._group = group
        self._index = index
        self._gradient_id = id(gradient)
        self.version = _version_of(gradient)
        self.was_cleared = False
        self.was_added_to = False
        self.pending_reads = 0

    def parameter(self, optimizer: Any) -> Any:
        """The parameter that is now at the sample's position, or None."""
        groups = model_info.parameter_groups(optimizer)
        parameters = groups[self._group]["params"] if self._group < len(groups) else []
        return next(iter(model_info.plain(parameters[self._index : self._index + 1])), None)

    def uncleared_gradient(self, optimizer: Any) -> torch.Tensor | None:
        """The gradient, or None once it was dropped, replaced or found to be zero."""
        gradient: Any = getattr(self.parameter(optimizer), "grad", None)
        # A lower version means a new tensor at the old one's address.
        self.was_cleared |= id(gradient) != self._gradient_id or _version_of(gradient) < self.version
        return None if self.was_cleared else gradient

    def on_read_arrived(self, any_nonzero: list[float]) -> None:
        self.pending_reads -= 1
        self.was_cleared |= not any_nonzero[0]


def _choose_samples(optimizer: Any) -> list[_GradSample]:
    """The smallest gradient of each quarter of the parameters, since a script may clear only some of them."""
    leaves = set(map(id, _parameters(optimizer)))
    candidates = [
        (group_index, index, parameter.grad)
        for group_index, group in enumerate(model_info.parameter_groups(optimizer))
        for index, parameter in enumerate(group["params"])
        if id(parameter) in leaves and type(parameter.grad) is torch.Tensor
    ]
    part_size = max(1, math.ceil(len(candidates) / _SAMPLES_PER_OPTIMIZER))
    parts = (candidates[first : first + part_size] for first in range(0, len(candidates), part_size))
    by_size = (sorted(part, key=lambda each: each[2].numel()) for part in parts)
    smallest = (next((each for each in part if _is_dense(each[2])), None) for part in by_size)
    return [_GradSample(*each) for each in smallest if each]


class _OptimizerState:
    def __init__(self, optimizer: Any) -> None:
        self.samples: list[_GradSample] = []  # Chosen at the latest update.
        self.pending: list[tuple[int, list[_GradSample]]] = []  # Steps whose samples may await a GPU.
        self.updates = 0  # Checked updates that had any gradient.
        self.stale_updates = 0  # Those that used a gradient that an earlier update had used.
        self.updates_since_stale = 0  # Checked updates from the first stale one on.
        self.first_stale_step = 0
        # The ids of the trainable parameters that have had no gradient yet.
        self.unused = {id(each) for each in _parameters(optimizer) if each.requires_grad}


class GradientUsage:
    def __init__(
        self,
        observations: Observations,
        sites: CreationSites,
        locate: Callable[[torch.Tensor], ParameterInfo],
        gpu_reads: GpuReads,
    ) -> None:
        self._observations = observations
        self._user_code = observations.user_code
        self._sites = sites
        self._locate = locate
        self._states: ByIdentity[_OptimizerState] = ByIdentity()  # For each optimizer.
        self._reads = gpu_reads
        self._step = 0
        self._backward_count = 0
        self._unused_count = 0  # As last logged.

        # The search for parameters that have gradients but are in no optimizer.
        self._next_search_step = 2
        self._graphs_searched = 0  # In this step.
        # By the number of a backward pass within its step, a fingerprint of such parameters.
        self._unoptimized: dict[int, object] = {}
        # The first step that had such parameters, and the layers that forward() had built by then.
        self._built_at_first: tuple[int, LayerCounts] | None = None

        # The check for an optimizer that never changes its weights.
        self._idle_since: tuple[int, object] | None = None  # A step, and the weights' fingerprints then.
        self._weights_have_changed = False
        self._gradients_reach_weights = False

    @_disable_on_error
    def before_backward(self, root: object, step: int) -> None:
        """Find out which sampled gradients were zeroed in place."""
        self._enter_step(step)
        for sample, gradient in self._uncleared_gradients():
            sample.version = _version_of(gradient)
            if not tensor_stats.is_readable(gradient):  # Its storage has been shrunk.
                sample.was_cleared = True
            elif gradient.is_cpu:
                (stats,) = tensor_stats.measure([gradient])
                sample.was_cleared = stats.zeros == stats.values
            elif gradient.is_cuda and self._reads.compute(gradient.any, sample.on_read_arrived):
                sample.pending_reads += 1
            else:  # It cannot be read now, so raise no alarm.
                sample.was_cleared = True

    @_disable_on_error
    def after_backward(self, root: object, step: int) -> None:
        self._enter_step(step)
        for sample, gradient in self._uncleared_gradients():
            sample.was_added_to |= _version_of(gradient) != sample.version
        if self._idle_since and not self._weights_have_changed and not self._gradients_reach_weights:
            self._gradients_reach_weights = any(
                each.grad is not None for optimizer in self._states for each in _parameters(optimizer)
            )
        self._backward_count += 1
        if self._backward_count <= 2:
            self._observations.log(_engine.OBS_BACKWARD, self._user_code.current_location())
        if step < self._next_search_step or self._graphs_searched == _MAX_GRAPHS_PER_SEARCH:
            return
        if self._states:
            if any(each.is_cuda for each in model_info.plain([root])) and not can_read():
                return
            self._graphs_searched += 1
            self._check_unoptimized(root, self._graphs_searched)
        elif never_stepped := self._sites.live_optimizers():
            optimizer = never_stepped[-1]
            self._check_idle(optimizer, [each for each in _parameters(optimizer) if each.grad is not None])

    @_disable_on_error
    def after_update(self, optimizer: Any, step: int) -> None:
        if optimizer is None or (not self._states.get(optimizer) and len(self._states) == _MAX_OPTIMIZERS):
            return
        self._enter_step(step)
        state = self._states.get(optimizer) or self._add_optimizer(optimizer)
        self._check_stale(optimizer, state, step)
        state.samples = _choose_samples(optimizer)
        if state.samples:
            state.updates += 1
            self._check_unused(optimizer, state)
        elif len(self._states) == 1 and not state.updates:
            self._check_idle(optimizer, _parameters(optimizer))

    def _enter_step(self, step: int) -> None:
        if step > self._step + 1:  # Steps went unchecked, so the samples no longer say anything.
            for state in self._states.values():
                state.samples = []
        if step != self._step and self._graphs_searched:
            self._graphs_searched = 0
            needs_confirming = any(self._unoptimized.values())
            self._next_search_step = self._step * 2 + 2 if needs_confirming else self._step * 16
        self._step = step

    def _uncleared_gradients(self) -> Iterator[tuple[_GradSample, torch.Tensor]]:
        for optimizer, state in self._states.items():
            for sample in state.samples:
                if (gradient := sample.uncleared_gradient(optimizer)) is not None:
                    yield sample, gradient

    def _add_optimizer(self, optimizer: Any) -> _OptimizerState:
        state = _OptimizerState(optimizer)
        self._states[optimizer] = state
        name, site = type(optimizer).__name__, self._sites.of_optimizer(optimizer)
        flags = _engine.OBS_BY_LIBRARY if site.by_library else 0
        if "fused" not in model_info.attributes(optimizer).get("defaults", ()):
            flags |= _engine.OBS_CANNOT_FUSE
        log = self._observations.log
        log(_engine.OBS_OPTIMIZER, site.location, name, number=len(state.unused), flags=flags)
        self._observations.log_constants(site.location)
        log(_engine.OBS_UPDATE, self._user_code.current_location(), name)
        return state

    def _check_stale(self, optimizer: Any, state: _OptimizerState, step: int) -> None:
        """Count the updates that used a gradient left over from the update before.

        Reads from a GPU arrive late, so an update may be counted during a later one.
        """
        self._reads.poll()
        state.pending = [*state.pending[-_MAX_PENDING_UPDATES:], (step, state.samples)]
        while state.pending:
            sampled_step, samples = state.pending[0]
            if any(sample.pending_reads for sample in samples):
                return
            del state.pending[0]
            self._count_update(optimizer, state, sampled_step, samples)

    def _count_update(
        self, optimizer: Any, state: _OptimizerState, step: int, samples: list[_GradSample]
    ) -> None:
        if not state.stale_updates:
            state.updates_since_stale = 1
        elif samples:
            state.updates_since_stale += 1
        stale = next((sample for sample in samples if sample.was_added_to and not sample.was_cleared), None)
        parameter = stale.parameter(optimizer) if stale else None
        if parameter is None:
            return
        state.stale_updates += 1
        state.first_stale_step = state.first_stale_step or step
        if state.stale_updates > 1 and state.stale_updates.bit_count() == 1:  # At 2, 4, 8 and so on.
            self._observations.log(
                _engine.OBS_STALE_GRADIENT,
                self._user_code.current_location(),
                type(optimizer).__name__,
                self._locate(parameter).name,
                state.first_stale_step,
                state.stale_updates / state.updates_since_stale,
            )

    def _check_unused(self, optimizer: Any, state: _OptimizerState) -> None:
        """Log the optimizers' parameters that have never had a gradient, whenever their count changes."""
        if state.unused:
            with_state = {id(each) for each, kept in model_info.optimizer_state(optimizer).items() if kept}
            state.unused &= {
                id(each)
                for each in _parameters(optimizer)
                if each.requires_grad and each.grad is None and id(each) not in with_state
            }
        unused_ids = [
            (owner, each.unused)
            for owner, each in self._states.items()
            if each.updates >= _MIN_UPDATES_FOR_UNUSED and each.unused
        ]
        count = sum(len(ids) for _, ids in unused_ids)
        if count != self._unused_count:
            self._unused_count = count
            unused = [each for owner, ids in unused_ids for each in _parameters(owner) if id(each) in ids]
            self._prepare_to_log(_engine.OBS_UNUSED_PARAMETERS, unused)()

    def _check_unoptimized(self, root: object, pass_number: int) -> None:
        """Log the parameters in the graph of `root` that no optimizer holds.

        The script may update them by hand, so they count only if a second search finds them unchanged. A
        later search logs an empty list if they have changed or an optimizer has taken them on.
        """
        optimizers = (*self._states, *self._sites.live_optimizers())
        optimized_ids = {id(each) for optimizer in optimizers for each in _parameters(optimizer)}
        # A sharding wrapper frees its gathered copies of the weights after the pass.
        in_graph = filter(tensor_stats.is_readable, _parameters_in_graph(root))
        unoptimized = [each for each in in_graph if id(each) not in optimized_ids]
        unoptimized.sort(key=torch.Tensor.numel, reverse=True)
        previous = self._unoptimized.get(pass_number)
        log_them = self._prepare_to_log(_engine.OBS_UNOPTIMIZED, unoptimized) if previous else None

        def compare(fingerprint: object) -> None:
            self._unoptimized[pass_number] = fingerprint
            if log_them and fingerprint == previous:
                log_them()
            elif log_them:
                self._prepare_to_log(_engine.OBS_UNOPTIMIZED, [])()

        if unoptimized and unoptimized[-1].is_cpu:
            compare(_fingerprint(unoptimized[-1]))
        elif on_gpu := [each for each in unoptimized if each.is_cuda and each.layout is torch.strided]:
            # Until the read arrives, this asks for a second search, and equals no fingerprint.
            self._unoptimized[pass_number] = object()
            identities = [(id(each), _version_of(each)) for each in on_gpu]
            self._reads.compute(lambda: _checksums(on_gpu), lambda sums: compare((identities, sums)))
        else:
            compare(None)
        if unoptimized:
            self._check_built_in_forward()

    def _check_built_in_forward(self) -> None:
        """Log a line that builds a layer in every step. A layer that is built once, on first use, is fine."""
        if self._built_at_first is None:
            self._built_at_first = self._step, self._sites.built_in_forward.copy()
        first_step, built_before = self._built_at_first
        steps = self._step - first_step
        for (location, kind), count in (self._sites.built_in_forward - built_before).most_common(1):
            if steps > 1 and count >= steps:
                self._observations.log(_engine.OBS_BUILT_IN_FORWARD, location, kind)

    def _check_idle(self, optimizer: Any, weights: list[torch.Tensor]) -> None:
        """Log whether the weights of an optimizer that has applied no gradient have changed all the same.

        Only weights on the CPU count, since elsewhere an update by hand could go unseen.
        """
        weights = [each for each in weights if each.is_cpu and each.requires_grad]
        previous = self._idle_since
        is_too_soon = previous and self._step < previous[0] + _MIN_IDLE_STEPS
        if not weights or self._weights_have_changed or is_too_soon:
            return
        fingerprints = [_fingerprint(each) for each in weights]
        self._idle_since = self._step, fingerprints
        if not previous:
            return
        self._weights_have_changed = previous[1] != fingerprints
        self._observations.log(
            _engine.OBS_IDLE_OPTIMIZER,
            self._sites.of_optimizer(optimizer).location,
            type(optimizer).__name__,
            value=0 if self._weights_have_changed else sum(each.numel() for each in weights),
            flags=_engine.OBS_REACHED if self._gradients_reach_weights else 0,
        )

    def _prepare_to_log(self, kind: int, parameters: list[torch.Tensor]) -> Callable[[], None]:
        """Returns a call that logs the counts of parameters and elements, and the first one's name and line.

        The call holds none of the parameters.
        """
        name, module, model = self._locate(parameters[0]) if parameters else ParameterInfo("")
        site = self._sites.of_module(module)
        flags = _engine.OBS_BY_LIBRARY if site.by_library else 0
        # An outermost module that an __init__ created is a submodule that its parent never registered.
        if self._sites.of_module(model).function == "__init__":
            flags |= _engine.OBS_UNREGISTERED
        module_path = name.rpartition(".")[0]
        elements = sum(each.numel() for each in parameters)
        log = self._observations.log
        return functools.partial(
            log, kind, site.location, name, module_path, len(parameters), elements, flags
        )
