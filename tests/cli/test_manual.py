import os
import re
from pathlib import Path

import pytest

from ppml_hf import Schema
from ppml_hf.cli.reference import reference
from tests.support.samples import ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def test_the_readmes_python_examples_run(outside_env):
    python("-c", "\n".join(blocks(PAGES[0], "python")), env=outside_env | {"PPML_HF_HOME": os.environ["PPML_HF_HOME"]})
    assert Path("table-release/release.json").exists() and Path("sealed-release/release.json").exists()


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text(encoding="utf-8") == reference() + "\n", "run `make reference`"


def test_the_documented_schema_loads():
    Path("s.yaml").write_text(blocks(ROOT / "docs/formats.md", "yaml")[0])
    assert [column.name for column in Schema.load("s.yaml").sensitive] == ["Age", "Gender"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        file = page.parent / (target or page.name)
        assert file.exists(), target
        if anchor:
            headings = re.findall("(?m)^#+ (.*)", file.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
