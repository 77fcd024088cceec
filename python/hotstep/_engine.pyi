from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, NewType

Results = NewType("Results", object)
Top = NewType("Top", object)

VERSION: str

def main(argv: tuple[bytes, ...], python: bytes, package: bytes, /) -> int: ...

# Results. Bad input raises ValueError, and a file that cannot be read OSError.
def load(path: bytes, since_ns: int, /) -> Results: ...
def top(results: Results, by: str, sort: str | None, limit: int, /) -> Top: ...
def top_as_torch(path: bytes, by_shape: bool, /) -> Top: ...
def render(subject: Results | Top, format: str, /) -> str: ...
def stream(subject: Results | Top, events: bool = False, /) -> object:
    """An Arrow stream's capsule: a table's rows, or the events or allocations of the results."""

# The learned model, for training/. Tokens are those of classifier/tokens.h; the rest is float32 arrays.
def timeline(results: Results, /) -> tuple[bytes, list[tuple[int, int, str]]]:
    """The tokens; and of each beat, its token or -1, its nanoseconds, and the functions around it."""

def infer(tokens: bytes, /) -> tuple[bytes, bytes, bytes]:
    """The probabilities, the summary and the attention."""

# The recorder. The constants are those of log/format.h.
LOG_SUFFIX: str
WORKER_SUFFIX: str
TORCH_MARK: str
LAST_STEP_MARK: str
EPISODE_COMPILE: int
EPISODE_CHECKPOINT: int
EPISODE_WAIT: int
EPISODE_EMPTY_CACHE: int
FACT_ALIVE: int
FACT_WORLD_SIZE: int
SPAN_FETCH: int
SPAN_FORWARD: int
SPAN_BACKWARD: int
SPAN_OPTIMIZER: int
SPAN_ZERO_GRAD: int
SPAN_OVERHEAD: int
SPAN_OPENING: int
SPAN_EVAL_MODE: int
SPAN_GRAPH: int
SPAN_UNWATCHED: int
SPAN_INNER: int
LOADER_STREAM: int
LOADER_RESTARTS: int
LOADER_BY_LIBRARY: int
LOADER_PINS: int
FACT_WARNING: int
FACT_RANK: int
FACT_PEAK_RSS: int
FACT_TORCH_VERSION: int
LINES_SOURCE: int
LINES_FREE_LOOP: int
LINES_MAKE_BATCH: int
LINES_PREPARE_BATCH: int
LINES_BESIDE_BATCH: int
LINES_SET_BATCH_SIZE: int
LINES_FEEDS_BACK: int
LINES_IGNORE: int
LINES_LISTING: int
CLUE_MENTION: int
CLUE_RELATED: int
CLUE_MODEL: int
CLUE_MODULE: int
CLUE_OPTIMIZER: int
CLUE_BACKWARD: int
CLUE_UPDATE: int
CLUE_THREADS: int
CLUE_ANOMALY: int
CLUE_GPUS: int
CLUE_COMPILER: int
CLUE_GUARD: int
CLUE_STALE: int
CLUE_UNUSED: int
CLUE_ORPHANS: int
CLUE_KEEPER: int
CLUE_GRAPH_KEEPER: int
CLUE_SPOILED: int
CLUE_REFUSED: int
CLUE_FILLING: int
CLUE_VALUE_KEEPER: int
CLUE_IDLE_OPTIMIZER: int
CLUE_REMADE: int
CLUE_REACHED: int
CLUE_BOUNDED: int
CLUE_WITH_GRAPH: int
CLUE_SCALARS: int
CLUE_REPLACED: int
CLUE_BY_LIBRARY: int
CLUE_UNREGISTERED: int
CLUE_ON_DEVICE: int
CLUE_HIDDEN: int
CLUE_CPU_BUILD: int
CLUE_BLOCKING: int
CLUE_UNTUNED: int

class Hook:
    """See binding/recorder/hook.c."""

    def __init__(
        self,
        original: Callable[..., Any],
        kind: int = -1,
        before: Callable[[Any, Any], Any] | None = None,
        after: Callable[[Any, Any], Any] | None = None,
        caller: CodeType | None = None,
        episode: int = -1,
        any_thread: bool = True,
    ) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

