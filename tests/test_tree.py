"""The tree keeps to what docs/architecture.md says of it."""

import graphlib
import re

from support import ROOT

SRC = ROOT / "src"
ARCHITECTURE = (ROOT / "docs" / "architecture.md").read_text()


def includes():
    """{module: the other modules that it includes}. A module is a .c file and its header, such as base/map."""
    graph = {}
    for path in SRC.rglob("*.[ch]"):
        module = str(path.relative_to(SRC).with_suffix(""))
        included = set(re.findall(r'#include "([\w/]+)\.h"', path.read_text()))
        graph.setdefault(module, set()).update(included - {module})
    return graph


def table_of(heading):
    """{folder: the modules that its row names}, in the order of that section of the page."""
    section = ARCHITECTURE.split(f"## {heading}")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `([\w/]+)/` \|.*\|(.*)\|$", section, re.MULTILINE)
    return {
        folder: re.findall(r"`(\w+)(?:\.[ch])?`", re.sub(r"\(.*?\)", "", modules)) for folder, modules in rows
    }


def test_a_folder_includes_only_those_above_it():
    layers = [folder.split("/")[0] for folder in table_of("The engine")]
    for module, included in includes().items():
        layer = layers.index(module.split("/")[0])
        assert [other for other in included if layers.index(other.split("/")[0]) > layer] == [], module


def test_no_modules_include_each_other_in_a_cycle():
    graph = includes()
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(graph)


def test_the_page_names_every_folder_and_only_modules_that_exist():
    for heading, top in (("The engine", SRC), ("Python", ROOT / "python" / "hotstep")):
        table = table_of(heading)
        sources = [path for path in top.rglob("*") if path.suffix in (".c", ".h", ".py")]
        assert set(table) == {str(path.parent.relative_to(top)) for path in sources} - {"."}
        for folder, modules in table.items():
            assert set(modules) <= {path.stem for path in (top / folder).iterdir()}, folder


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
