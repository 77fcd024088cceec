"""One recording of this process. The engine calls the methods here when it needs live objects or source."""

from __future__ import annotations

import atexit
import multiprocessing.util
import os
import resource
import sys
import threading
import time
from types import CodeType
from typing import Any, NamedTuple

import torch

from .. import _engine
from . import gpu, workers
from .collectors.configuration import Configuration
from .collectors.creation_sites import Origins
from .collectors.first_nonfinite import Suspects
from .collectors.gradient_samples import Health
from .collectors.gradient_usage import Audit
from .collectors.observations import Clues
from .collectors.retainers import Keepers
from .loaders import Loaders
from .modules import Modules
from .torch_hooks import Patches
from .user_code import Source, encode
from .user_profiler import Adoption
from .window import Window


class Plan(NamedTuple):
    """See hs_plan."""

    chosen: bool = False
    window_start: int = 0
    window_count: int = 0
    stop_after: int = 0
    stop_after_ns: int = 0


_current: Host | None = None


def current() -> Host | None:
    return _current


class Host:
    def __init__(self, folder: str, plan: Plan, whole_job: bool = False) -> None:
        global _current
        self._folder = folder
        self._plan = plan
        self._whole_job = whole_job
        self._records_here = True
        self._root = os.getcwd()
        self._optimizers = 0
        self.origins = Origins(lambda: self.source)
        self._reset()
        self._patches = Patches(self)
        _current = self
        _engine.arm(self)

    def _reset(self) -> None:
        self.log_path: str | None = None
        self.block_thread: threading.Thread | None = None
        self._stem = os.path.join(self._folder, f"{os.uname().nodename}-{os.getpid()}")
        self._started = self._is_worker = False
        self._peak_before = self._peak_after = 0
        self._warned: set[str] = set()
        self._invitations = workers.Invitations()
        self.source = Source(self._root)
        self.loaders = Loaders(self.source)
        self.modules = Modules(self.loaders)
        self.window = Window()
        self.adoption = Adoption(self.warn, self._trace_path)
        clues = Clues(self.source)
        self._configuration, self._suspects = Configuration(clues, self.origins), Suspects(clues)
        self.health = Health(
            lambda parameters: self.modules.find_models(parameters, self.source.user_frames()),
            self._configuration.describe_model,
        )
        self._audit = Audit(clues, self.origins, self.health.locate)
        self.audit_before_backward, self.audit_update = self._audit.before_backward, self._audit.after_update
        self.take_census, self.note_pause = Keepers(clues).take_census, clues.note_pause
        self.sample_gradients, self.watch_output = self.health.sample_gradients, self.modules.watch
        self.read_loss_later, self.conclude_health = self.health.read_loss_later, self.health.conclude
        self.read_gpu = gpu.Gpu().read
        self.show_phase = gpu.Nvtx().show

    def start(self) -> None:
        """Make the log. That waits for the first hook, so that helper processes leave none."""
        if self._started:
            return
        # A spawned process first runs the script's top level; only later is it known to be a worker.
        if torch.utils.data.get_worker_info() is not None or _is_being_spawned():
            _engine.arm(self)
            return
        self._started = True
        if not self._records_here:
            return
        _engine.start(os.fsencode(self._stem + _engine.LOG_SUFFIX), *self._plan, self._optimizers)
        self.log_path = self._stem + _engine.LOG_SUFFIX
        _engine.note_fact(_engine.FACT_TORCH_VERSION, 0, encode(torch.__version__))
        self.note_process()
        if self._whole_job:
            _engine.go_live(bool(os.environ.get("HOTSTEP_NVTX")) and self._has_nvtx())
            # A child of multiprocessing may end without running atexit.
            if multiprocessing.parent_process() is not None:
                multiprocessing.util.Finalize(None, self.finish, exitpriority=0)

    def _has_nvtx(self) -> bool:
        if not (available := gpu.Nvtx.is_available()):
            self.warn("this build of torch lacks NVTX, so --nvtx marked nothing")
        return available

    def begin_block(self) -> None:
        if not self._records_here:
            self._records_here, self._started = True, False
        try:
            self.start()
        except OSError as error:
            self.fail(error)
        _engine.close_window()

    def end_block(self, ends_process: bool = False) -> None:
        self.note_process()
        if self.log_path:
            self._configuration.conclude(ends_process)
        _engine.conclude_health()

    def note_process(self) -> None:
        self._note_rank()
        _engine.note_fact(_engine.FACT_PEAK_RSS, self._own_peak(), b"")
        _engine.note_fact(_engine.FACT_ALIVE, time.monotonic_ns(), b"")

    def _note_rank(self) -> None:
        distributed = torch.distributed
        if distributed.is_available() and distributed.is_initialized():
            rank, size = str(distributed.get_rank()), str(distributed.get_world_size())
            if size != "1" and not self._is_worker:
                self._patches.episodes.watch_backward()
        else:
            rank, size = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
        for fact, text in ((_engine.FACT_RANK, rank), (_engine.FACT_WORLD_SIZE, size)):
            if text.isdecimal():
                _engine.note_fact(fact, int(text), b"")

    def _own_peak(self) -> int:
        """The process's peak, unless that was set by exporting a window."""
        peak = _peak_rss()
        return self._peak_before if peak == self._peak_after else peak

    def finish(self) -> None:
        global _current
        _engine.close_window()
        self.adoption.finish()
        self.end_block(self._whole_job)
        self.health.let_go()
        _engine.stop(True)
        self._invitations.withdraw()
        self._patches.remove()
        _current = None

    def after_fork(self) -> None:
        _engine.stop(False)
        if self.window.mute_in_child():
            self._plan = self._plan._replace(chosen=True, window_count=0)
        self._records_here = self._whole_job
        self._reset()
        _engine.arm(self)

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self.start()
            self._warned.add(message)
            _engine.note_fact(_engine.FACT_WARNING, 0, encode(message))

    def fail(self, reason: object) -> None:
        if self._is_worker:  # Only some lines are lost, and the rank speaks for the job.
            return
        message = f"recording stopped early ({reason if isinstance(reason, str | OSError) else repr(reason)})"
        self.warn(message)
        print(f"hotstep: {message}; the job runs on", file=sys.stderr)
        self.window.close(None)

    def reach_last_step(self) -> None:
        with open(os.path.join(self._folder, _engine.LAST_STEP_MARK), "a"):
            pass

    def joined_ranks(self, args: object, all_ended: bool) -> None:
        """If --steps ended them, the process that started them would wait for results that never come."""
        if all_ended and os.path.exists(os.path.join(self._folder, _engine.LAST_STEP_MARK)):
            raise SystemExit

    def made_optimizer(self, args: tuple[Any, ...], result: object) -> None:
        self.origins.made_optimizer(args[0])
        self._optimizers += 1
        _engine.note_optimizer()

    def made_iterator(self, iterator: Any) -> None:
        if iterator._num_workers and self.log_path and (self._plan.window_count or not self._plan.chosen):
            self._invitations.send(self._stem, self.loaders.latest_opened, iterator._base_seed)

    def made_fetcher(self, fetcher: Any) -> None:
        """In a worker, this is the last that the hooks are needed for."""
        if torch.utils.data.get_worker_info() is None:
            return
        self._started = self._is_worker = True
        self._patches.remove()
        if path := workers.accept_invitation(self._folder):
            _engine.start(os.fsencode(path), *Plan(), 0)
            workers.TracedFetches(fetcher, self.finish)

    def name_code(self, code: CodeType) -> tuple[bytes, bytes] | None:
        return self.source.name_code(code)

    def find_line(self, thread: int) -> tuple[bytes, int, bytes, bytes]:
        return self.source.find_line(sys._current_frames().get(thread))

    def note_lines(self, places: list[tuple[str, int]]) -> None:
        self.source.note_lines(places)

    def note_call(self, batch: int) -> None:
        self._note_rank()
        self.source.note_model_call(batch)
        self._suspects.find_double()
        self._configuration.describe()

    def audit_backward(self, root: object, step: int) -> None:
        self._configuration.describe()
        self._configuration.note_guards()
        self._audit.after_backward(root, step)

    def check_spoiled_loss(self, loss: object, step: int, time_ns: int) -> int:
        self.health.check_weights(None, step, time_ns)
        return self._suspects.find_spoiled(step)

    def number_module(self, module: torch.nn.Module) -> int:
        return self.modules.enter_window(module)

    def count_nodes(self) -> int:
        return int(torch._C._autograd._get_sequence_nr())

    def open_window(self, with_operators: bool) -> bool | None:
        """False for not now, and None for never."""
        if gpu.is_under_nsight():
            self.warn("Nsight is attached, and a GPU can have only one profiler, so hotstep took no windows")
        elif not torch.autograd.kineto_available():
            self.warn("this build of torch lacks Kineto, which a window needs")
        # A thread that ends with torch's profiler on crashes the process.
        # Only the end of a block, or atexit on the main thread, is sure to stop it first.
        elif threading.current_thread() not in (threading.main_thread(), self.block_thread):
            self.warn("training runs outside the main thread, where only hotstep.profile() takes windows")
        else:
            return not self.adoption.is_in_the_way and (not with_operators or self.window.open())
        return None

    def _trace_path(self, window: int) -> str:
        return f"{self._stem}.window{window}.json"

    def close_window(self, number: int, keep: bool) -> int:
        """The size of the trace, or -1 if it is lost."""
        self._peak_before = self._own_peak()
        size = self.window.close(self._trace_path(number) if keep else None)
        self._peak_after = _peak_rss()
        self.modules.name_those_seen(self.source.user_frames())
        self.health.describe_if_never()
        self.note_process()
        return size


def _peak_rss() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def _is_being_spawned() -> bool:
    return getattr(multiprocessing.current_process(), "_inheriting", False)


def attach_to_run() -> None:
    """Join the `hotstep run` that the environment describes."""
    if _current is not None:
        return
    folder = os.environ["HOTSTEP_RUN"]
    start, _, count = os.environ.get("HOTSTEP_WINDOW", "").partition(":")
    steps, seconds = (int(os.environ.get(name) or 0) for name in ("HOTSTEP_STEPS", "HOTSTEP_SECONDS"))
    plan = Plan(bool(count), int(start or 0), int(count or 0), steps, seconds * 10**9)
    with open(os.path.join(folder, _engine.TORCH_MARK), "a"):
        pass

    atexit.register(Host(folder, plan, whole_job=True).finish)


def _after_fork() -> None:
    if _current is not None:
        _current.after_fork()


os.register_at_fork(after_in_child=_after_fork)
