import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import trace_text  # noqa: E402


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
