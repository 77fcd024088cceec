"""Installs and removes the hooks that stay in torch for a whole recording.

Each hook installs or fails alone (see HookSet). Private targets come from _torch/compat.py; public targets
are described here in the same form, with what is lost without them.

The callbacks reach the session's parts through `session` at each call, because a fork replaces those parts.
"""

from __future__ import annotations

import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

import torch

from .. import _engine
from .._patching import AfterImport
from .._torch import compat
from .._torch.compat import Name
from . import record_functions
from .collectors.creation_sites import CreationSites
from .dynamo import CompiledCalls, is_compiling, traced
from .hook_set import HookSet, report_import_error
from .stall_hooks import StallHooks, backward_function

if TYPE_CHECKING:
    from .session import Session

_OPTIMIZERS = "torch.optim.optimizer"


def optimizer_number(optimizer: object) -> int:
    """The 31-bit id of an optimizer in the log, taken from its address."""
    return id(optimizer) >> 4 & 0x7FFFFFFF


# torch.compile traces the next two functions into a compiled step. While traced they may only store a value:
# a store breaks no graph, adds no guard, and is replayed each time that the compiled code runs.
def _before_update(optimizer: object, args: object, kwargs: object) -> None:
    if not is_compiling():
        _engine.begin_update(sys._getframe(1), optimizer_number(optimizer))


def _after_update(optimizer: object, args: object, kwargs: object) -> None:
    if is_compiling():
        traced.optimizer = optimizer
    else:
        _engine.end_update(sys._getframe(1), optimizer)


