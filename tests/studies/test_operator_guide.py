"""docs/operator.md, followed by one site."""

import json
from pathlib import Path

import pytest

import ppml_hf
from tests.support import samples
from tests.support.guides import follow


@pytest.mark.slow
def test_the_operators_page_takes_a_site_from_its_key_to_the_end_of_a_study(run):
    Path("north").mkdir()
    header, *rows = [[cell.lstrip("-") for cell in row] for row in samples.clinic_rows(400, 0)]
    samples.write_csv(Path("north/patients.csv"), [header, *rows])
    Path("north/schema.yaml").write_text(samples.BOUNDED_SCHEMA)
    table = {"schema": "schema.yaml", "model": "histograms"}

    def with_the_others(*words):
        """They send the study file, and the provider takes a turn after each of the site's."""
        outcome = run(*words)
        if "keygen" in words:
            study = {"version": 1, "name": "lungs", "epsilon": 4, "holdout": 0, "table": table}
            Path("study.yaml").write_text(json.dumps(study | {"sites": {"north": outcome.out.strip()}}))
        while "--once" in words and "has ended" not in outcome.out:
            ppml_hf.run_study("study.yaml", "../exchange", "../model", once=True)
            outcome = run(*words)
        return outcome

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir("north")
        _, checked, _, status, ledger = follow("docs/operator.md", with_the_others)[0].values()
    assert "By joining you agree" in checked.out and "digest" in checked.out
    assert "has ended" in status.out
    assert "the study lungs" in ledger.out
    assert Path("north/site.key.joined").is_dir() and Path("model/report.html").is_file()
