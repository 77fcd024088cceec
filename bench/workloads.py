"""Makes the profiles and traces that the benchmarks read."""

import re

import torch
from torch import nn

# The numbers that must differ in each copy of an event.
_TIME_OR_ID = re.compile(r'("(?:ts|correlation|External id|Sequence number)": )(\d+)')


def profile_transformer(steps, detailed=True):
    """Returns torch's profile of training a small transformer: about 5,000 operators per step."""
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
    parts = _TIME_OR_ID.split(text[start:end])
    numbers = [int(number) for number in parts[2::3]]
    stride = 10_000_000
    with open(path, "w") as out:
        out.write(text[:start])
        for copy in range(copies):
            parts[2::3] = [str(number + copy * stride) for number in numbers]
            out.write(("," if copy else "") + "".join(parts))
        out.write(text[end:])
