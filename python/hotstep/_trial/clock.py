"""The clock by which a side of a trial is timed. It stands still while hotstep works or the job waits."""

from __future__ import annotations

from time import perf_counter_ns


class Clock:
    """`with clock:` leaves a block's time out. Such blocks may nest.

    A GPU works on while its host runs hotstep's code. So once `on_gpu` is set, only pauses are left out,
    which begin with the GPU idle.
    """

    def __init__(self) -> None:
        self.on_gpu = False
        self._origin_ns = perf_counter_ns()
        self._stopped_ns = 0
        self._depth = 0

    def __enter__(self) -> None:
        if not self._depth:
            self._stopped_ns = perf_counter_ns()
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth and not self.on_gpu:
            self._origin_ns += perf_counter_ns() - self._stopped_ns

    def lap_ns(self) -> int:
        """The time since the previous lap, or since the process started."""
        now_ns = self._stopped_ns if self._depth and not self.on_gpu else perf_counter_ns()
        dur_ns, self._origin_ns = now_ns - self._origin_ns, now_ns
        return dur_ns

    def resume(self) -> None:
        """End a pause, which began with a lap."""
        self._origin_ns = self._stopped_ns = perf_counter_ns()


clock = Clock()
