"""Keeps experiment trackers from hearing of a trial."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

_OFF = {
    "WANDB_MODE": "disabled",
    "SWANLAB_MODE": "disabled",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "COMET_AUTO_LOG_DISABLE": "1",
}


def _overrule(name: str, /, **forced: object) -> Callable[[Any], None]:
    """A script's own argument would beat the environment."""

    def patch(module: Any) -> None:
        if original := getattr(module, name, None):

            @functools.wraps(original)
            def overruled(*args: Any, **kwargs: Any) -> Any:
                return original(*args, **kwargs | forced)

            setattr(module, name, overruled)

    return patch


def switch_off(folder: str) -> dict[str, Callable[[Any], None]]:
    """Gives what is left to do once each is imported. Those that must write somewhere get `folder`."""
    store = f"file:{folder}/mlflow"
    os.environ.update(_OFF, MLFLOW_TRACKING_URI=store, TRACKIO_DIR=f"{folder}/trackio")

    def pin_store(mlflow: Any) -> None:
        mlflow.set_tracking_uri = lambda uri: None

    return {
        "wandb": _overrule("init", mode="disabled"),
        "swanlab": _overrule("init", mode="disabled"),
        "neptune": _overrule("init_run", mode="debug"),
        "mlflow": pin_store,
    }
