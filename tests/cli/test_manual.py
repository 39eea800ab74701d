import re
from pathlib import Path

import pytest

from ppml_hf.storage.locations import STOCK_MODEL
from tests.support.guides import follow, stand_in
from tests.support.samples import ROOT, class_folders
from tools.command_reference import reference

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_readme_takes_pictures_to_a_space(run, hub, world):
    stand_in(hub, STOCK_MODEL, world / "tiny")
    class_folders(Path("scans"), 12)
    follow("README.md", run)
    assert (
        hub.repos["space", "owner/my-space"].private
        and "model/config.json" in hub.repos["space", "owner/my-space"].files
    )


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
