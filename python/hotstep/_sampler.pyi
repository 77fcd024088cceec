"""The stack sampler (src/sample/sampler.h), and whose code a file is. A process has one sampler."""

SUFFIX: str
USER: int
PACKAGE: int
TORCH: int
PYTHON: int
GENERATED: int
HOTSTEP: int

def set_project(root: bytes, included: bytes, runs_command: bool, /) -> None:
    """Forget all folders. `included` names packages, separated by commas."""

def add_folder(path: bytes, owner: int, /) -> None: ...
def find_owner(filename: bytes, /) -> tuple[int, bytes, bytes]:
    """The owner of a co_filename, its absolute path, and the path that reports show."""

def start(path_prefix: bytes, skipped_frames: int = 0, /) -> bytes:
    """Begin to sample this thread, without its outermost frames, unless the sampler runs already.

    Returns the log's path, or raises OSError.
    """

def follow() -> None:
    """Sample this thread instead, until it ends."""

def keep() -> None:
    """Leave the log in place when the process exits. Otherwise it is deleted then."""

def stop(keeps_log: bool, /) -> None: ...
def user_lines() -> list[tuple[str, int, float]]:
    """Write pending samples. Returns the path, line and share of samples for each way to a user's line."""
