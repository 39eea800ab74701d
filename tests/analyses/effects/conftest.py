import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import expit

import ppml_hf
from ppml_hf.studies.study import Study
from tests.support.guides import blocks

SCHEMA, RELAPSE, STUDY = (text for language, text in blocks("docs/paper.md") if language == "yaml")
SITES = "north", "south", "west"


@pytest.fixture
def patients():
    """With the guide's columns. The ill are treated more often, and treatment lowers the hazard of death by 40%."""
    generator, count = np.random.default_rng(0), 3000
    age, nodes = np.rint(generator.normal(52, 17, count)).clip(10, 99), generator.geometric(0.3, count) - 1
    size, severity = generator.lognormal(3.1, 0.5, count).clip(1, 200), np.log2(nodes.clip(0.5))
    treated = generator.random(count) < expit(0.7 * severity - 0.8)
    hazards = np.exp(0.02 * (age - 52) + 0.35 * severity + 0.3 * (size >= 20) + np.log(0.6) * treated) / 7000
    lost, (death, relapse) = generator.uniform(1000, 7000, count), generator.exponential(1 / hazards, (2, count))
    return pd.DataFrame(
        {
            "patient_id": [f"P{number:04}" for number in range(count)],
            "hormon": np.where(treated, "yes", "no"),
            "age": age,
            "meno": np.where(age + generator.normal(0, 3, count) > 50, "after", "before"),
            "size": np.where(generator.random(count) < 0.2, np.nan, size.round()),
            "nodes": nodes,
            "stage": generator.choice(["I", "II", "III"], count, p=[0.5, 0.35, 0.15]),
            "death": 1 * (death <= lost),
            "dtime": np.ceil(np.minimum(death, lost)),
            "recur": 1 * (relapse <= lost),
            "rtime": np.ceil(np.minimum(relapse, lost)),
        }
    )


@pytest.fixture
def write_study(tmp_path):
    """Writes the guide's files, with other entries for `table` and for the study, and reads the study."""
    (tmp_path / "schema.yaml").write_text(SCHEMA)
    (tmp_path / "relapse.yaml").write_text(RELAPSE)
    keys = {site: ppml_hf.study_keygen(tmp_path / f"{site}.key") for site in SITES}

    def write(table=None, **fields):
        study = yaml.safe_load(STUDY) | {"sites": keys} | fields
        study["table"] = {name: entry for name, entry in (study["table"] | (table or {})).items() if entry is not None}
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
        return Study.of(tmp_path / "study.yaml")

    return write


@pytest.fixture
def conduct(tmp_path, seeded):
    """Runs a study to its end, with the rows dealt out to the sites in turn. `lost` leaves after so many turns."""

    def run(study, frame, lost=None, **reading):
        for turn in range(20):
            gone = [SITES[-1]] if lost is not None and turn >= lost else []
            found = ppml_hf.run_study(study, tmp_path / "exchange", tmp_path / "out", once=True, without=gone)
            if found is not None:
                return found
            for place, site in enumerate(site for site in SITES if site not in gone):
                arguments = study, frame.iloc[place :: len(SITES)], tmp_path / f"{site}.key", tmp_path / "exchange"
                ppml_hf.join_study(*arguments, once=True, account=site, budget=2 * study.epsilon, **reading)
        raise AssertionError("The study did not end.")

    return run
