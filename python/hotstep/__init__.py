"""hotstep tells you why a PyTorch job is slow, and at which line. Importing it does not import torch."""

from importlib import import_module as _import_module
from importlib.util import find_spec as _find_spec
from typing import TYPE_CHECKING

from . import _engine
from ._key_averages import key_averages as key_averages
from ._profile import Profile as Profile
from ._profile import load as load
from ._profile_block import profile as profile

if TYPE_CHECKING:
    from ._toolkit.architecture import ArchitectureAnalyzer as ArchitectureAnalyzer
    from ._toolkit.check import check as check
    from ._toolkit.combined_report import DeepAnalyzer as DeepAnalyzer
    from ._toolkit.gradients import GradientAnalyzer as GradientAnalyzer
    from ._toolkit.hyperparameters import OptimizerHelper as OptimizerHelper
    from ._toolkit.hyperparameters import TrainingAnalyzer as TrainingAnalyzer
    from ._toolkit.hyperparameters import UltraOptimizer as UltraOptimizer
    from ._toolkit.logger import TrainLogger as TrainLogger
    from ._toolkit.logger import get_trainsense_logger as get_trainsense_logger
    from ._toolkit.memory import GPUMemoryProfiler as GPUMemoryProfiler
    from ._toolkit.memory import MemorySnapshot as MemorySnapshot
    from ._toolkit.memory import ProfileResult as ProfileResult
    from ._toolkit.memory import TensorTracker as TensorTracker
    from ._toolkit.plot import plot_training_step_breakdown as plot_training_step_breakdown
    from ._toolkit.profiler import ModelProfiler as ModelProfiler
    from ._toolkit.system import GPUMonitor as GPUMonitor
    from ._toolkit.system import SystemConfig as SystemConfig
    from ._toolkit.system import SystemDiagnostics as SystemDiagnostics
    from ._toolkit.utils import format_bytes as format_bytes
    from ._toolkit.utils import format_time as format_time
    from ._toolkit.utils import print_section as print_section
    from ._toolkit.utils import validate_positive_float as validate_positive_float
    from ._toolkit.utils import validate_positive_integer as validate_positive_integer

__version__ = _engine.VERSION

_CORE = ("Profile", "key_averages", "load", "profile", "step")
# The toolkit's public names, by module. A module is imported on first use, since most of them import torch.
_TOOLKIT = {
    "architecture": "ArchitectureAnalyzer",
    "check": "check",
    "combined_report": "DeepAnalyzer",
    "gradients": "GradientAnalyzer",
    "hyperparameters": "OptimizerHelper TrainingAnalyzer UltraOptimizer",
    "logger": "TrainLogger get_trainsense_logger",
    "memory": "GPUMemoryProfiler MemorySnapshot ProfileResult TensorTracker",
    "plot": "plot_training_step_breakdown",
    "profiler": "ModelProfiler",
    "system": "GPUMonitor SystemConfig SystemDiagnostics",
    "utils": "format_bytes format_time print_section validate_positive_float validate_positive_integer",
}
_MODULE_OF = {name: module for module, names in _TOOLKIT.items() for name in names.split()}


def step() -> None:
    """End a step here, in place of the boundaries that hotstep infers. Does nothing outside a recording."""
    _engine.mark()


def __getattr__(name: str) -> object:
    if name == "__all__":
        return [*_CORE, *(_MODULE_OF if _find_spec("torch") else ())]
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'hotstep' has no attribute {name!r}")
    return getattr(_import_module(f"._toolkit.{_MODULE_OF[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*_CORE, *_MODULE_OF]
