import pytest


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """A repository's root, so that no `.hotstep/` above it counts."""
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
