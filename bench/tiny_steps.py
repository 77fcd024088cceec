"""Runs tiny training steps on request, so that jobs under different tools can be timed alternately.

python tiny_steps.py SOCKET TOOL DEPTH

Each line from the Unix socket is a number of steps. The reply is their mean time in seconds.
"""

import contextlib
import socket
import sys
import time

import torch
from torch import nn

address, tool, depth = sys.argv[1:]
torch.set_num_threads(1)
model = nn.Sequential(nn.Linear(4, 4), *(nn.Identity() for _ in range(int(depth) - 1)))
optimizer = torch.optim.SGD(model.parameters(), lr=0)
around_turn = around_step = contextlib.nullcontext
if tool == "torch.profiler":
    around_turn = torch.profiler.profile
elif tool == "TraceML":
    import traceml_ai

    traceml_ai.init(mode="auto")

    def around_step():
        return traceml_ai.trace_step(model)


with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(address)
    for line in connection.makefile():
        steps = int(line)
        loader = torch.utils.data.DataLoader([torch.ones(2, 4)] * steps, batch_size=None)
        with around_turn():
            start = time.perf_counter()
            for batch in loader:
                with around_step():
                    optimizer.zero_grad()
                    model(batch).sum().backward()
                    optimizer.step()
            seconds = time.perf_counter() - start
        connection.sendall(b"%r\n" % (seconds / steps))
