"""The tree keeps to what docs/architecture.md says of it."""

import re

from support import ROOT


def test_includes_run_one_way():
    layers = re.findall(
        r"^\| `([a-z]+)/` \| (?!Holds)", (ROOT / "docs" / "architecture.md").read_text(), re.MULTILINE
    )
    for path in (ROOT / "src").rglob("*.[ch]"):
        allowed = layers[: layers.index(path.relative_to(ROOT / "src").parts[0]) + 1]
        assert set(re.findall(r'#include "(\w+)/', path.read_text())) <= set(allowed), path


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            if anchor:
                headings = re.findall(r"^#+ (.+)", path.read_text(), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
                ], page
