import contextlib
import gc
import importlib.metadata
import os
import runpy
import subprocess
import textwrap
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support", "jobs", "rule_scripts")

import limits  # noqa: E402
import preloaded  # noqa: E402
from rule_scripts import PRELUDE  # noqa: E402
from support import ROOT, marked_lines, trace_text  # noqa: E402


def pytest_collection_modifyitems(items):
    """A shared machine stalls now and then, so a test that measures time gets a second try. No other test does."""
    for item in items:
        if item.get_closest_marker("timing"):
            item.add_marker(pytest.mark.flaky(reruns=1))


def pytest_collection_finish():
    gc.freeze()  # Garbage collections and heap walks then skip pytest and torch.


@pytest.fixture(scope="session")
def preloaded_environment(tmp_path_factory):
    """A folder whose bin/python is the client of preloaded.py."""
    folder = tmp_path_factory.mktemp("preloaded")
    with preloaded.serving(folder):
        yield folder


@pytest.fixture(autouse=True)
def preloaded_if_marked(request):
    """Makes hotstep, torchrun and jobs.python() choose the preloaded Python."""
    if request.node.get_closest_marker("preloaded"):
        folder = request.getfixturevalue("preloaded_environment")
        monkeypatch = request.getfixturevalue("monkeypatch")
        monkeypatch.setenv("VIRTUAL_ENV", str(folder))
        monkeypatch.setenv("PYTHON_EXEC", str(folder / "bin" / "python"))


@pytest.fixture
def corpus():
    if not os.environ.get("HOTSTEP_CORPUS"):
        pytest.skip("HOTSTEP_CORPUS does not name a folder of traces")
    return Path(os.environ["HOTSTEP_CORPUS"])


@pytest.fixture
def write_trace(tmp_path):
    def write(events, name="trace.json", **members):
        (tmp_path / name).write_text(trace_text(events, **members))
        return tmp_path / name

    return write


@pytest.fixture
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def one_thread():
    """On a busy machine, waiting for a second thread swamps small operators."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def record(tmp_path, monkeypatch, request, one_thread):
    """Runs PRELUDE and a script under profile(). The result also has `.line`, the script's marked lines."""
    import torch

    import hotstep

    def run(script):
        source = PRELUDE + textwrap.dedent(script)
        (tmp_path / "script.py").write_text(source)
        with hotstep.profile() as profile:
            variables = runpy.run_path(str(tmp_path / "script.py"), run_name="__main__")
        profile.line, profile.variables = marked_lines(source), variables
        return profile

    monkeypatch.chdir(tmp_path)
    torch.optim.SGD([torch.ones(1)], lr=0)  # The first optimizer imports for seconds.
    thresholds = gc.get_threshold()
    gc.collect()  # Freeing an earlier test's leak in the middle of this test would hide this one's.
    if request.node.get_closest_marker("timing"):
        gc.unfreeze()  # Timed tests meet a heap of real size.
    else:
        gc.freeze()
    yield run
    gc.set_threshold(*thresholds)


@pytest.fixture
def control_group():
    """Makes a control group with one limit, below this process's own. Gives a function that moves a child into it."""
    with contextlib.ExitStack() as groups:

        def make(*limit):
            try:
                return groups.enter_context(limits.control_group(*limit))
            except OSError as error:
                pytest.skip(f"cannot make a control group: {error}")

        yield make


@pytest.fixture
def nvml(tmp_path):
    """Builds the simulated GPU's NVML by itself, with these flags. Gives the environment in which it is found.

    Card 0 is busy, full and hot; card 1 denies access; and card 2 answers almost no query.
    """

    def build(*flags):
        library = tmp_path / "lib" / "libnvidia-ml.so.1"
        library.parent.mkdir(exist_ok=True)
        headers = importlib.metadata.distribution("nvidia-nvml-dev").locate_file("nvidia/cu13/include")
        sources = [ROOT / "tests" / "gpu" / "simulator" / name for name in ("nvml.c", "machine.c")]
        command = [
            "cc",
            "-shared",
            "-fPIC",
            "-D_GNU_SOURCE",
            "-isystem",
            headers,
            *flags,
            *sources,
            "-o",
            library,
        ]
        subprocess.run(command, check=True)
        return {
            "LD_LIBRARY_PATH": str(library.parent),
            "SIMULATED_GPU_STATE": str(tmp_path / "machine"),
            "SIMULATED_NVML_LIMITED": "1",
        }

    return build
