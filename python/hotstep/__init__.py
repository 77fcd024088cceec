"""hotstep tells you why a PyTorch job is slow, and at which line. Importing it does not import torch."""

from . import _engine
from ._averages import key_averages
from ._block import profile
from ._profile import Profile, load

__all__ = ["Profile", "key_averages", "load", "profile", "step"]
__version__ = _engine.VERSION


def step() -> None:
    """End a step here, overriding hotstep's own idea of one. Does nothing unless a recording is under way."""
    _engine.mark()
