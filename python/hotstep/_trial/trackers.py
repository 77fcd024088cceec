"""Disables experiment trackers such as Weights & Biases, so that a trial is not logged as an experiment."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

_DISABLING_VARIABLES = {
    "WANDB_MODE": "disabled",
    "SWANLAB_MODE": "disabled",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "COMET_AUTO_LOG_DISABLE": "1",
}


def _force_arguments(name: str, /, **forced: object) -> Callable[[Any], None]:
    """Return a callback that makes a module's function `name` always receive the keyword arguments `forced`.

    The environment alone is not enough, since an argument that the script passes takes precedence over it.
    """

    def patch(module: Any) -> None:
        if original := getattr(module, name, None):

            @functools.wraps(original)
            def wrapper(*args: Any, **kwargs: Any) -> Any:
                return original(*args, **(kwargs | forced))

            setattr(module, name, wrapper)

    return patch


def _ignore_tracking_uri(mlflow: Any) -> None:
    mlflow.set_tracking_uri = lambda uri: None


def disable(folder: str) -> dict[str, Callable[[Any], None]]:
    """Set the trackers' environment variables, and return the callback to run when each module is imported.

    Trackers that cannot be turned off write to `folder`.
    """
    os.environ.update(
        _DISABLING_VARIABLES, MLFLOW_TRACKING_URI=f"file:{folder}/mlflow", TRACKIO_DIR=f"{folder}/trackio"
    )
    return {
        "wandb": _force_arguments("init", mode="disabled"),
        "swanlab": _force_arguments("init", mode="disabled"),
        "neptune": _force_arguments("init_run", mode="debug"),
        "mlflow": _ignore_tracking_uri,
    }
