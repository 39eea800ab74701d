"""From a study file to the tables and figures of a paper, through real sites."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import ppml_hf
from ppml_hf.storage.hub.checks import check_folder
from tests.support.guides import follow

pytestmark = pytest.mark.slow
SITES = "north", "south", "west"
TREATED = "hormon=yes"
MAIN = {"exposure": "hormon", "adjust": ["age", "nodes", "size"]}


def included(frame):
    return frame.assign(site=np.arange(len(frame)) % len(SITES)).query("age >= 18 and stage != 'III'")


def cox(frame, limits, time="dtime", event="death"):
    """The treatment's estimate and error by statsmodels, with the guide's confounders where there are limits."""
    terms = pd.get_dummies(frame.site, drop_first=True).assign(treated=frame.hormon == "yes")
    if limits:
        terms["age"], terms["nodes"] = frame.age.clip(*limits["age"]) / 10, np.log2(frame.nodes.clip(*limits["nodes"]))
        sizes = {"middle": frame["size"].between(20, 49), "large": frame["size"] >= 50, "lacks": frame["size"].isna()}
        terms = terms.assign(**{name: holds for name, holds in sizes.items() if holds.any()})
    times, events = frame[time].clip(upper=3650), frame[event] * (frame[time] <= 3650)
    fitted, place = sm.PHReg(times, terms.astype(float), events, ties="efron").fit(), list(terms).index("treated")
    return fitted.params[place], fitted.bse[place]


def test_the_guide_takes_a_consortium_from_its_study_file_to_a_paper(write_study, patients, tmp_path, run, seeded):
    write_study()
    for place, folder in enumerate((*SITES, "provider")):
        Path(folder).mkdir()
        for name in ("study.yaml", "schema.yaml", "relapse.yaml"):
            shutil.copy(tmp_path / name, folder)
        if folder in SITES:
            shutil.copy(tmp_path / f"{folder}.key", Path(folder, "site.key"))
            patients.iloc[place :: len(SITES)].to_csv(Path(folder, "patients.csv"), index=False)

    def finished_by_now(*words):
        """The guide shows one turn of one site. The other sites and turns follow its provider's."""
        outcome = run(*words)
        while words[1] == "run" and ppml_hf.run_study("study.yaml", "../exchange", "paper", once=True) is None:
            for site in SITES:
                with pytest.MonkeyPatch.context() as patch:
                    patch.setenv("PPML_HF_HOME", str(Path("..", site, "home").resolve()))
                    files = f"../{site}/study.yaml", f"../{site}/patients.csv", f"../{site}/site.key"
                    ppml_hf.join_study(*files, "../exchange", once=True)
        return outcome

    outcomes, variables = follow("docs/paper.md", finished_by_now, {"north": "north", "the provider": "provider"})
    paper, cohort = Path("provider/paper"), included(patients)
    assert re.search(r"main .*hormon=yes .* ratio 0\.\d+", " ".join(str(next(iter(outcomes.values()))).split()))
    assert json.loads((paper / "study.json").read_text())["rounds"] <= 10
    assert variables["low"] < 0.6 < variables["high"] < 1

    references = {
        "main": (cohort,),
        "crude": (cohort,),
        "complete": (cohort.dropna(),),
        "relapse": (cohort, "rtime", "recur"),
    }
    for name, (rows, *outcome) in references.items():
        effects, limits = (
            json.loads((paper / "analyses" / name / f"{f}.json").read_text()) for f in ("effects", "limits")
        )
        assert list(effects) == [TREATED] and list(effects[TREATED]) == ["estimate", "low", "high", "p"]
        assert effects[TREATED]["low"] < cox(rows, limits, *outcome)[0] < effects[TREATED]["high"]
    assert list(variables["effects"]["by_menopause"]) == [f"{TREATED}:meno=before", f"{TREATED}:meno=after"]
    assert 0 < json.loads((paper / "analyses/by_menopause/analysis.json").read_text())["difference_p"] <= 1

    flow = pd.read_csv(paper / "flow.csv").fillna("")
    adults = patients.query("age >= 18")
    exact = [len(patients), len(patients) - len(adults), len(adults) - len(cohort), len(cohort)]
    assert (abs(flow.people[:4] - exact) < 4 * flow.noise[:4]).all() and flow.people[0] == flow.people[1:4].sum()
    complete = flow.query("analysis == 'complete' and step == 'analysed'").iloc[0]
    assert abs(complete.people - len(cohort.dropna())) < 4 * complete.noise

    table = pd.read_csv(paper / "table1.csv").set_index(["variable", "statistic"])
    assert table.loc[("rows", "count"), "all"] == flow.people[3]
    assert table.loc[("nodes", "median"), "standardised difference"] > 0.4
    assert set(pd.read_csv(paper / "kaplan_meier.csv").group) == {"hormon=no", TREATED}
    figures = {"effects_on_death", "effects_on_recur", "flow_diagram", "kaplan_meier_by_hormone_treatment"}
    assert {file.stem for file in (paper / "figures").iterdir()} == figures
    upload = check_folder(paper)
    assert len(upload.files) == sum(file.is_file() for file in paper.rglob("*"))
    assert not re.search("north|south", "".join(file.read_text() for file in paper.glob("**/*.csv")))


