import re

import pytest

import ppml_hf
from ppml_hf.cli.reference import reference
from tests.support.guides import follow
from tests.support.samples import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_readmes_example_trains_a_useful_model(run):
    _, variables = follow("README.md", run)
    assert ppml_hf.evaluate(variables["model"], variables["new_patients"]).auc > 0.7


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text(encoding="utf-8") == reference() + "\n", "run `make reference`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        file = page.parent / (target or page.name)
        assert file.exists(), target
        if anchor:
            headings = re.findall("(?m)^#+ (.*)", file.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
