"""The examples in the manual of 0.3 still run, but for the changes that CHANGELOG.md asks for.

tests/stored/docs_0.3 holds them as they were released. Never edit those files.
"""

import doctest
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from datasets import ClassLabel, Dataset
from PIL import Image

import ppml_hf
from ppml_hf.auditing import encrypted as audit
from ppml_hf.storage.locations import STOCK_MODEL
from ppml_hf.studies.exchange import Exchange
from tests.support.cohorts import hospitals
from tests.support.guides import blocks, example_names, follow, stand_in, with_few_repeats
from tests.support.samples import BOUNDED_SCHEMA, STORED, class_folders, clinic_rows, photos, write_csv
from tests.support.scans import pacs_export
from tests.support.summaries import patients
from tests.support.training import without_curves

pytestmark = pytest.mark.slow
PAGES = STORED / "docs_0.3"
PLACES = {
    "clinic A": "a",
    "clinic B": "b",
    "clinic C": "c",
    "home": "home",
    "north": "north",
    "the provider": "provider",
}
# By page: what an example said, and what it must say now. CHANGELOG.md tells users of each.
UPGRADES = {}


def upgraded(page):
    text = (PAGES / f"{page}.md").read_text(encoding="utf-8")
    for old, new in UPGRADES.get(page, ()):
        assert old in text
        text = text.replace(old, new)
    (file := Path.cwd() / f"{page}.md").write_text(text, encoding="utf-8")
    return file


@pytest.fixture
def guide(run, hub, world):
    for name in (STOCK_MODEL, "facebook/dinov2-small"):
        stand_in(hub, name, world / "tiny")
    return lambda page: follow(upgraded(page), run, PLACES)[1]


def yaml_of(page):
    return [text for language, text in blocks(PAGES / f"{page}.md") if language == "yaml"]


def test_the_readme_and_the_ledger(guide, hub):
    class_folders(Path("scans"), 12)
    guide("README")
    assert "model/config.json" in hub.repos["space", "owner/my-space"].files
    guide("ledger")
    assert ppml_hf.Ledger().account("cardiology").limit == 4


