import csv
import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from ppml_hf.auditing import encrypted as audit
from ppml_hf.storage.key_files import key_files
from ppml_hf.storage.locations import STOCK_MODEL
from tests.support.guides import follow, stand_in
from tests.support.samples import class_folders, photos
from tests.support.training import config, record, without_curves

pytestmark = pytest.mark.slow


def test_the_guide_runs_as_written(run, world, hub, monkeypatch):
    monkeypatch.setattr(hub, "repos", {})
    monkeypatch.setattr(audit, "COUNTS", (1,))  # the attack has tests of its own
    monkeypatch.setattr(audit, "guess_from_ciphertext", lambda *_: audit.Guess(range(49), range(768)))
    without_curves(monkeypatch)
    stand_in(hub, STOCK_MODEL, world / "tiny")
    class_folders(Path("home/scans"), 30)
    shutil.copytree("home/scans/temple", "home/new")
    class_folders(Path("home/north"), 30, 40).joinpath("temple").rename("home/north/tower")
    Image.fromarray(photos(1, 90)[0]).save("home/photo.jpg")
    Image.fromarray(photos(1, 90, 1)[0]).save("home/other-side.jpg")
    _, variables = follow("docs/pictures.md", run, {"home": "home", "the provider": "provider"})
    assert not key_files(Path("provider")) and record("provider/both")["classes"] == ["flower", "temple", "tower"]
    scored = json.loads(Path("home/scores/report.json").read_text())["count"]
    assert scored + record("provider/model")["pictures"] == 30
    assert len(list(csv.DictReader(Path("home/answers.csv").read_text().splitlines()))) == 15
    assert {entry["label"] for entry in variables["answer"]} == {"flower", "temple"}
    assert config("home/my-model")["ppml"] == config("provider/next-model")["ppml"]
