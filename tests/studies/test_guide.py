"""docs/studies.md, followed by three sites and a provider. The commands that wait run in processes of their own."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, chdir

import pytest

from ppml_hf import Ledger
from ppml_hf.studies.exchange import Exchange
from tests.support import guides, samples

PAGE, SITES = "docs/studies.md", ("north", "south", "west")


@pytest.mark.slow
def test_the_guide_takes_a_consortium_from_nothing_to_a_published_model(run, hub, tmp_path, monkeypatch):
    schema, study = [text for language, text in guides.blocks(PAGE) if language == "yaml"][:2]
    for seed, party in enumerate((*SITES, "provider")):
        (tmp_path / party).mkdir()
        (tmp_path / party / "schema.yaml").write_text(schema)
        header, *rows = [[cell.lstrip("-") for cell in row] for row in samples.clinic_rows(260, seed)]
        samples.write_csv(tmp_path / party / "patients.csv", [header, *rows[:200]])
        samples.write_csv(tmp_path / party / "new-patients.csv", [header, *rows[200:]])
    waiting = {}

    def everyone(*words):
        nonlocal study
        if words[:2] == ("study", "keygen"):
            for site in SITES:
                with chdir(tmp_path / site):
                    study = study.replace(f"{site.upper()}_PUBLIC_KEY", run(*words).out.strip())
            for party in (*SITES, "provider"):
                (tmp_path / party / "study.yaml").write_text(study)
        elif words[:2] == ("study", "join") and "--dry-run" not in words:
            for site in SITES:
                home = {"PPML_HF_HOME": str(tmp_path / site / "home"), "PYTHONPATH": str(samples.ROOT)}
                options = {"cwd": tmp_path / site, "env": os.environ | home, "stdout": subprocess.PIPE, "text": True}
                command = [sys.executable, "-m", "ppml_hf", *words]
                waiting[site] = stack.enter_context(subprocess.Popen(command, **options))
                stack.callback(waiting[site].kill)
        else:
            return run(*words)

    def wait(_):
        """The provider would wait for ever for a site that has failed."""
        assert all(process.poll() is None for process in waiting.values())
        time.sleep(0.2)

    monkeypatch.setattr(Exchange, "wait", wait)

    with ExitStack() as stack:
        outcomes, _ = guides.follow(PAGE, everyone, {"north": "north", "the provider": "provider"})
        said = {site: process.communicate(timeout=120)[0] for site, process in waiting.items()}
    assert all("exact score on your own held-out people" in text and "has ended" in text for text in said.values())
    assert all(Ledger(tmp_path / site / "home" / "ledger.json").account().total == 2 for site in SITES)
    assert "the study lungs-2026-q4" in outcomes["ppml-hf ledger"].out
    assert "balanced accuracy" in outcomes["ppml-hf evaluate owner/lungs new-patients.csv --out scores"].out

    published = hub.repos["model", "owner/lungs"]
    card, validation = published.files["README.md"].decode(), json.loads(published.files["validation.json"])
    assert published.private and "report.html" in published.files
    assert all(part in card for part in ("lungs-2026-q4", "north, south, west", "ε = 2", "1 colluding site"))
    assert validation["auc"]["low"] <= validation["auc"]["estimate"] <= validation["auc"]["high"]
    assert (
        json.loads(published.files["study.json"])["rounds"] <= 14
    )  # 7, a second count, 3 further steps, 3 to validate