def arm(host: object, /) -> None:
    """The first hook to fire will call host.start()."""

def start(
    log: bytes,
    chosen: bool,
    window_start: int,
    window_count: int,
    stop_after: int,
    stop_after_ns: int,
    optimizers: int,
    /,
) -> None: ...
def go_live(shows_phases: bool, /) -> None:
    """Listen for the signal and watch for stalls. With `shows_phases`, tell host.show_phase() of each."""

def stop(owns_log: bool, /) -> None: ...
def open_window() -> None:
    """Open a provisional window now, if there is none and the user chose none."""

def take_window() -> None:
    """Open one on the next steps, whatever the plan."""

def close_window() -> None: ...
def set_window_aside() -> None:
    """Close the window. If it had seen no step, resume_window() opens it again."""

def resume_window() -> None: ...
def adopt_window() -> int:
    """Trace lines beside the profile that the script has just started. The window's number, or 0 for none."""

def pause_window() -> None:
    """Stop the window's clock; close_window() is still due."""

def open_worker_window() -> None: ...
def mark() -> None: ...
def begin_update(frame: FrameType, optimizer: int, /) -> None: ...
def end_update(frame: FrameType, optimizer: object, /) -> None: ...
def begin_compiled(batch: int, /) -> bool: ...
def end_compiled(begun: bool, optimizer: object, number: int, /) -> None: ...
def begin_wait() -> None:
    """The rest of this backward pass is a wait for other ranks."""

def note_profiled(since_ns: int, /) -> None: ...
def note_worker(loader: int, /) -> None: ...
def note_optimizer() -> None: ...
def note_fact(fact: int, number: int, text: bytes, /) -> None: ...
def note_lines(kind: int, file: bytes, first: int, last: int, text: bytes, /) -> None: ...
def note_module(number: int, path: bytes, type: bytes, /) -> None: ...
def note_loader(number: int, batch: int, workers: int, flags: int, made_here: bool, /) -> None: ...
def note_clue(
    kind: int, flags: int, file: bytes, line: int, name: bytes, text: bytes, number: int, value: float, /
) -> None: ...
def time_collection(phase: str, info: dict[str, int], /) -> None:
    """For gc.callbacks."""

# Health. Times are on the monotonic clock, and lie within the step.
def know_tensors(type: type, dtypes: tuple[object, ...], /) -> None: ...
def note_unscaled_loss(loss: object, /) -> None: ...
def note_loss(step: int, time_ns: int, loss: float, /) -> None: ...
def note_layer(time_ns: int, name: bytes, of_weights: bool, stats: tuple[float, ...], /) -> None:
    """Spoiled weights are put down to the latest update."""

def note_model(name: bytes, family: bytes, parameters: int, trainable: int, layers: int, /) -> None: ...
def note_setting(optimizer: int, group: int, key: bytes, value: object, /) -> None: ...
def conclude_health() -> None:
    """Call host.conclude_health(), and log the last loss."""

# Tensors. The answers have the fields of _tensors.Stats.
def measure(views: list[tuple[int, int, Any, Any, int]], threads: int, /) -> list[tuple[Any, ...]]:
    """Each view is an address, a dtype's number, sizes, strides, and how many zeros are not stored."""

def merge(address: int, rows: int, stored: int, unstored_zeros: int, /) -> tuple[Any, ...]:
    """From the moments of a tensor's rows, as doubles; binding/tensors.c names the columns."""

def instances(objects: list[Any], type: type, /) -> list[Any]: ...

# The toolkit.
def read_system(pause_ns: int, disk: bytes, /) -> str: ...
def resident_bytes() -> int: ...
def word_size(bytes: int, /) -> str: ...
def word_duration(ns: int, /) -> str: ...
def safe_text(text: str, /) -> str:
    """With control characters as escapes."""

def advise_setup(**setup: Any) -> dict[str, Any]:
    """The fields of hs_setup in; `suggested` and its `reasons`, `mended` and `remarks` out."""
