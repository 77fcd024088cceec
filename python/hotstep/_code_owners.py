"""Tells the sampler where the project, Python and hotstep are (sample/code_owners.h).

_boot/sitecustomize.py runs this file by itself as Python starts, so it imports nothing new.
"""

import os
import sys
from types import ModuleType


def describe_project(sampler: ModuleType) -> None:
    included = os.environ.get("HOTSTEP_INCLUDE", "")
    sampler.set_project(os.getcwdb(), os.fsencode(included), sys.argv[:1] == ["-c"])
    folders = {
        os.path.dirname(os.__file__): sampler.PYTHON,
        os.path.join(sys.prefix, "bin"): sampler.PACKAGE,
        os.path.join(sys.prefix, "local", "bin"): sampler.PACKAGE,
        os.path.dirname(__file__): sampler.HOTSTEP,
    }
    for folder, owner in folders.items():
        sampler.add_folder(os.fsencode(folder), owner)
