"""How the job is set up, as far as the rules need to know: its threads, GPUs, models, debugging aids and
compiler."""

from __future__ import annotations

import os
import re
import sys
import time
import traceback
from collections import Counter
from typing import Any

import torch

from ... import _engine
from ..._torch.model_info import class_name
from ..user_code import Place
from .creation_sites import Origins
from .observations import Clues, optional

_MOST_KINDS_OF_MODULE = 64
_NO_MEMORY = re.compile(r"out of memory|can't allocate memory|not enough memory|bad_alloc", re.IGNORECASE)
_GUARDED_LINE = re.compile(r'File "([^"]+)", line (\d+)')
_STUDY = optional("the job's set-up could not be studied")


def _time_to_take_stack() -> tuple[int, int]:
    """What anomaly detection does for each node of a graph. Gives the frames, and the nanoseconds."""
    times = []
    for _ in range(3):
        start_ns = time.monotonic_ns()
        frames = traceback.format_stack(sys._getframe(1))
        times.append(time.monotonic_ns() - start_ns)
    return len(frames), sorted(times)[1]


class Configuration:
    def __init__(self, clues: Clues, origins: Origins) -> None:
        self._clues = clues
        self._origins = origins
        self._is_described = self._saw_anomaly_mode = False

    @_STUDY
    def describe(self) -> None:
        """Cheap after the first time."""
        if not self._is_described:
            self._is_described = True
            self._clues.note_mentions()
            self._note_gpus()
        ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
        setter = self._origins.settings.get("threads")
        threads = torch.get_num_threads()
        self._clues.note(
            _engine.CLUE_THREADS, setter, number=threads, value=int(ranks) if ranks.isdecimal() else 0
        )
        self._clues.note_constants(setter)
        if torch.is_anomaly_enabled() and not self._saw_anomaly_mode:
            self._saw_anomaly_mode = True
            setter = self._origins.settings.get("anomaly")
            self._clues.note(_engine.CLUE_ANOMALY, setter, "", "", *_time_to_take_stack())
            self._clues.note_constants(setter)

    def _note_gpus(self) -> None:
        """Counting GPUs goes through NVML, and so gives the job no context on one."""
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES", "0") in ("", "-1")
        cpu_build = not (torch.version.cuda or torch.version.hip)
        flags = (
            _engine.CLUE_HIDDEN * hidden
            | _engine.CLUE_CPU_BUILD * cpu_build
            | _engine.CLUE_BLOCKING * (os.environ.get("CUDA_LAUNCH_BLOCKING") == "1")
            | _engine.CLUE_UNTUNED * (not torch.backends.cudnn.benchmark)
        )
        count = 0 if hidden or cpu_build else max(0, torch.cuda._device_count_nvml())
        self._clues.note(_engine.CLUE_GPUS, None, number=count, flags=flags)

    @_STUDY
    def describe_model(self, model: torch.nn.Module, name: str, prefix: str) -> None:
        devices = {each.device.type for each in model.parameters()}
        inner = next((each for each in model.modules() if self._origins.of_module(each).place), model)
        place = self._origins.of_module(getattr(model, "_orig_mod", inner)).place
        self._clues.note(_engine.CLUE_MODEL, place, name, min(devices - {"cpu"} or devices, default=""))
        counts: Counter[tuple[Place, str]] = Counter()
        paths: dict[tuple[Place, str], str] = {}
        for path, module in model.named_modules(prefix=prefix):
            if place := self._origins.of_module(module).place:
                counts[place, class_name(module)] += 1
                paths.setdefault((place, class_name(module)), path.replace("_orig_mod.", ""))
        for (place, kind), path in list(paths.items())[:_MOST_KINDS_OF_MODULE]:
            self._clues.note(_engine.CLUE_MODULE, place, kind, path, counts[place, kind])

    @_STUDY
    def note_guards(self) -> None:
        """The compiler keeps its reasons for compiling again."""
        failures = getattr(sys.modules.get("torch._dynamo.utils"), "guard_failures", None)
        if failures or "compiler" in self._origins.settings:
            static = "static" if self._origins.compiles_statically else ""
            self._clues.note(_engine.CLUE_COMPILER, self._origins.settings.get("compiler"), text=static)
        if not failures:
            return
        code, reasons = max(failures.items(), key=lambda item: len(item[1]))
        reason = str(getattr(reasons[-1], "reason", reasons[-1]))
        lines = [(file, int(line)) for file, line in _GUARDED_LINE.findall(reason)]
        place = next((each for each in reversed(lines) if self._clues.source.is_users(each[0])), None)
        guard = re.sub(r"^\d+/\d+: |\s+#.*|\. Guard failed.*", "", reason.splitlines()[0])
        self._clues.note(
            _engine.CLUE_GUARD, place, code.co_name * self._clues.source.is_users(code.co_filename), guard
        )

    @_STUDY
    def conclude(self, ends_process: bool) -> None:
        if self._is_described:
            self.describe()
            self.note_guards()
        error: Any = getattr(sys, "last_value", None) if ends_process else None
        if isinstance(error, MemoryError) or (
            isinstance(error, RuntimeError) and _NO_MEMORY.search(str(error))
        ):
            places = [
                (frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)
            ]
            place = next((each for each in reversed(places) if self._clues.source.is_users(each[0])), None)
            asked = re.search(r"allocate (\d[\d.]* \w+)", str(error))
            self._clues.note(
                _engine.CLUE_REFUSED,
                place,
                text=asked[1] if asked else "",
                flags=_engine.CLUE_ON_DEVICE * ("GPU" in str(error) or "CUDA" in str(error)),
            )
