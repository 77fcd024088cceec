"""What the benchmarks run and read."""

import contextlib
import re
import statistics
import time
from itertools import pairwise

import torch
from torch import nn

import hotstep

_MOVING = re.compile(r'("(?:ts|correlation|External id|Sequence number)": )(\d+)')


def profile_transformer(steps, detailed=True):
    """A small transformer's training steps: about 5,000 operators each."""
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(32, 2, 64, batch_first=True)
    model = nn.TransformerEncoder(layer, 6, enable_nested_tensor=False)
    optimizer = torch.optim.Adam(model.parameters())
    batch = torch.randn(4, 8, 32)
    with torch.profiler.profile(record_shapes=detailed, profile_memory=detailed) as prof:
        for _ in range(steps):
            optimizer.zero_grad()
            model(batch).sum().backward()
            optimizer.step()
    return prof


def repeat_trace(text, copies, path):
    """Writes the trace with its events repeated, byte for byte but for later times and fresh ids."""
    start = text.index("[", text.index('"traceEvents"')) + 1
    end = text.rindex("}", 0, text.rindex("]")) + 1
    parts = _MOVING.split(text[start:end])
    numbers = [int(number) for number in parts[2::3]]
    stride = 10_000_000
    with open(path, "w") as out:
        out.write(text[:start])
        for copy in range(copies):
            parts[2::3] = [str(number + copy * stride) for number in numbers]
            out.write(("," if copy else "") + "".join(parts))
        out.write(text[end:])


def step_overhead(depth, rounds=30, steps=300):
    """The median plain step, and what recording added to it in each round, in seconds."""
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Linear(4, 4), *(nn.Identity() for _ in range(depth - 1)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    loader = torch.utils.data.DataLoader([torch.ones(2, 4)] * steps, batch_size=None)

    def median_step(context):
        stamps = []
        with context:
            for batch in loader:
                optimizer.zero_grad()
                model(batch).sum().backward()
                optimizer.step()
                stamps.append(time.perf_counter())
        return statistics.median(b - a for a, b in pairwise(stamps[20:]))

    pairs = [(median_step(contextlib.nullcontext()), median_step(hotstep.profile())) for _ in range(rounds)]
    return statistics.median(plain for plain, _ in pairs), [recorded - plain for plain, recorded in pairs]
