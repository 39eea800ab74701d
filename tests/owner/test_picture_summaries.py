"""Picture summaries from the owner's pictures to the pooled model."""

import json
import shutil
import stat
import time
from pathlib import Path

import numpy as np
import pytest
from datasets import load_dataset

from ppml_hf.owner.ledger import Ledger
from ppml_hf.owner.picture_summaries.summarizing import summarize_pictures
from ppml_hf.owner.pictures.dry_run import forecast_pictures
from ppml_hf.owner.pictures.features import KeptFeatures
from ppml_hf.provider.pooling import pool
from ppml_hf.public.errors import PpmlError, PpmlWarning
from ppml_hf.public.models.backbone import Backbone
from ppml_hf.public.picture_summaries.release import CLASSES_FROM_DATA
from tests.support.colours import COLOURS, colours, patients
from tests.support.guides import follow, stand_in
from tests.support.samples import STORED, all_bytes

pytestmark = pytest.mark.filterwarnings("ignore::ppml_hf.public.errors.PpmlWarning")


def record(folder):
    return json.loads(Path(folder, "release.json").read_text())


@pytest.fixture
def passes(monkeypatch):
    """How many pictures went through the backbone, call by call."""
    counts, real = [], Backbone.features
    monkeypatch.setattr(Backbone, "features", lambda self, inputs: counts.append(len(inputs)) or real(self, inputs))
    return counts


def test_owners_with_different_classes_pool_into_an_ordinary_model(run, world, hub):
    from transformers import pipeline

    flags = "--model", world / "tiny", "--epsilon"
    run("summarize", colours(Path("a"), 120, 0, (0, 1)), "r0", *flags, 4, "--classes", "Red, green,blue")
    run("summarize", colours(Path("b"), 60, 1, (1, 2)), "r1", *flags, 8, "--delta", 1e-5)
    run("push", "r1", "owner/summary")
    run("train_sealed", "r0", "owner/summary", "--output_dir", "out", "--test_dataset", colours(Path("test"), 30, 9))
    assert json.loads(Path("out/eval_results.json").read_text())["eval_balanced_accuracy"] > 0.9
    assert pipeline("image-classification", "out")("test/blue/2.png")[0]["label"] == "blue"
    assert (Ledger().account().total, Ledger().account().delta) == (12, 1.1e-5)
    assert [record(name)["classes_from_data"] for name in ("r0", "r1")] == [False, True]
    marked = [CLASSES_FROM_DATA in Path(name, "README.md").read_text() for name in ("r0", "r1", "out")]
    assert marked == [False, True, True]
    assert not any(str(world.name).encode() in all_bytes(Path(name)) for name in ("r0", "out"))
    run("audit", "r1", "--out", "report")
    assert json.loads(Path("report/report.json").read_text())["noisy_counts"].keys() == {"green", "blue"}
    assert "PLAIN" not in run("push", "out", "owner/pooled").err


def test_a_summary_counts_people_and_holds_neither_their_names_nor_an_unlisted_class(world):
    with pytest.warns(PpmlWarning, match="3 pictures are left out.*blue"):
        summarize_pictures(
            patients([30, 20, 3, 2]), 400, classes=COLOURS[:2], person="Patient", model=world / "tiny", out="out"
        )
    rows = load_dataset("out", cache_dir="cache")["train"]
    assert list(rows["count"]) == pytest.approx([2, 1], abs=1.5) and rows["count"][0] != 2
    assert record("out")["unit"] == Ledger().account().charges[0].unit == "person" and record("out")["rows"] == 2
    assert b"Hollis" not in all_bytes(Path("out")) and b"blue" not in all_bytes(Path("out"))


def test_python_alone_gives_a_folder_that_stock_pipeline_loads(world):
    from transformers import pipeline

    pictures = patients([1] * 90)
    with pytest.warns(PpmlWarning, match="person='patient'"):
        summary = summarize_pictures(pictures.to_iterable_dataset(), 8, model=world / "tiny", window=(0, 4095))
    pool([summary.shuffle()]).save_pretrained("m")
    classify = pipeline("image-classification", "m")
    assert [classify(pictures[row]["image"])[0]["label"] for row in range(3)] == COLOURS
    assert classify.model.config.ppml_window == "0:4095" and Path("m/README.md").exists()
    with pytest.raises(PpmlError, match="window"):
        pool([summary, summarize_pictures(pictures, 1, model=world / "tiny")])