def test_tables(guide):
    rows, days = patients(300), pd.date_range("1940", periods=300, freq="61D").strftime("%d.%m.%Y")
    columns = {"Pat_No": 4_100_000 + np.arange(300) // 2, "Born": days[np.arange(300) // 2], "Seen": "14.03.2025"}
    columns |= {"Sex": rows.sex.str[0], "CRP": rows.crp.clip(0, 200), "Pneumonia": rows.ill}
    columns |= {"Xray": np.where(rows.ill == "Yes", "abnormal", "normal")}
    pd.DataFrame(columns).to_csv("visits.csv", index=False)
    Path("schema.yaml").write_text(yaml_of("tables")[0])
    assert guide("tables")["schema"].person == "Pat_No" and Path("summary/release.json").exists()


def test_noised_rows(guide, clinics):
    for name, source in {"visits.csv": "clinic0.csv", "today.csv": "clinic1.csv", "schema.yaml": "schema.yaml"}.items():
        shutil.copy(clinics / source, name)
    guide("noised-rows")
    assert ppml_hf.Ledger().account().total == 7


def test_table_summaries(guide):
    for seed, name in enumerate(["a", "b", "c", "exchange"]):
        Path(name).mkdir()
        patients(200, seed).to_csv(f"{name}/visits.csv", index=False)
    patients(50, 9).to_csv("a/later.csv", index=False)
    Path("exchange/schema.yaml").write_text(yaml_of("table-summaries")[-1])
    assert guide("table-summaries")["chances"].shape == (50, 2)


def test_table_models_and_sharing(guide, run, clinics):
    Path("schema.yaml").write_text(BOUNDED_SCHEMA)
    for name in ("clinic.csv", "new.csv", "labelled.csv"):
        shutil.copy(clinics / "clinic2.csv", name)
    for name in "ab":
        ppml_hf.save_release(ppml_hf.summarize_table("clinic.csv", "schema.yaml", 4, account=name), f"summary-{name}")
    assert len(guide("table-models")["labels"]) == 120
    shutil.copytree(clinics / "release0", "release")
    shutil.copytree(clinics / "release1", "newer-release")
    assert guide("sharing")["url"].endswith("owner/clinic-b")


def test_studies(run, hub, tmp_path, monkeypatch):
    """With one site, which takes its turn whenever the provider waits."""
    (schema, study, _), north, joined = yaml_of("studies"), tmp_path / "north", []
    for party in ("north", "provider"):
        Path(party).mkdir()
        Path(party, "schema.yaml").write_text(schema)
    header, *rows = [[cell.lstrip("-") for cell in row] for row in clinic_rows(700)]
    write_csv(north / "patients.csv", [header, *rows[:600]])
    write_csv(north / "new-patients.csv", [header, *rows[600:]])

    def command(*words):
        if words[:2] == ("study", "join") and "--dry-run" not in words:
            joined.extend((*words, "--once"))
            return run(*joined)
        outcome = run(*words)
        if words[:2] == ("study", "keygen"):
            agreed = "\n".join(line for line in study.splitlines() if "SOUTH" not in line and "WEST" not in line)
            for party in ("north", "provider"):
                (tmp_path / party / "study.yaml").write_text(agreed.replace("NORTH_PUBLIC_KEY", outcome.out.strip()))
        return outcome

    def wait(_):
        with chdir(north), pytest.MonkeyPatch.context() as patch:
            patch.setenv("PPML_HF_HOME", str(north / "home"))
            run(*joined)

    monkeypatch.setattr(Exchange, "wait", wait)
    follow(upgraded("studies"), command, PLACES)
    assert "validation.json" in hub.repos["model", "owner/lungs"].files and (north / "scores").exists()


def test_regression(guide):
    schema, study = yaml_of("regression")
    Path("schema.yaml").write_text(schema)
    sites = f"sites: {{north: {ppml_hf.study_keygen('north.key')}}}\n"
    Path("study.yaml").write_text(f"version: 1\nname: trial\nepsilon: 4\n{sites}{study}")
    frame = hospitals("survival", 1500, 1).frame.rename(columns={"y": "died"})
    frame.drop(columns=["site", "person"]).to_csv("patients.csv", index=False)
    while ppml_hf.run_study("study.yaml", "exchange", "model", once=True) is None:
        ppml_hf.join_study("study.yaml", "patients.csv", "north.key", "exchange", once=True)
    assert len(guide("regression")["alive"]) == len(pd.read_csv("predictions.csv")) == 1500


def test_pictures(guide, monkeypatch):
    monkeypatch.setattr(audit, "COUNTS", (1,))  # the attack and the charts have tests of their own
    monkeypatch.setattr(audit, "guess_from_ciphertext", lambda *_: audit.Guess(range(49), range(768)))
    without_curves(monkeypatch)
    class_folders(Path("home/scans"), 30)
    shutil.copytree("home/scans/temple", "home/new")
    class_folders(Path("home/north"), 30, 40)
    for seed, name in enumerate(["photo", "other-side"]):
        Image.fromarray(photos(1, 90, seed)[0]).save(f"home/{name}.jpg")
    assert {entry["label"] for entry in guide("pictures")["answer"]} == {"flower", "temple"}


def test_picture_summaries(guide):
    label = ClassLabel(names=["glioma", "meningioma", "no_tumor"])
    for seed, clinic in enumerate("ab"):
        pictures = [Image.fromarray(pixels).convert("L") for pixels in photos(120, seed=seed)]
        rows = {"image": pictures, "label": [0, 1, 2] * 40, "patient_id": [f"P{number}" for number in range(120)]}
        Dataset.from_dict(rows).cast_column("label", label).save_to_disk(f"{clinic}/scans")
    pictures[0].save("a/new.png")
    guide("picture-summaries")
    assert Path("a/pooled/model.safetensors").exists()


def test_picture_sources(guide, world):
    shutil.copy(world / "owner.key", "scans.key")
    visits = Path(shutil.copytree(class_folders(Path("scans"), 90), "visits"))
    rows = [[f"{file.parent.name}/{file.name}", file.parent.name, file.stem[-2:]] for file in visits.glob("*/*")]
    write_csv(visits / "metadata.csv", [["file_name", "diagnosis", "patient"], *rows])
    for site in ("north", "south"):
        class_folders(Path("sites", site), 4)
    pacs_export(Path("export"), Modality="CT", RescaleSlope=1, RescaleIntercept=-500)
    labels = {"PatientID": [f"MRN0000{person}" for person in range(4)], "diagnosis": ["ill", "well"] * 2}
    pd.DataFrame(labels).to_excel("labels.xlsx", index=False)
    assert list(guide("picture-sources")["encrypted"]) == ["train", "test"]


def test_the_web_app(guide, world):
    shutil.copytree(world / "model", "model")
    shutil.copytree(STORED / "v3/studies/regression", "tables")
    shutil.copy(STORED / "v3/studies/rows.csv", "rows.csv")
    shutil.copy(world / "owner.key", "scans.key")
    Image.fromarray(photos(1)[0]).save("new.jpg")
    assert len(guide("web-app")["labels"]) == 8


def test_the_python_reference(world, clinics, api_url, hub, monkeypatch, tmp_path):
    examples, failures = [text for _, text in blocks(upgraded("python"))], {}
    with_few_repeats(monkeypatch)
    without_curves(monkeypatch)
    for number, text in enumerate(examples):
        (folder := tmp_path / str(number)).mkdir()
        monkeypatch.chdir(folder)
        monkeypatch.setenv("PPML_HF_HOME", str(folder / "home"))
        names = example_names(world, clinics) | {"url": api_url}
        try:
            for example in doctest.DocTestParser().get_examples(text):
                exec(example.source, names)
        except Exception as error:
            failures[text] = error
    assert len(examples) > 25 and not failures
