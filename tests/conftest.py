import contextlib
import os
import subprocess
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support", "jobs")

import limits  # noqa: E402
from support import ROOT, trace_text  # noqa: E402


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
def stand_in(tmp_path):
    """Builds one of tests/fakes as a shared library. Gives the environment in which it is found."""

    def build(source, name, *flags):
        (tmp_path / "lib").mkdir(exist_ok=True)
        command = [
            "cc",
            "-shared",
            "-fPIC",
            "-D_GNU_SOURCE",
            f"-Wl,-soname,{name}",
            "-o",
            tmp_path / "lib" / name,
            *flags,
        ]
        subprocess.run([*command, ROOT / "tests" / "fakes" / source], check=True)
        return {"LD_LIBRARY_PATH": str(tmp_path / "lib")}

    return build
