"""Experiment settings and the numerical context that they ask for."""

from configparser import ConfigParser
from contextlib import ExitStack

import torch

DEFAULTS = """
[train]
steps = 45
batch_size = 96
lr = 0.002

[numerics]
seed = 21
trace_nans = no
"""


def load():
    config = ConfigParser()
    config.read_string(DEFAULTS)
    return config


def numerics(section):
    torch.manual_seed(section.getint("seed"))
    stack = ExitStack()
    if section.get("trace_nans"):  # fault: anomaly-mode
        stack.enter_context(torch.autograd.detect_anomaly())  # fault: anomaly-mode
    return stack
