"""The report's first screen says what the account has spent, and never a zero that it cannot vouch for."""

import json
import shutil
from pathlib import Path

import ppml_hf
from ppml_hf.auditing.run import audit
from tests.support.samples import BOUNDED_SCHEMA, clinic_rows, write_csv


def test_the_spending_is_that_of_the_account_which_paid_for_the_release(run, clinics):
    table, schema, text = clinics / "clinic0.csv", Path("s.yaml"), BOUNDED_SCHEMA
    schema.write_text(text)
    ppml_hf.sanitize_dataset(table, schema, 7, account="other people")
    ppml_hf.save_release(ppml_hf.summarize_table(table, schema, 1, account="trial", budget=20), "summary")
    assert not any("ward" in change for change in audit("summary").overview.changes)
    schema.write_text(text.replace("age: {role: sensitive", "age: {role: clear"))
    ppml_hf.sanitize_dataset(table, schema, 9.5, account="trial")
    run("audit", "summary", "--out", "report")
    overview = json.loads(Path("report/report.json").read_text())["overview"]
    assert "'trial' has spent ε = 10.5 in total of a budget of 20" in overview["spent"][0]
    assert any("age, marker, ward, ill in the clear" in change for change in overview["changes"])
    assert any("ε is 10.5" in change for change in overview["changes"])
    assert "ε = 10.5 in total" in Path("report/report.html").read_text().split("The findings")[0]


def test_a_release_from_another_machine_has_an_unknown_total(clinics):
    (sentence,) = audit(shutil.copytree(clinics / "release0", "theirs")).overview.spent
    assert "unknown" in sentence


def test_encrypted_pictures_in_memory_are_promised_nothing(world, monkeypatch):
    from ppml_hf.data.pictures.sources import open_splits

    monkeypatch.setattr("ppml_hf.auditing.encrypted.COUNTS", (1,))
    findings = audit(open_splits(world / "encrypted", streaming=False)["train"], key=world / "owner.key")
    assert findings.figures["known_pair"]["ssim"] > 0.9 and findings.overview.guarantee[0].startswith("Nothing")
    assert "label" in findings.overview.leaves[1] and not list(Path().iterdir())


def test_a_studys_model_is_audited_with_what_the_site_paid(run):
    Path("s.yaml").write_text(BOUNDED_SCHEMA)
    table = write_csv(Path("t.csv"), clinic_rows())
    study = {
        "version": 1,
        "name": "x",
        "epsilon": 4,
        "sites": {"a": ppml_hf.study_keygen("k")},
        "table": {"schema": "s.yaml"},
    }
    while ppml_hf.run_study(study, "exchange", "model", once=True) is None:
        ppml_hf.join_study(study, table, "k", "exchange", once=True)
    assert "Only noisy sums over 1 site(s) left, at ε = 4" in run("audit", "model", "--out", "r").out
    assert "spent ε = 4 in total" in json.loads(Path("r/report.json").read_text())["overview"]["spent"][0]
