"""Scripts for a GPU, and running them. The sizes are for an H100, which the simulated GPU imitates."""

import subprocess
import textwrap

from jobs import python, write
from support import environment, hotstep, report

PRELUDE = """\
import gc, json, os, sys, time, torch
import device_tools
from torch import nn
from torch.utils.data import DataLoader

def busy_job(device="cuda"):
    "A model, its optimizer and a batch. A step keeps the GPU busy for about 20 ms."
    with torch.device(device):
        model = nn.Sequential(*(nn.Linear(4096, 4096, dtype=torch.bfloat16) for _ in range(4)))
        return model, torch.optim.SGD(model.parameters(), lr=1e-4), torch.randn(32768, 4096, dtype=torch.bfloat16)

def small_job():
    "The same, with steps that take the GPU next to no time."
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 4)).cuda()
    return model, torch.optim.SGD(model.parameters(), lr=0.1), torch.randn(64, 16).cuda()

def update(model, optimizer, batch):
    optimizer.zero_grad()
    loss = model(batch).square().mean()
    loss.backward()
    optimizer.step()
    return loss.detach()

def capture(*job, warm_up=3):
    "torch's recipe for capturing a whole step."
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(warm_up):
            update(*job)
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = update(*job)
    return graph, loss

class SlowRows:
    def __init__(self, count, seconds):
        self.count, self.seconds = count, seconds
    def __len__(self):
        return self.count
    def __getitem__(self, index):
        time.sleep(self.seconds)
        return torch.zeros(4)

"""


def script(body):
    return write(PRELUDE + textwrap.dedent(body))


def _checked(done):
    assert "simulated GPU: misuse" not in done.stderr, done.stderr
    return done


def alone(body, env=None, misuses=False):
    """Runs a script without hotstep. With `misuses`, it may do what CUDA forbids."""
    command = [python(), script(body)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment(**env or {}), timeout=120)
    assert done.returncode == 0, done.stderr
    return done if misuses else _checked(done)


def run(body, *options, ranks=1, **keywords):
    """Runs a script under hotstep. The result also has `.report`, its first `.rank`, and the `.warned` findings by rule."""
    launcher = [python()]
    if ranks > 1:
        launcher += ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node", ranks]
    done = _checked(hotstep("run", "-o", "run", *options, "--", *launcher, script(body), **keywords))
    assert "recording stopped early" not in done.stderr and "could not be" not in done.stderr, done.stderr
    done.report = report("run")
    done.rank = done.report["ranks"][0]
    done.warned = {each["rule"]: each for each in done.report["findings"] if each["severity"] != "note"}
    done.warnings = "\n".join(done.report["warnings"])
    return done
