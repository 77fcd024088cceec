"""`# hotstep: ignore[RULE]`"""

import pytest

from support import findings_of

SCRIPT = """
    for _ in range(8):
        {above}
        model(x).square().mean().backward()  {beside}
        optimizer.step(
        )  {end}
    """


@pytest.mark.parametrize(
    ("comments", "is_silent"),
    [
        ({"end": "# hotstep: ignore[missing-zero-grad]"}, True),
        ({"end": "# noqa  #hotstep:ignore[gc-stall, missing-zero-grad] on purpose"}, True),
        ({"end": "# hotstep: ignore"}, True),
        ({"beside": "# hotstep: ignore[missing-zero-grad]"}, True),
        ({"above": "# hotstep: ignore[missing-zero-grad]"}, True),
        ({"end": "# hotstep: ignore[gc-stall]"}, False),
        ({"above": "pass  # hotstep: ignore[missing-zero-grad]"}, False),
        ({"end": "; '# hotstep: ignore[missing-zero-grad]'"}, False),
    ],
)
def test_a_comment_silences_its_own_statement(record, comments, is_silent):
    profile = record(SCRIPT.format(**{"above": "", "beside": "", "end": ""} | comments))
    assert [each.rule for each in profile.findings].count("missing-zero-grad") == (not is_silent)
    assert " ignored." in str(profile) or not is_silent


def test_a_mistyped_rule_is_pointed_out(record):
    profile = record(SCRIPT.format(above="", beside="", end="# hotstep: ignore[zero-grad]"))
    assert findings_of(profile, "missing-zero-grad")
    assert any("'zero-grad', which is no rule" in each for each in profile.warnings)
