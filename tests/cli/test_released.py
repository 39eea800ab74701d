"""The examples in the manual of 0.2 still run, but for the changes that CHANGELOG.md asks for.

tests/stored/docs_0.2 holds them as they were released. Never edit those files.
"""

import doctest
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from datasets import ClassLabel, Dataset
from PIL import Image

import ppml_hf
from ppml_hf.public.storage.locations import STOCK_MODEL
from tests.support.app import serving
from tests.support.guides import blocks, example_names, follow, stand_in
from tests.support.samples import BOUNDED_SCHEMA, ROOT, STORED, class_folders, photos, write_csv
from tests.support.scans import write_dicom
from tests.support.summaries import patients

pytestmark = pytest.mark.slow
PAGES = STORED / "docs_0.2"
PLACES = {"clinic A": "a", "clinic B": "b", "clinic C": "c", "home": "home", "the provider": "provider"}
# By page: what an example said, what it must say now, and the changelog's words for that step.
UPGRADES = {
    "README": [
        ("all_sensitive=True)", "all_sensitive=True).as_public()", "as_public"),
        ("pool(summaries)", "pool(summaries, different_people=True)", "different_people=True"),
    ],
    "tables": [
        ("--schema schema.yaml --epsilon 2 --rows-per-person 2", "", "little more than a guess"),
        ("--server http://127.0.0.1:7860", "--model model", "run it at home"),
    ],
    "picture-sources": [("on_the_fly = pictures.with_transform(Encrypt(key))", "", "with_transform(Encrypt(key))")],
    "python": [
        ('plan_table(frame, "ill")', 'plan_table(frame, "ill").as_public()', "as_public"),
        ('>>> ppml_hf.seal_dataset(pictures, epsilon=4, model="vit").column_names', ">>> None", "seal_dataset"),
        ('model="vit")["method"]', 'model="vit").to_frame()["method"]', "to_frame()"),
        ("for rows in halves])", "for rows in halves], different_people=True)", "different_people=True"),
        ("epsilon=50)", "epsilon=50, budget=50)", "budget of ε = 8"),
    ],
}


def upgraded(page):
    text = (PAGES / f"{page}.md").read_text(encoding="utf-8")
    for old, new, step in UPGRADES.get(page, ()):
        assert old in text and step in " ".join((ROOT / "CHANGELOG.md").read_text(encoding="utf-8").split())
        text = text.replace(old, new)
    (file := Path.cwd() / f"{page}.md").write_text(text, encoding="utf-8")
    return file


@pytest.fixture
def guide(run, hub, world, monkeypatch):
    monkeypatch.setattr("ppml_hf.workflows.forecast.dry_run.MOST_REPEATS", 1)
    for name in (STOCK_MODEL, "facebook/dinov2-small"):
        stand_in(hub, name, world / "tiny")
    return lambda page: follow(upgraded(page), run, PLACES)[1]


def schema_of(page):
    return next(text for language, text in blocks(PAGES / f"{page}.md") if language == "yaml")


def test_the_readme(guide):
    assert guide("README")["model"].classes_.tolist() == [0, 1]


def test_tables(guide):
    rows, days = patients(300), pd.date_range("1940", periods=300, freq="61D").strftime("%d.%m.%Y")
    own = {"Pat_No": 4_100_000 + np.arange(300) // 2, "Born": days[np.arange(300) // 2], "Seen": "14.03.2025"}
    own |= {"Sex": rows.sex.str[0], "CRP": rows.crp.clip(0, 200), "Pneumonia": rows.ill}
    table = pd.DataFrame(own | {"Xray": np.where(rows.ill == "Yes", "abnormal", "normal")})
    table.to_csv("visits.csv", index=False)
    table[:20].to_csv("today.csv", index=False)
    Path("schema.yaml").write_text(schema_of("tables"))
    assert len(guide("tables")["release"]) == 150


def test_table_summaries(guide):
    for seed, name in enumerate(["a", "b", "c", "exchange"]):
        Path(name).mkdir()
        patients(200, seed).to_csv(f"{name}/visits.csv", index=False)
    patients(50, 9).to_csv("a/later.csv", index=False)
    Path("exchange/schema.yaml").write_text(schema_of("table-summaries"))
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


def test_pictures(guide, monkeypatch):
    monkeypatch.setattr("ppml_hf.auditing.encrypted.COUNTS", (1,))
    class_folders(Path("home/scans"), 40)
    shutil.copytree("home/scans/temple", "home/new")
    class_folders(Path("home/north"), 40, 40)
    Image.fromarray(photos(1, 90)[0]).save("home/photo.jpg")
    assert {entry["label"] for entry in guide("pictures")["answer"]} == {"flower", "temple"}


def test_picture_summaries(guide):
    label = ClassLabel(names=["glioma", "meningioma", "no_tumor"])
    pictures = [Image.fromarray(pixels).convert("L") for pixels in photos(120)]
    rows = {"image": pictures, "label": [0, 1, 2] * 40, "patient_id": [f"P{number}" for number in range(120)]}
    for clinic in "ab":
        Dataset.from_dict(rows).cast_column("label", label).save_to_disk(f"{clinic}/scans")
    pictures[0].save("a/new.png")
    assert guide("picture-summaries")["model"].config.num_labels == 3


def test_picture_sources(guide, world):
    shutil.copy(world / "owner.key", "scans.key")
    visits = Path(shutil.copytree(class_folders(Path("scans"), 90), "visits"))
    rows = [[f"{file.parent.name}/{file.name}", file.parent.name, file.stem[-2:]] for file in visits.glob("*/*")]
    write_csv(visits / "metadata.csv", [["file_name", "diagnosis", "patient"], *rows])
    for site in ("north", "south"):
        class_folders(Path("sites", site), 4)
    for name in ("ill", "well"):
        write_dicom(Path("ct", name, "IM0001"), RescaleSlope=1, RescaleIntercept=-1024, PatientID=name[::-1])
    assert list(guide("picture-sources")["encrypted"]) == ["train", "test"]


def test_the_web_app(guide, world, clinics):
    for name, source in {"model": world / "model", "tables": clinics / "model"}.items():
        shutil.copytree(source, name)
    for source in (world / "owner.key", clinics / "clinic0.csv", clinics / "schema.yaml"):
        shutil.copy(source, {".key": "scans.key", ".csv": "rows.csv"}.get(source.suffix, source.name))
    Image.fromarray(photos(1)[0]).save("new.jpg")
    assert len(guide("web-app")["labels"]) == 120


def test_the_python_reference(world, clinics, hub, monkeypatch, tmp_path):
    examples, failures = [text for _, text in blocks(upgraded("python"))], {}
    models = "--model", world / "model", "--table-model", clinics / "model"
    with serving("-m", "ppml_hf", "serve", "--api-only", *models) as url:
        for number, text in enumerate(examples):
            (folder := tmp_path / str(number)).mkdir()
            monkeypatch.chdir(folder)
            monkeypatch.setenv("PPML_HF_HOME", str(folder / "home"))
            names = example_names(world, clinics) | {"url": url}
            try:
                for example in doctest.DocTestParser().get_examples(text):
                    exec(example.source, names)
            except Exception as error:
                failures[text] = error
    assert len(examples) > 25 and not failures
