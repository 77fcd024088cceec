"""One recording of this process. The engine calls the methods here when it needs live objects or source."""

from __future__ import annotations

import atexit
import os
import resource
import sys
import threading
from types import CodeType
from typing import NamedTuple

import torch

from .. import _engine
from .loaders import Loaders
from .modules import Modules
from .patches import Patches
from .source import Source, encode
from .window import Window


class Plan(NamedTuple):
    """See hs_plan."""

    chosen: bool = False
    window_start: int = 0
    window_count: int = 0
    stop_after: int = 0


_current: Host | None = None


def current() -> Host | None:
    return _current


class Host:
    def __init__(self, folder: str, plan: Plan, follows_forks: bool = False) -> None:
        global _current
        self._folder = folder
        self._plan = plan
        self._follows_forks = follows_forks
        self._root = os.getcwd()
        self._optimizers = 0
        self._reset()
        self._patches = Patches(self)
        _current = self
        _engine.arm(self)

    def _reset(self) -> None:
        self.log_path: str | None = None
        self.block_thread: threading.Thread | None = None
        self._started = False
        self._peak_before = self._peak_after = 0
        self.source = Source(self._root)
        self.loaders = Loaders(self.source)
        self.modules = Modules(self.loaders)
        self.window = Window(self.warn)

    def start(self) -> None:
        """Make the log. That waits for the first hook, so that helper processes leave none."""
        if self._started:
            return
        self._started = True
        if torch.utils.data.get_worker_info() is not None or _is_being_spawned():
            # A spawned process first runs the script's top level; only later is it known to be a worker.
            self._started = not _is_being_spawned()
            if not self._started:
                _engine.arm(self)
            return
        path = os.path.join(self._folder, f"{os.uname().nodename}-{os.getpid()}{_engine.LOG_SUFFIX}")
        _engine.start(os.fsencode(path), *self._plan, self._optimizers)
        self.log_path = path
        _engine.note_fact(_engine.FACT_TORCH_VERSION, 0, encode(torch.__version__))
        self.note_process()

    def begin_block(self) -> None:
        try:
            self.start()
        except OSError as error:
            self.fail(error)
        _engine.close_window()
        _engine.open_window()

    def note_process(self) -> None:
        distributed = torch.distributed
        if distributed.is_available() and distributed.is_initialized():
            _engine.note_fact(_engine.FACT_RANK, distributed.get_rank(), b"")
        elif os.environ.get("RANK", "").isdecimal():
            _engine.note_fact(_engine.FACT_RANK, int(os.environ["RANK"]), b"")
        _engine.note_fact(_engine.FACT_PEAK_RSS, self._own_peak(), b"")

    def _own_peak(self) -> int:
        """The process's peak, unless that was set by exporting a window."""
        peak = _peak_rss()
        return self._peak_before if peak == self._peak_after else peak

    def finish(self) -> None:
        global _current
        _engine.close_window()
        self.note_process()
        _engine.stop(True)
        self._patches.remove()
        _current = None

    def after_fork(self) -> None:
        _engine.stop(False)
        if self.window.mute_in_child():
            self._plan = self._plan._replace(chosen=True, window_count=0)
        self._reset()
        if self._follows_forks:
            _engine.arm(self)

    def warn(self, message: str) -> None:
        _engine.note_fact(_engine.FACT_WARNING, 0, encode(message))

    def fail(self, reason: object) -> None:
        message = f"recording stopped early ({reason if isinstance(reason, str | OSError) else repr(reason)})"
        self.warn(message)
        print(f"hotstep: {message}; the job runs on", file=sys.stderr)
        self.window.close(None)

    def made_optimizer(self, args: object, result: object) -> None:
        self._optimizers += 1
        _engine.note_optimizer()

    def name_code(self, code: CodeType) -> tuple[bytes, bytes] | None:
        return self.source.name_code(code)

    def note_lines(self, places: list[tuple[str, int]]) -> None:
        self.source.note_lines(places)

    def note_call(self, batch: int) -> None:
        self.source.note_model_call(batch)

    def number_module(self, module: torch.nn.Module) -> int:
        return self.modules.enter_window(module)

    def open_window(self) -> bool | None:
        """False for not now, and None for never."""
        # A thread that ends with torch's profiler on crashes the process.
        # Only the end of a block, or atexit on the main thread, is sure to stop it first.
        if threading.current_thread() not in (threading.main_thread(), self.block_thread):
            self.warn("training runs outside the main thread, where only hotstep.profile() takes windows")
            return None
        return self.window.open()

    def close_window(self, number: int, keep: bool) -> int:
        """The size of the trace, or -1 if there is none."""
        stem = (self.log_path or "").removesuffix(_engine.LOG_SUFFIX)
        self._peak_before = self._own_peak()
        size = self.window.close(f"{stem}.window{number}.json" if keep else None)
        self._peak_after = _peak_rss()
        self.modules.name_those_seen(self.source.user_frames())
        self.note_process()
        return size


def _peak_rss() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def _is_being_spawned() -> bool:
    process = sys.modules.get("multiprocessing.process")
    return process is not None and getattr(process.current_process(), "_inheriting", False)


def attach_to_run() -> None:
    """Join the `hotstep run` that the environment describes."""
    if _current is not None:
        return
    folder = os.environ["HOTSTEP_RUN"]
    start, _, count = os.environ.get("HOTSTEP_WINDOW", "").partition(":")
    plan = Plan(bool(count), int(start or 0), int(count or 0), int(os.environ.get("HOTSTEP_STEPS") or 0))
    with open(os.path.join(folder, _engine.TORCH_MARK), "a"):
        pass

    atexit.register(Host(folder, plan, follows_forks=True).finish)


def _after_fork() -> None:
    if _current is not None:
        _current.after_fork()


os.register_at_fork(after_in_child=_after_fork)