def test_include_picks_the_cohort_of_one_model_and_narrows_its_terms(write_study, patients, conduct, tmp_path):
    table = {"analyses": None, "include": {"meno": "after", "size": [20, None], "stage": ["I", "II"]}}
    model = conduct(write_study(table, epsilon=200, holdout=0), patients)
    assert [column.name for column in model.schema.released] == ["hormon", "age", "size", "nodes"]
    terms = [name for name in json.loads(model.files["effects.json"]) if "missing" not in name]
    assert terms == [TREATED, "age", "size=50 or more", "nodes"]
    counted = pd.read_csv(tmp_path / "out/table1.csv").iloc[0]
    cohort = patients.query("meno == 'after' and size >= 20 and stage != 'III'")
    assert counted[["all", TREATED]].tolist() == pytest.approx([len(cohort), sum(cohort.hormon == "yes")], abs=3)
    assert "only if menopause is after" in (tmp_path / "out/README.md").read_text()


def test_a_named_model_shares_the_rounds_and_is_validated_on_people_whom_no_analysis_saw(
    write_study, patients, conduct, tmp_path
):
    (tmp_path / "schema.yaml").write_text(
        (tmp_path / "schema.yaml").read_text().replace("patient_id: {role: person}", "")
    )
    analyses = {"main": MAIN, "relapse": MAIN | {"schema": "relapse.yaml"}}
    study = write_study({"model": "regression", "analyses": analyses}, epsilon=200, holdout=0.5)
    model = conduct(study, patients.drop(columns="patient_id"))
    loaded = ppml_hf.TableModel.from_pretrained(tmp_path / "out")
    assert loaded.predict_survival(patients.query("age >= 18"), 1825).std() > 0.05 and model.validation
    analysed = pd.read_csv(tmp_path / "out/flow.csv").query("step == 'analysed'").people
    assert np.ptp(analysed) < 6 and analysed.mean() == pytest.approx(len(included(patients)) / 2, rel=0.1)
    report = (tmp_path / "out/report.html").read_text()
    assert report.count("<h2>Table 1") == 1 and report.index("<h2>Effects on") < report.index("<h2>The model that")
    assert "analyses/relapse/effects.json" in check_folder(tmp_path / "out").files


def test_after_a_site_is_lost_the_effects_are_the_others_and_it_gets_none(write_study, patients, conduct, tmp_path):
    analyses = {"crude": {"exposure": "hormon"}, "sites": {"exposure": "hormon", "by": "site"}}
    effects = conduct(write_study({"analyses": analyses}, epsilon=50, min_sites=2, by_site=True), patients, lost=4)
    plain, error = cox(included(patients).query("site < 2"), {})
    crude = effects["crude"][TREATED]
    assert abs(crude["estimate"] - plain) < error and crude["high"] - crude["estimate"] > 1.9 * error
    assert [entry["p"] is None for entry in effects["sites"].values()] == [False, False, True]
    assert "went on without west" in (tmp_path / "out/report.html").read_text()


def test_an_analysis_of_nobody_is_undetermined_and_users_text_stays_text(write_study, patients, conduct, tmp_path):
    schema = (tmp_path / "schema.yaml").read_text().replace("label: hormone treatment", "label: '=<b>$\\x$</b>'")
    (tmp_path / "schema.yaml").write_text(schema)
    analyses = {"nobody": MAIN | {"include": {"age": [110, None]}}, "crude": {"exposure": "hormon"}}
    effects = conduct(write_study({"analyses": analyses}, epsilon=20), patients)
    assert effects["nobody"][TREATED]["estimate"] is None and effects["crude"][TREATED]["estimate"] is not None
    report = (tmp_path / "out/report.html").read_text()
    assert "The study cannot say" in report and "No model was fitted for “nobody”" in report
    assert "<b>$" not in report + (tmp_path / "out/README.md").read_text()
    assert not re.search(r'(?m)(^|,)"?=<', (tmp_path / "out/tables/effects.csv").read_text())
