"""These tests need torch's CUDA build, and a real or simulated GPU. `make test-gpu` sets that up."""

import os
from pathlib import Path

import pytest

collect_ignore_glob = [] if os.environ.get("HOTSTEP_GPU") else ["test_*.py"]


def pytest_runtest_setup(item):
    if item.get_closest_marker("simulated") and os.environ["HOTSTEP_GPU"] != "simulated":
        pytest.skip("it sets up or looks into the simulated GPU")
    if item.get_closest_marker("two_gpus") and int(os.environ["HOTSTEP_GPU_COUNT"]) < 2:
        pytest.skip("it needs two GPUs")


@pytest.fixture(autouse=True)
def own_machine(inside, tmp_path, monkeypatch):
    """Each test has a simulated machine to itself, and its jobs can import device_tools."""
    monkeypatch.setenv("SIMULATED_GPU_STATE", str(tmp_path / "machine"))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
