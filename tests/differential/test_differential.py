"""Generated scripts print, write and return the same with and without hotstep. `make differential` tries many more."""

import pytest

from differential import check_generated, compare_script
from generate import covering_set
from jobs import python

pytestmark = pytest.mark.preloaded


@pytest.mark.parametrize("script", covering_set())
def test_a_generated_script_cannot_tell(script):
    assert check_generated(script, python()) == [], script.features


@pytest.mark.parametrize(
    ("tell", "words"),
    [("print(recorded)", "+stdout True"), ("open('notes', 'w').write(str(recorded))", "+file notes"), ("os._exit(recorded)", "+status 1")],
)  # fmt: skip
def test_a_script_that_can_tell_is_caught(tell, words):
    source = f"import os\nrecorded = 'HOTSTEP_RUN' in os.environ\n{tell}\n"
    assert any(line.startswith(words) for line in compare_script(source, python()).differences)
