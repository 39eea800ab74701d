import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

from ppml_hf import Key
from ppml_hf.auditing import encrypted as audit
from ppml_hf.storage.key_files import key_files
from ppml_hf.workflows.demos import encrypted as demo
from ppml_hf.workflows.table1 import exhibits
from tests.support.samples import all_bytes
from tests.support.training import without_curves

pytestmark = pytest.mark.slow
SAVE = Figure.savefig


def test_the_demo_keeps_its_key_from_the_provider(run, world, monkeypatch):
    digits = load_digits()
    monkeypatch.setattr(demo, "load_digits", lambda: SimpleNamespace(images=digits.images, target=digits.target[:30]))
    monkeypatch.setattr(demo, "TRAINING_PICTURES", 20)
    without_curves(monkeypatch)
    outcome = run("train_vit", "--model_name_or_path", world / "tiny", "--image_size", 32, "--max_steps", 2)
    home = Path("outputs/demo")
    (key,) = key_files(home)
    assert key.parent.name == "owner" and Key.load(key).secret.hex().encode() not in all_bytes(home / "provider")
    assert (home / "owner/sheet.png").exists() and outcome.out.count(" is read as ") == 10


def test_the_experiment_trains_seven_rows_merges_and_resumes(run, world, monkeypatch):
    without_curves(monkeypatch)
    monkeypatch.setattr(audit, "COUNTS", (1,))
    monkeypatch.setattr(audit, "guess_from_ciphertext", lambda *_: audit.Guess(range(4), range(768)))
    monkeypatch.setattr(Figure, "savefig", lambda _, path, **options: path.touch())  # drawn once, below
    Path("c.yaml").write_text(f"dataset: {world / 'plain'}\nmodel_name_or_path: {world / 'tiny'}\nmax_steps: 1\n")
    part = run("reproduce_table1", "c.yaml", "--output_dir", "part", "--rows", "0-0", "196-0")
    assert part.out.count("Training on") == 2 and "--rows 196-768 120-500" in part.err
    shutil.copytree("part/rows", "out/rows")
    assert not key_files(Path("out"))
    run("reproduce_table1", "c.yaml", "--output_dir", "out", "--max_steps", 2, fails="another max_steps")
    run("reproduce_table1", "c.yaml", "--output_dir", "out")
    assert len(list(Path("out").glob("*/run-1"))) == 5
    first = json.loads(Path("out/results.json").read_text())["rows"]
    assert [row["fixed_pixels"] for row in first] == [768, 0, 500, 768, 350, 0, 0] and first[-1]["adapted"]
    for run_folder in Path("out").glob("*/run-1"):
        assert (
            json.loads((run_folder / "model/run.json").read_text())["key_id"] == Key.load(run_folder / "owner.key").id
        )
    monkeypatch.setattr(Figure, "savefig", SAVE)
    Path("out/rows/0-768.1.json").unlink()
    Path("out/0-768/run-1/model/eval_results.json").unlink()
    assert run("reproduce_table1", "c.yaml", "--output_dir", "out").out.count("Training on") == 1
    assert all(Path("out", name).stat().st_size for name in exhibits.FILES)


def test_the_experiment_never_replaces_a_file_that_it_did_not_write(run, world):
    Path("mine").mkdir()
    Path("mine/table.md").write_text("my own")
    run("reproduce_table1", "--dataset", world / "plain", "--output_dir", "mine", fails="table.md")
    assert all_bytes(Path("mine")) == b"table.mdmy own"
