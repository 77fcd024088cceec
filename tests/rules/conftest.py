import pytest

import hotstep
import recordings


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Gives the profile of a kept recording."""
    monkeypatch.chdir(tmp_path)  # No project's lessons are found from here.
    return lambda name: hotstep.load(recordings.unpack(name, tmp_path / "recordings" / name))
