import json
import shutil
from pathlib import Path

import pytest

from ppml_hf import PpmlError, sanitize_dataset, save_release
from ppml_hf.summaries.entry import pool
from tests.support.samples import STORED


@pytest.mark.parametrize("sample", ["release", "sealed"])
def test_an_unknown_kind_is_refused_by_name_everywhere(run, hub, sample):
    record = Path(shutil.copytree(STORED / "v1" / sample, "odd"), "release.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"kind": "hologram"}))
    for line in (
        "push odd owner/never",
        "audit odd --out report",
        "pool odd --out model",
        "train_ppmd odd",
    ):
        run(*line.split(), fails="unknown kind 'hologram'")
    with pytest.raises(PpmlError, match="hologram"):
        save_release("odd", "copy")
    assert not hub.requests


def test_pool_trains_on_each_kind_and_refuses_a_mix(run):
    shutil.copytree(STORED / "v1", ".", dirs_exist_ok=True)
    run("pool", "release", "--out", "tables", "--test", "table.csv")
    run("pool", "sealed", "--out", "pictures")
    assert Path("tables/metrics.json").exists() and Path("pictures/model.safetensors").exists()
    run("pool", "release", "sealed", "--out", "both", fails="each kind by itself")


def test_releases_pool_without_touching_the_disk(clinics):
    release = sanitize_dataset(clinics / "clinic1.csv", clinics / "schema.yaml", 4)
    assert pool([release, clinics / "release0"]).schema.label == "ill"
    assert [entry.name for entry in Path().iterdir()] == ["home"]