def _before_scaler_step(args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> tuple[int, int, int]:
    optimizer = args[1] if len(args) > 1 else (kwargs or {}).get("optimizer")
    return optimizer_number(optimizer), 0, 0


def _before_scaling_loss(args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> None:
    loss = args[1] if len(args) > 1 else (kwargs or {}).get("outputs")
    _engine.log_unscaled_loss(loss)


def _hook_forward(hooks: HookSet, session: Session) -> None:
    caller = compat.WRAPPED_CALL_IMPL.get()
    if caller is None:
        return
    if not hasattr(caller, "__code__"):
        compat.report_loss(f"{compat.WRAPPED_CALL_IMPL} is no Python function, so {compat.CALL_IMPL.loss}")
        return
    hooks.add(
        compat.CALL_IMPL,
        _engine.SPAN_FORWARD,
        before=lambda args, kwargs: session.modules.inspect_call(args, kwargs),
        after=lambda output, probe: session.modules.attach_probe(output, probe),
        caller=caller.__code__,
    )


def _hook_grad_scaler(hooks: HookSet) -> None:
    module = "torch.amp" if hasattr(torch.amp, "GradScaler") else "torch.cuda.amp"
    # The scaler's step() counts as the update, so a step still ends when the scaler skips the optimizer.
    step = Name(module, "GradScaler.step", "a step whose update is skipped merges with the next")
    hooks.add(step, _engine.SPAN_OPTIMIZER, before=_before_scaler_step)
    scale = Name(module, "GradScaler.scale", "losses are recorded with their scale")
    hooks.add(scale, before=_before_scaling_loss)


def _before_deepspeed_scales_loss(args: tuple[Any, ...], kwargs: object) -> None:
    if len(args) > 1 and getattr(args[0], "cur_scale", 1) != 1:
        _engine.log_unscaled_loss(args[1])


def _hook_other_scalers(hooks: HookSet) -> AfterImport:
    """Hooks each scaler that has a method of its own to scale the loss, once its module is imported."""
    loss = "losses are recorded with their scale"

    def hook_sharded(module: ModuleType) -> None:
        hooks.add(Name(module.__name__, "ShardedGradScaler.scale", loss), before=_before_scaling_loss)

    def hook_deepspeed(module: ModuleType) -> None:
        method = "scale_loss" if hasattr(module.LossScalerBase, "scale_loss") else "backward"
        hooks.add(
            Name(module.__name__, f"LossScalerBase.{method}", loss), before=_before_deepspeed_scales_loss
        )

    callbacks = {
        "torch.distributed.fsdp.sharded_grad_scaler": hook_sharded,
        "deepspeed.runtime.fp16.loss_scaler": hook_deepspeed,
    }
    return AfterImport(callbacks, report_import_error)


def _hook_cuda_graphs(hooks: HookSet, session: Session) -> None:
    def method(name: str) -> Name:
        return Name("torch.cuda", f"CUDAGraph.{name}", "replays of CUDA graphs may not count as steps")

    def before_capture(args: object, kwargs: object) -> None:
        session.start()
        _engine.before_capture()

    # The hook that ends a capture goes in first, so that none is ever begun without it.
    if hooks.add(method("capture_end"), before=lambda args, _: session.graphs.end_capture(args[0])):
        hooks.add(method("capture_begin"), before=before_capture, after=lambda *_: _engine.begin_capture())
    hooks.add(method("reset"), before=lambda args, _: session.graphs.forget(args[0]))
    hooks.add(method("replay"), _engine.SPAN_REPLAY)


def _hook_settings(hooks: HookSet, sites: CreationSites) -> None:
    def after_anomaly_switch(args: object, result: object) -> None:
        if torch.is_anomaly_enabled():
            sites.on_setting_changed("anomaly")

    module_init = Name("torch.nn", "Module.__init__", "the lines that create modules are unknown")
    hooks.add(module_init, after=sites.on_module_created, any_thread=False)
    set_threads = Name("torch", "set_num_threads", "the line that sets the thread count is unknown")
    hooks.add(set_threads, after=lambda *_: sites.on_setting_changed("threads"))
    for path in ("set_detect_anomaly.__init__", "detect_anomaly.__enter__"):
        switch = Name("torch.autograd", path, "the line that turns anomaly detection on is unknown")
        hooks.add(switch, after=after_anomaly_switch)


def _hook_loaders(hooks: HookSet, session: Session) -> None:
    def after_loader_init(args: tuple[Any, ...], result: object) -> None:
        session.start()
        session.loaders.on_created(args[0], session.creation_sites.is_created_by_library(args[0]))

    hooks.add(
        Name("torch.utils.data", "DataLoader.__init__", "the lines that create loaders are unknown"),
        after=after_loader_init,
    )
    hooks.add(
        Name("torch.utils.data", "DataLoader.__iter__", "the start of each epoch is not timed"),
        _engine.SPAN_FETCH,
        before=lambda args, _: session.loaders.before_iter(args[0]),
        after=lambda args, iterator: session.loaders.after_iter(args[0], iterator),
    )
    hooks.add(
        compat.ITERATOR_NEXT, _engine.SPAN_FETCH, before=lambda args, _: session.loaders.before_next(args[0])
    )
    # Worker tracing has two ends, the fetcher in the worker and the iterator in the rank, and needs both.
    if compat.FETCHER_FETCH.get() and hooks.add(
        compat.FETCHER_INIT, after=lambda args, _: session.on_fetcher_created(args[0])
    ):
        hooks.add(compat.ITERATOR_INIT, after=lambda args, _: session.on_iterator_created(args[0]))


def _hook_profilers(hooks: HookSet, session: Session) -> bool:
    """Returns whether hotstep will notice a profiler of the script's, in time to close its own window."""

    def yield_to_user(args: object, kwargs: object) -> None:
        session.user_profiler.yield_to_user()

    def after_start_trace(args: object, result: object) -> None:
        session.start()
        session.user_profiler.after_start()

    def before_exit(args: tuple[Any, ...], kwargs: object) -> None:
        if args[0].enabled:
            session.user_profiler.before_stop()

    def after_exit(args: tuple[Any, ...], result: object) -> None:
        if args[0].enabled:
            session.user_profiler.after_stop(args[0])

    loss = compat.START_TRACE.loss
    start = Name("torch.profiler", "profile.start", loss)
    stop = Name("torch.profiler", "profile.stop", loss)
    exit_ = Name("torch.autograd.profiler", "profile.__exit__", loss)
    hooks.add(compat.ENABLE_LEGACY_PROFILER, before=yield_to_user)
    # In each pair, the hook that ends a state goes in first, so that the state is never entered without it.
    installed = [
        hooks.add(stop, after=lambda *_: session.user_profiler.after_schedule_stop())
        and hooks.add(start, before=lambda *_: session.user_profiler.before_schedule_start()),
        hooks.add(exit_, before=before_exit, after=after_exit)
        and hooks.add(compat.START_TRACE, after=after_start_trace),
        hooks.add(compat.PREPARE_PROFILER, before=lambda *_: session.user_profiler.before_prepare()),
        hooks.add(compat.ENABLE_PROFILER, before=yield_to_user),
    ]
    return all(installed)


def _register_update_hooks() -> list[Any]:
    """Registers both of torch's global optimizer hooks or neither, and returns their handles."""
    loss = "optimizer updates are not recorded"
    register_before = Name(_OPTIMIZERS, "register_optimizer_step_pre_hook", loss).get()
    register_after = Name(_OPTIMIZERS, "register_optimizer_step_post_hook", loss).get()
    if register_before is None or register_after is None:
        return []
    return [register_before(_before_update), register_after(_after_update)]


class TorchHooks:
    """Installs all the hooks of `session`. `allows_windows` says whether torch's profiler is safe to run."""

    def __init__(self, session: Session) -> None:
        # The hooks that torch.compile could trace into. They are suspended during each compiled call.
        self._traceable = HookSet()
        _hook_forward(self._traceable, session)
        zero_grad = Name(_OPTIMIZERS, "Optimizer.zero_grad", "zero_grad() is not timed")
        self._traceable.add(zero_grad, _engine.SPAN_ZERO_GRAD)
        _hook_grad_scaler(self._traceable)
        self._scaler_imports = _hook_other_scalers(self._traceable)
        _hook_settings(self._traceable, session.creation_sites)

        self._others = HookSet()
        self._others.add(backward_function(), _engine.SPAN_BACKWARD)
        self._update_handles = _register_update_hooks()
        # Once the engine hears of an optimizer it waits for updates to end steps, so it must see those too.
        if self._update_handles:
            optimizer_init = Name(_OPTIMIZERS, "Optimizer.__init__", "the first steps may be miscounted")
            self._others.add(optimizer_init, after=session.on_optimizer_created)
        join = Name("torch.multiprocessing", "ProcessContext.join", "--steps may not end the ranks' parent")
        self._others.add(join, after=session.on_ranks_joined)
        _hook_loaders(self._others, session)
        _hook_cuda_graphs(self._others, session)
        self.allows_windows = (
            _hook_profilers(self._others, session)
            and record_functions.can_end_ranges()
            and compat.PROFILER_ENABLED.get() is not None
        )

        self._compiled_calls = CompiledCalls(
            self._traceable,
            lambda: session.loaders.latest_batch_size,
            optimizer_number,
            [_before_update, _after_update],
            session.creation_sites.on_compile_called,
        )
        self.stalls = StallHooks(self._traceable)

    def remove(self) -> None:
        """Leave torch as it was. A second call does nothing."""
        self.stalls.remove()
        self._scaler_imports.remove()
        self._compiled_calls.remove()
        while self._update_handles:
            self._update_handles.pop().remove()
        self._traceable.remove()
        self._others.remove()
