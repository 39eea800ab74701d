"""docs/validation.md, followed by three sites and a provider, who take turns in one process."""

import json
from contextlib import chdir

import pandas as pd
import pytest
import yaml

import ppml_hf
from ppml_hf.studies.exchange import Exchange
from ppml_hf.studies.study import Study
from tests.studies.test_validating import classifier
from tests.support import guides, samples

PAGE, SITES = "docs/validation.md", ("north", "south", "west")
SCHEMA, STUDY, PICTURES = [text for language, text in guides.blocks(PAGE) if language == "yaml"]


def patients(seed):
    header, *rows = [[cell.lstrip("-") for cell in row] for row in samples.clinic_rows(300, seed)]
    frame = pd.DataFrame(rows, columns=header)
    return frame.assign(risk_score=pd.to_numeric(frame.age, errors="coerce") / 110)


@pytest.mark.slow
def test_the_guide_compares_a_model_on_the_hub_with_a_column(run, hub, tmp_path, monkeypatch):
    (tmp_path / "training.yaml").write_text(SCHEMA.partition("  risk_score")[0])
    ppml_hf.pool([ppml_hf.summarize_table(patients(9), tmp_path / "training.yaml", epsilon=8)]).save_pretrained("risk")
    ppml_hf.push("risk", "owner/risk")
    study = STUDY
    for seed, party in enumerate((*SITES, "provider")):
        (tmp_path / party).mkdir()
        patients(seed).to_csv(tmp_path / party / "patients.csv", index=False)
        study = study.replace(f"{party.upper()}_PUBLIC_KEY", ppml_hf.study_keygen(tmp_path / party / "site.key"))
    for party in (*SITES, "provider"):
        (tmp_path / party / "schema.yaml").write_text(SCHEMA)
        (tmp_path / party / "study.yaml").write_text(study)
    joining = []

    def everyone(*words):
        if words[:2] == ("study", "join") and "--dry-run" not in words:
            return joining.extend(words)
        return run(*words)

    def take_turns(_):
        for site in SITES:
            with chdir(tmp_path / site), pytest.MonkeyPatch.context() as patch:
                patch.setenv("PPML_HF_HOME", str(tmp_path / site / "home"))
                run(*joining, "--once")

    monkeypatch.setattr(Exchange, "wait", take_turns)
    _, variables = guides.follow(PAGE, everyone, {"north": "north", "the provider": "provider"})

    published = hub.repos["model", "owner/risk-2026"].files
    assert json.loads(published["comparison.json"])["ranking"] == variables["result"].ranking
    assert json.loads(published["models/old/validation.json"])["groups"]["sex"].keys() == {"Female", "Male"}
    assert b"- name: owner/risk" in published["models/ours/README.md"]


def test_the_guides_picture_models_fit_its_classes(hub, tmp_path):
    for name, labels in {
        "owner/lungs": ["normal", "pneumonia"],
        "vendor/cxr": ["BACTERIAL", "NORMAL", "VIRAL"],
    }.items():
        guides.stand_in(hub, name, classifier(tmp_path / name, len(labels), id2label=dict(enumerate(labels))))
    fields = {"version": 1, "name": "x", "epsilon": 1, "sites": {"a": ppml_hf.study_keygen("a.key")}}
    agreed = Study.of(fields | yaml.safe_load(PICTURES)).terms["pictures"]["validate"]
    assert [model["outputs"] for model in agreed] == [[[0], [1]], [[1], [0, 2]]]
