"""The context manager hotstep.profile(), which records a block of code in this process."""

from __future__ import annotations

import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING

from . import _engine
from ._profile import Profile

if TYPE_CHECKING:
    from ._recorder.session import Session


def profile() -> AbstractContextManager[Profile]:
    """Record the block: all its steps, and operators and lines for a few of them.

    The profile is ready when the block ends, even by an exception. Under `hotstep run`, or inside another
    such block, the two share one recording.
    """
    return record(takes_windows=True)


def _start_session(takes_windows: bool) -> Session:
    from ._recorder import session

    with ExitStack() as cleanup:
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="hotstep-"))
        no_window = session.RecordOptions(user_chose_window=True, window_count=0)
        recorder = session.Session(folder, session.RecordOptions() if takes_windows else no_window)
        cleanup.callback(session.as_own_code(recorder.finish))
        recorder.after_last_block = cleanup.pop_all()
    return recorder


def _leave_block(recorder: Session) -> None:
    recorder.open_blocks -= 1
    if not recorder.open_blocks:
        recorder.after_last_block.close()


@contextmanager
def record(takes_windows: bool) -> Iterator[Profile]:
    """profile(), with the choice to take no windows, and so to record steps and phases only."""
    from ._recorder import session

    result = Profile()
    with ExitStack() as cleanup:
        recorder = session.current() or _start_session(takes_windows)
        recorder.open_blocks += 1
        cleanup.callback(_leave_block, recorder)
        since_ns = time.monotonic_ns()
        cleanup.callback(setattr, recorder, "block_thread", recorder.block_thread)
        recorder.block_thread = threading.current_thread()
        _engine.call_as_own(recorder.begin_block)
        if takes_windows:
            _engine.open_window()
        try:
            yield result
        finally:
            _engine.close_window()
            _engine.call_as_own(recorder.end_block)
            if recorder.log_path is None:
                result._why_empty = "nothing was recorded; hotstep's warning on standard error says why"
            else:
                result._load(recorder.log_path, since_ns)
