"""A bar chart of the phases of a training step, drawn with matplotlib."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from typing import Any

from .utils import PHASES

_TITLE = "Where a training step's time goes"


def plot_training_step_breakdown(profile_results: Mapping[str, Any], *args: Any, **kwargs: Any) -> bool:
    """plot_training_step_breakdown(profile_results, save_path=None, show_plot=True, title=...)

    Draw the result of `profile_training_step()`. Return True on success, or warn and return False.
    TrainSense's order of arguments, with the title before `save_path`, is accepted too.
    """
    title_comes_first = (
        len(args) > 2
        or (len(args) == 2 and not isinstance(args[1], bool))
        or (len(args) == 1 and "save_path" in kwargs)
    )
    if title_comes_first:
        kwargs["title"] = args[0]
        args = args[1:]
    try:
        _plot(profile_results, *args, **kwargs)
    except (ImportError, OSError, ValueError) as error:
        hint = "; install hotstep's `plot` extra" if isinstance(error, ImportError) else ""
        warnings.warn(f"no chart was made: {error}{hint}", RuntimeWarning, stacklevel=2)
        return False
    return True


def _plot(
    results: Mapping[str, Any],
    save_path: str | os.PathLike[str] | None = None,
    show_plot: bool = True,
    title: str = _TITLE,
) -> None:
    shares = {phase.replace("_", " "): results.get(f"percent_time_{phase}", 0) for phase in PHASES}
    if not any(shares.values()):
        raise ValueError(results.get("error", "these are not the results of profile_training_step()"))
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(7, 3), layout="constrained")
    try:
        bars = axes.barh(list(shares), list(shares.values()), color="#4c78a8")
        axes.bar_label(bars, fmt="%.0f%%", padding=3)
        axes.invert_yaxis()
        axes.margins(x=0.1)
        axes.set_xlabel("% of the step")
        axes.set_title(title, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        if save_path:
            figure.savefig(save_path, dpi=150)
        if show_plot:
            pyplot.show()
    finally:
        if not (show_plot and pyplot.isinteractive()):
            pyplot.close(figure)