@pytest.mark.parametrize("command", ["summarize", "seal"])
def test_a_real_run_after_a_dry_run_computes_only_new_pictures_and_deletes_the_features(run, world, passes, command):
    line = command, colours(Path("scans"), 30, 0), "out", "--epsilon", 3, "--model", world / "tiny"
    rows = [row.split() for row in run(*line, "--dry-run").out.splitlines()]
    assert [row[1] for row in rows if row[:1] == ["summary"]] == ["1", "2", "3", "4", "8"] and sum(passes) == 30
    assert ["pictures", "30", "10", "10", "10"] in rows
    assert stat.S_IMODE(KeptFeatures.path().stat().st_mode) == 0o600
    assert not Ledger().account().charges and not Path("out").exists()
    colours(Path("scans"), 2, 5)  # changes two pictures
    run(*line)
    assert sum(passes) == 32
    run(*line, "--overwrite")
    assert sum(passes) == 62


def test_kept_features_are_used_up_expire_and_can_be_declined(world, monkeypatch):
    pictures, model = patients([1] * 6), world / "tiny"
    forecast_pictures(pictures, [1], model=model, keep_features=False)
    assert not KeptFeatures.path().exists()
    forecast_pictures(pictures, [1], model=model)
    summarize_pictures(pictures, 1, model=model)
    assert not KeptFeatures.path().exists()
    forecast_pictures(pictures, [1], model=model)
    later = time.time() + 8 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    summarize_pictures(patients([1] * 6, seed=1), 1, model=model)
    assert not KeptFeatures.path().exists()


def test_the_forecast_comes_from_the_owners_own_pictures(world):
    pictures = patients([1] * 150)
    table = forecast_pictures(pictures, [0.02, 8], model=world / "tiny").set_index(["method", "epsilon"])
    scores = table["balanced_accuracy"]
    assert scores["summary", 0.02] < 0.6 < 0.95 < scores["summary", 8] and scores["sealed", 0.02] < scores["sealed", 8]
    assert list(table.columns[1:]) == [f"recall_{name}" for name in COLOURS]
    muddled = pictures.remove_columns("label").add_column("label", np.arange(150) // 50)
    assert forecast_pictures(muddled, [8], model=world / "tiny")["balanced_accuracy"].max() < 0.55


def test_held_out_people_stay_whole_and_out_of_the_summary(world, passes):
    summarize_pictures(patients([3] * 40), 4, person="patient", holdout=0.5, out="out", model=world / "tiny")
    held = load_dataset("out-holdout", cache_dir="cache")["test"]
    assert 0 < len(held) == 120 - sum(passes) and not (np.bincount(held["label"]) % 3).any()
    assert stat.S_IMODE(Path("out-holdout").stat().st_mode) == 0o700


def test_what_cannot_be_summarized_is_refused_and_spends_nothing(run, world):
    patients([2, 2]).map(lambda _, row: {"patient": " " * row}, with_indices=True).save_to_disk("nameless")
    flags = "out", "--model", world / "tiny", "--epsilon", 1
    run("summarize", "nameless", *flags, "--person", "patient", fails="4 pictures name nobody")
    run("summarize", "nameless", *flags, "--person", "label", fails="another column")
    run("summarize", "nameless", *flags, "--person", "who", fails="patient")
    run("summarize", "nameless", *flags, "--classes", "cat,dog", fails="The pictures have red, green")
    run("summarize", "nameless", *flags, "--classes", "red,RED", fails="names that differ")
    run("summarize", "nameless", *flags, "--delta", 0.5, fails="δ must")
    run("summarize", "nameless", *flags, "--holdout", 1, fails="between 0 and 1")
    run("summarize", world / "encrypted", *flags, fails="already encrypted")
    run("summarize", "nameless", *flags, "--budget", 0.5, fails="budget")
    assert not Ledger().account().charges and not Path("out").exists()


@pytest.mark.parametrize(
    "damage",
    [{}, {"radius": 0}, {"centre": [0.0]}, {"check": None}, {"classes": ["a"]}, {"unit": "ward"}, {"noise": 1}],
)
def test_a_stored_summary_pools_unless_it_is_damaged(run, damage):
    shutil.copytree(STORED / "v2" / "picture_summary", "summary")
    Path("summary/release.json").write_text(json.dumps(record("summary") | damage))
    run("pool", "summary", "--out", "out", "--model", STORED / "v1" / "backbone", fails="damaged" if damage else None)


@pytest.mark.parametrize("page", ["picture-summaries", "sealed"])
def test_the_guide_runs_as_written(run, world, hub, page):
    for name in ("google/vit-base-patch16-224", "facebook/dinov2-small"):
        stand_in(hub, name, world / "tiny")
    for seed, clinic in enumerate("ab"):
        scans = patients([2] * 60, seed).rename_column("patient", "patient_id")
        names = ["glioma", "meningioma", "no_tumor"]
        scans.cast_column("label", type(scans.features["label"])(names=names)).save_to_disk(f"{clinic}/scans")
        scans[0]["image"].save(f"{clinic}/new.png")
    follow(f"docs/{page}.md", run, {"clinic A": "a", "clinic B": "b", "the provider": "provider"})
    assert json.loads(Path("a/report/report.json").read_text())["classes"].keys() >= set(names)
