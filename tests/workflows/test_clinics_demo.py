import json
from pathlib import Path

import pytest
from PIL import Image

from ppml_hf import PpmlError
from ppml_hf.workflows.demos import studies as demo


@pytest.mark.slow
def test_clinics_run_a_study_between_processes_and_the_users_ledger_is_untouched(run, monkeypatch):
    for name, value in {"CLINICS": ("a", "b"), "PATIENTS": 3000, "EPSILON": 8, "REPEATS": 1, "SITES": (1, 3)}.items():
        monkeypatch.setattr(demo, name, value)
    run("demo-clinics", "--out", "out")
    assert json.loads(Path("out/model/study.json").read_text())["sites"] == ["a", "b"]
    assert json.loads(Path("out/model/validation.json").read_text())["auc"]["estimate"] > 0.8
    effects = json.loads(Path("out/model/effects.json").read_text())
    assert all(effects[term]["estimate"] is not None for term in demo.TRUE_EFFECTS)
    assert effects["stage=III"]["low"] > 0
    main, crude = (
        json.loads(Path(f"out/model/analyses/{name}/effects.json").read_text()) for name in ("main", "crude")
    )
    assert main[demo.TREATED]["high"] < min(0, crude[demo.TREATED]["low"])
    assert Image.open("out/chart.png").width > 500 and not Path("home").exists()
    run("demo-clinics", "--out", "out", fails="--overwrite")


@pytest.mark.slow
def test_a_party_that_fails_ends_the_demo_with_its_reason():
    with pytest.raises(PpmlError, match=r"provider stopped: .*absent\.yaml"):
        demo._run_all({"provider": ["study", "run", "absent.yaml", "--exchange", "e", "--out", "m"]}, Path.cwd())
