"""The job that bench/gpu.py times. For each line `WORKLOAD STEPS` of its input, it prints a step's seconds.

The workload `window` asks hotstep for a window first. `phases` prints forward's and backward's seconds
instead, by torch's own CUDA events.
"""

import os
import signal
import sys
import time

import torch
from torch import nn


def make(width, layers, rows):
    with torch.device("cuda"):
        model = nn.Sequential(*(nn.Linear(width, width, dtype=torch.bfloat16) for _ in range(layers)))
        batch = torch.randn(rows, width, dtype=torch.bfloat16)
    return model, torch.optim.SGD(model.parameters(), lr=0), batch


def mark():
    return torch.cuda.current_stream().record_event(torch.cuda.Event(enable_timing=True))


def step(model, optimizer, batch, mark=lambda: None):
    optimizer.zero_grad()
    forward_start = mark()
    output = model(batch)
    forward_end = mark()
    loss = output.mean()
    backward_start = mark()
    loss.backward()
    backward_end = mark()
    optimizer.step()
    return (forward_start, forward_end), (backward_start, backward_end)


workloads = {
    "tiny": make(16, 1, 16),
    "busy": make(4096, 5, 32768),  # The GPU bounds it.
    "launching": make(16, 100, 16),  # Launches bound it.
}
for line in sys.stdin:
    name, count = line.split()[0], int(line.split()[1])
    if name == "window":
        os.kill(os.getpid(), signal.SIGURG)
    job = workloads.get(name, workloads["busy"])
    if name == "phases":  # A GPU's clock takes a moment to settle under load.
        for _ in range(300):
            job[2] @ job[0][0].weight.detach()
    torch.cuda.synchronize()
    start = time.perf_counter()
    marks = [step(*job, mark) if name == "phases" else step(*job) for _ in range(count)]
    torch.cuda.synchronize()
    if name == "phases":
        later = marks[count // 2 :]
        print(
            *(
                sum(a.elapsed_time(b) for a, b in phase) / len(later) / 1000
                for phase in zip(*later, strict=True)
            )
        )
    else:
        print((time.perf_counter() - start) / count, flush=True)
