import os
import subprocess
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support", "jobs")

from jobs import eventually  # noqa: E402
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
    made = []

    def make(controller, version_1, version_2):
        groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
        mount = next((names for names in groups if controller in names.split(",")), "")
        folder = Path("/sys/fs/cgroup", mount, groups[mount].lstrip("/"), f"hotstep-test-{os.getpid()}")
        try:
            folder.mkdir()
            made.append(folder)
            for name, value in (version_1 if mount else version_2).items():
                with open(folder / name, "r+") as setting:
                    setting.write(str(value))
        except OSError as error:
            pytest.skip(f"cannot make a control group: {error}")
        return lambda: (folder / "cgroup.procs").write_text("0")

    yield make
    for folder in made:
        eventually(lambda folder=folder: not (folder / "cgroup.procs").read_text())
        folder.rmdir()


@pytest.fixture
def stand_in(tmp_path):
    """Builds one of tests/stand_ins as a shared library. Gives the environment in which it is found."""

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
        subprocess.run([*command, ROOT / "tests" / "stand_ins" / source], check=True)
        return {"LD_LIBRARY_PATH": str(tmp_path / "lib")}

    return build
