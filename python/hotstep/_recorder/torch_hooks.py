"""The hooks that stay in torch for the whole of a recording, and how each is undone."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch.autograd import profiler_legacy
from torch.optim import optimizer as optimizers
from torch.utils.data import dataloader
from torch.utils.data._utils import fetch

from .. import _engine
from .._patching import Patch
from .collectors.creation_sites import Origins
from .dynamo import Compiled, is_compiling, traced
from .stall_hooks import BACKWARD, Episodes

if TYPE_CHECKING:
    from .session import Host


def optimizer_number(optimizer: object) -> int:
    return id(optimizer) >> 4 & 0x7FFFFFFF


# torch.compile traces these two into a compiled step. There, storing a value is all that they may do: it
# breaks no graph and adds no guard, and it is replayed each time that the compiled code runs.
def _before_update(optimizer: object, args: object, kwargs: object) -> None:
    if not is_compiling():
        _engine.begin_update(sys._getframe(1), optimizer_number(optimizer))


def _after_update(optimizer: object, args: object, kwargs: object) -> None:
    if is_compiling():
        traced.optimizer = optimizer
    else:
        _engine.end_update(sys._getframe(1), optimizer)


def _scaled_update(args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> tuple[int, int, int]:
    return optimizer_number(args[1] if len(args) > 1 else (kwargs or {}).get("optimizer")), 0, 0


def _patch_loaders(host: Host) -> list[Patch]:
    def made_loader(args: tuple[Any, ...], result: object) -> None:
        host.start()
        host.loaders.made(args[0], host.origins.is_called_by_library(args[0]))

    iterator = dataloader._BaseDataLoaderIter
    return [
        Patch(dataloader.DataLoader, "__init__", after=made_loader),
        Patch(
            dataloader.DataLoader,
            "__iter__",
            _engine.SPAN_FETCH,
            before=lambda args, _: host.loaders.opening(args[0]),
            after=lambda args, iterator: host.loaders.opened(args[0], iterator),
        ),
        Patch(
            iterator, "__next__", _engine.SPAN_FETCH, before=lambda args, _: host.loaders.fetching(args[0])
        ),
        Patch(iterator, "__init__", after=lambda args, _: host.made_iterator(args[0])),
        Patch(fetch._BaseDatasetFetcher, "__init__", after=lambda args, _: host.made_fetcher(args[0])),
    ]


def _patch_profilers(host: Host) -> list[Patch]:
    def started(args: object, result: object) -> None:
        host.start()
        host.adoption.started()

    profiler = torch.autograd.profiler
    return [
        Patch(torch.profiler.profile, "start", before=lambda *_: host.adoption.scheduled(True)),
        Patch(torch.profiler.profile, "stop", after=lambda *_: host.adoption.scheduled(False)),
        Patch(profiler, "_prepare_profiler", before=lambda *_: host.adoption.preparing()),
        Patch(profiler, "_enable_profiler", before=lambda *_: host.adoption.step_aside()),
        Patch(profiler_legacy, "_enable_profiler_legacy", before=lambda *_: host.adoption.step_aside()),
        Patch(profiler.profile, "_start_trace", after=started),
        Patch(
            profiler.profile,
            "__exit__",
            before=lambda args, _: host.adoption.stopping() if args[0].enabled else None,
            after=lambda args, _: host.adoption.stopped(args[0]) if args[0].enabled else None,
        ),
    ]


def _patch_settings(origins: Origins) -> list[Patch]:
    def set_anomaly_mode(args: object, result: object) -> None:
        if torch.is_anomaly_enabled():
            origins.changed("anomaly")

    return [
        Patch(torch.nn.Module, "__init__", after=origins.made_module, any_thread=False),
        Patch(torch, "set_num_threads", after=lambda *_: origins.changed("threads")),
        Patch(torch.autograd.set_detect_anomaly, "__init__", after=set_anomaly_mode),
        Patch(torch.autograd.detect_anomaly, "__enter__", after=set_anomaly_mode),
    ]


def _scaled_loss(args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> None:
    _engine.note_unscaled_loss(args[1] if len(args) > 1 else (kwargs or {}).get("outputs"))


class Patches:
    def __init__(self, host: Host) -> None:
        module = torch.nn.Module
        scaler = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler
        # The lambdas look their targets up late, since a forked child gets new ones.
        traceable = [
            Patch(
                module,
                "_call_impl",
                _engine.SPAN_FORWARD,
                before=lambda args, kwargs: host.modules.inspect_call(args, kwargs),
                after=lambda output, probe: host.modules.watch(output, probe),
                caller=module._wrapped_call_impl.__code__,
            ),
            Patch(optimizers.Optimizer, "zero_grad", _engine.SPAN_ZERO_GRAD),
            # The scaler's step is the update, so that one which it skips still counts.
            Patch(scaler, "step", _engine.SPAN_OPTIMIZER, before=_scaled_update),
            Patch(scaler, "scale", before=_scaled_loss),
            *_patch_settings(host.origins),
        ]
        patches = [
            *traceable,
            Patch(torch.autograd, BACKWARD, _engine.SPAN_BACKWARD),
            Patch(optimizers.Optimizer, "__init__", after=host.made_optimizer),
            Patch(torch.multiprocessing.ProcessContext, "join", after=host.joined_ranks),
            *_patch_loaders(host),
            *_patch_profilers(host),
        ]
        handles = [
            optimizers.register_optimizer_step_pre_hook(_before_update),
            optimizers.register_optimizer_step_post_hook(_after_update),
        ]
        compiled = Compiled(
            traceable,
            lambda: host.loaders.latest_batch,
            optimizer_number,
            [_before_update, _after_update],
            host.origins.made_compiler,
        )
        self.episodes = Episodes()
        self._undo: list[Callable[[], None]] = [
            self.episodes.remove,
            compiled.remove,
            *(each.remove for each in (*handles, *patches)),
        ]

    def remove(self) -> None:
        while self._undo:
            self._undo.pop(0)()
