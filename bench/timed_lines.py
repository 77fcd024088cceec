"""A job whose lines do each kind of work, and are timed by its own clock. Prints their seconds as JSON."""

import json
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import torch

torch.set_num_threads(1)
seconds, lapped = Counter(), 0.0


def lap():
    """Charges the time since the last call to the caller's previous line."""
    global lapped
    now = time.perf_counter()
    seconds[sys._getframe(1).f_lineno - 1] += now - lapped if lapped else 0
    lapped = now


model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.ReLU(), torch.nn.Linear(512, 512))
optimizer = torch.optim.Adam(model.parameters())
inputs, numbers, text, scratch = (
    torch.randn(192, 512),
    np.random.rand(250_000),
    "a b " * 50_000,
    Path("scratch"),
)
others = (
    time.process_time() - time.thread_time()
)  # From here on, the only other threads that run are hotstep's.
lap()
for step in range(1500):
    loss = model(inputs).square().mean()
    lap()
    loss.backward()
    lap()
    optimizer.step(), optimizer.zero_grad()
    lap()
    sum(len(word) for word in text.split(maxsplit=40_000))
    lap()
    np.sort(numbers)
    lap()
    time.sleep(0.002)
    lap()
    step % 100 == 99 and [scratch.write_bytes(numbers.data) for _ in range(150)]
    lap()
    step >= 1400 and [json.dumps(list(range(2000))) for _ in range(200)]
    lap()

print(json.dumps({"lines": seconds, "sampler_seconds": time.process_time() - time.thread_time() - others}))
