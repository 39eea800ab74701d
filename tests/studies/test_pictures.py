"""A whole study of pictures, with a tiny backbone."""

import json
import shutil
import stat

import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from ppml_hf import PpmlError, run_study
from ppml_hf.models.pictures.backbone import Extractor
from tests.studies.hospitals import conduct
from tests.studies.toy import Consortium
from tests.support import samples


@pytest.mark.slow
def test_sites_that_restart_each_round_run_the_backbone_once_and_get_a_stock_model(
    tmp_path, monkeypatch, seeded, run, hub
):
    from transformers import pipeline

    samples.tiny_vit(tmp_path / "tiny")
    pictures = {"classes": ["flower", "temple"], "backbone": "tiny", "features": "final"}
    trial = Consortium(tmp_path, ["east", "south"], pictures=pictures, epsilon=50, holdout=0.25)
    samples.class_folders(tmp_path / "all", 80, splits=trial.names)
    trial.data = {site: tmp_path / "all" / site for site in trial.names}
    shutil.rmtree(trial.data["south"] / "temple")
    seen, extract = [], Extractor.__call__
    monkeypatch.setattr(Extractor, "__call__", lambda self, batch: seen.extend(batch) or extract(self, batch))

    conduct(trial, rounds=2, budget=50)
    kept = [path for path in (trial.home("east") / "studies").rglob("*") if "features" in path.parts]
    assert len(kept) > 1 and not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in kept)
    changed = next(trial.data["east"].glob("*/*.png"))
    original = changed.read_bytes()
    Image.open(changed).rotate(90).save(changed)
    with pytest.raises(PpmlError, match="has changed"):
        trial.join("east")
    changed.write_bytes(original)
    model = conduct(trial)
    assert 120 <= len(seen) <= 120 + 2  # the changed picture is seen twice more

    assert trial.join("east").ended and not any(path.exists() for path in kept)
    assert model.config.ppml_study["sites"] == trial.names
    assert json.loads((tmp_path / "model/study.json").read_text())["rounds"] <= 26
    card, classify = (tmp_path / "model/README.md").read_text(), pipeline("image-classification", "model")
    assert all(part in card for part in ("trial has 2 sites", "ε = 50", "1 colluding site", "held-out people"))
    answers = classify([Image.fromarray(pixels) for pixels in samples.photos(40, seed=9)])
    flower = [entry["score"] for answer in answers for entry in answer if entry["label"] == "flower"]
    assert roc_auc_score([0, 1] * 20, flower) > 0.7
    run("audit", "model", "--out", "audit")
    run("push", "model", "owner/scans")
    assert {"validation.json", "report.html", "study.json"} < hub.repos["model", "owner/scans"].files.keys()
    assert run_study(trial.file, trial.exchange, "model").config.id2label == model.config.id2label


@pytest.mark.slow
def test_a_hopeless_study_stops_once_it_has_counted_and_says_how_many_people_it_needs(tmp_path, seeded):
    samples.tiny_vit(tmp_path / "tiny")
    pictures = {"classes": ["flower", "temple"], "backbone": "tiny"}
    trial = Consortium(tmp_path, ["east"], pictures=pictures, epsilon=1, holdout=0.2)
    trial.data = {"east": samples.class_folders(tmp_path / "east", 48)}
    with pytest.raises(PpmlError, match=r"needs about \d+ people"):
        conduct(trial)
    assert not trial.path(3).exists()
