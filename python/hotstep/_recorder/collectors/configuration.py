"""Logs how the job is set up: its threads, GPUs, models, anomaly detection and compiler.

It also logs the out-of-memory error that ends a process.
"""

from __future__ import annotations

import os
import re
import sys
import traceback
from collections import Counter
from time import monotonic_ns

import torch

from ... import _engine
from ..._torch import compat
from ..._torch.model_info import (
    class_name,
    modules,
    named_modules,
    parameters,
    submodules,
    without_compile_wrapper,
)
from ..user_code import Place
from .creation_sites import CreationSites
from .observations import Observations, disable_on_error

_MAX_MODULE_SITES = 64  # For one model.
_OOM_MESSAGE = re.compile(r"out of memory|can't allocate memory|not enough memory|bad_alloc", re.IGNORECASE)
_OOM_REQUEST = re.compile(r"allocate (\d[\d.]* \w+)")
_GUARD_LOCATION = re.compile(r'File "([^"]+)", line (\d+)')
_GUARD_DECORATION = re.compile(r"^\d+/\d+: |\s+#.*|\. Guard failed.*")
_disable_on_error = disable_on_error("the job's set-up could not be studied")


def _time_stack_capture() -> tuple[int, int]:
    """The stack's depth, and the median ns to format it, as anomaly detection does for each graph node."""
    times_ns = []
    for _ in range(3):
        start_ns = monotonic_ns()
        frames = traceback.format_stack(sys._getframe(1))
        times_ns.append(monotonic_ns() - start_ns)
    return len(frames), sorted(times_ns)[1]


def _is_oom(error: object) -> bool:
    if isinstance(error, RuntimeError) and _OOM_MESSAGE.search(str(error)):
        return True
    return isinstance(error, MemoryError)


class Configuration:
    def __init__(self, observations: Observations, sites: CreationSites) -> None:
        self._observations = observations
        self._user_code = observations.user_code
        self._sites = sites
        self._has_logged_settings = False
        self._has_logged_anomaly_mode = False

    @_disable_on_error
    def log_settings(self) -> None:
        """The first call searches the source and counts GPUs. Later calls are cheap, and log only changes."""
        if not self._has_logged_settings:
            self._has_logged_settings = True
            self._observations.log_config_sites()
            self._log_gpus()
        self._log_threads()
        if torch.is_anomaly_enabled() and not self._has_logged_anomaly_mode:
            self._has_logged_anomaly_mode = True
            set_at = self._sites.settings.get("anomaly")
            depth, cost_ns = _time_stack_capture()
            self._observations.log(_engine.OBS_ANOMALY, set_at, number=depth, value=cost_ns)
            self._observations.log_constants(set_at)

    def _log_threads(self) -> None:
        ranks_text = os.environ.get("LOCAL_WORLD_SIZE", "")
        local_ranks = int(ranks_text) if ranks_text.isdecimal() else 0
        set_at = self._sites.settings.get("threads")
        self._observations.log(_engine.OBS_THREADS, set_at, number=torch.get_num_threads(), value=local_ranks)
        self._observations.log_constants(set_at)

    def _log_gpus(self) -> None:
        are_hidden = os.environ.get("CUDA_VISIBLE_DEVICES", "0") in ("", "-1")
        is_cpu_build = not (torch.version.cuda or torch.version.hip)
        flags = 0
        if are_hidden:
            flags |= _engine.OBS_HIDDEN
        if is_cpu_build:
            flags |= _engine.OBS_CPU_BUILD
        if os.environ.get("CUDA_LAUNCH_BLOCKING") == "1":
            flags |= _engine.OBS_BLOCKING
        if not torch.backends.cudnn.benchmark:
            flags |= _engine.OBS_UNTUNED
        # torch's own count may start CUDA, or warn in the script's name that it cannot.
        count = 0 if are_hidden or is_cpu_build else _engine.count_gpus()
        self._observations.log(_engine.OBS_GPUS, None, number=count, flags=flags)

    @_disable_on_error
    def log_model(self, model: torch.nn.Module, name: str, prefix: str) -> None:
        """Log where the model and its modules were created, and the type of device that holds its weights."""
        devices = {parameter.device.type for parameter in parameters(model)}
        device = min(devices - {"cpu", "meta"} or devices, default="")  # Offloaded weights are on "meta".
        first_known = next((part for part in modules(model) if self._sites.of_module(part).location), model)
        compiled = dict(submodules(model).items()).get(compat.COMPILED_CHILD.attribute, first_known)
        created_at = self._sites.of_module(compiled).location
        self._observations.log(_engine.OBS_MODEL, created_at, name, device)

        counts: Counter[tuple[Place, str]] = Counter()  # By the line that created a module, and its class.
        first_paths: dict[tuple[Place, str], str] = {}
        for path, module in named_modules(model, prefix):
            if location := self._sites.of_module(module).location:
                key = location, class_name(module)
                counts[key] += 1
                first_paths.setdefault(key, without_compile_wrapper(path))
        for (location, kind), path in list(first_paths.items())[:_MAX_MODULE_SITES]:
            self._observations.log(_engine.OBS_MODULE, location, kind, path, counts[location, kind])

    @_disable_on_error
    def log_recompiles(self) -> None:
        """Log where torch.compile was called, and the latest failed guard of the most recompiled function."""
        failures = compat.GUARD_FAILURES.get() if compat.GUARD_FAILURES.module in sys.modules else None
        if failures or "compiler" in self._sites.settings:
            text = "static" if self._sites.compiles_statically else ""
            self._observations.log(_engine.OBS_COMPILER, self._sites.settings.get("compiler"), text=text)
        if not failures:
            return
        code, reasons = max(failures.items(), key=lambda item: len(item[1]))
        reason = str(getattr(reasons[-1], "reason", reasons[-1]))
        stack = [(file, int(line)) for file, line in _GUARD_LOCATION.findall(reason)]
        function = code.co_name if self._user_code.is_user_file(code.co_filename) else ""
        guard = _GUARD_DECORATION.sub("", reason.splitlines()[0])
        self._observations.log(_engine.OBS_GUARD, self._innermost_user_line(stack), function, guard)

    @_disable_on_error
    def finish(self, ends_process: bool) -> None:
        if self._has_logged_settings:
            self.log_settings()
            self.log_recompiles()
        error = getattr(sys, "last_value", None)  # The uncaught exception, if one is ending the process.
        if ends_process and error is not None and _is_oom(error):
            self._log_oom(error)

    def _log_oom(self, error: BaseException) -> None:
        message = str(error)
        stack = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        request = _OOM_REQUEST.search(message)
        self._observations.log(
            _engine.OBS_OOM,
            self._innermost_user_line(stack),
            text=request[1] if request else "",
            flags=_engine.OBS_ON_DEVICE if "GPU" in message or "CUDA" in message else 0,
        )

    def _innermost_user_line(self, stack: list[Place]) -> Place | None:
        """`stack` has the outermost call first."""
        return next((each for each in reversed(stack) if self._user_code.is_user_file(each[0])), None)
