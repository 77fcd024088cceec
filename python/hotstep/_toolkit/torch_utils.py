"""Small helpers for modules and devices. They are apart from `utils`, which must not import torch."""

from __future__ import annotations

import torch
from torch import nn


def require_module(model: object) -> None:
    """Raise TypeError unless `model` is a module."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"the model must be a torch.nn.Module, not {type(model).__name__}")


def resolve_device(wanted: object) -> torch.device:
    """Return the device that `wanted` names, with its index filled in. Raise ValueError if it is absent."""
    try:
        device = torch.device(wanted)
        return torch.empty(0, device=device).device
    except Exception as error:  # Each backend raises a different type of exception.
        reason = str(error).splitlines()[0][:200]
        raise ValueError(f"the device {wanted!r} is not available: {reason}") from error


def device_of(model: nn.Module) -> torch.device:
    """The device of the model's first parameter or buffer, or the CPU if the model has neither."""
    return next((each.device for each in (*model.parameters(), *model.buffers())), torch.device("cpu"))


def synchronize(device: torch.device) -> None:
    """Wait until `device` has finished its queued work."""
    if device.type == "cpu":
        return
    wait = getattr(getattr(torch, device.type, None), "synchronize", None)
    if wait is None:
        return
    if device.type == "mps":  # This backend's function takes no device.
        wait()
    else:
        wait(device)
