"""What a regression publishes, and how its model answers."""

import io
import json
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import ppml_hf
from ppml_hf.analyses.regression.wording import written_time
from ppml_hf.data.tables.column import Column
from ppml_hf.errors import PpmlError
from ppml_hf.storage.reports import page
from ppml_hf.studies.study import Study
from ppml_hf.workflows.forecast.intervals import interval_widths
from tests.support.cohorts import TRUTH, Hospitals, hospitals
from tests.support.guides import blocks, follow

pytestmark = pytest.mark.slow


@cache
def studied(kind):
    cohort = hospitals(kind, 4000, 3)
    cohort.frame.loc[::10, "marker"] = np.nan
    return cohort.frame, cohort.studied(4, model="regression")


def csv(fitted, name):
    return pd.read_csv(io.BytesIO(fitted.model.files[name]))


def test_effects_are_for_one_unit_in_json_and_ratios_in_the_csv_and_the_report():
    _, fitted = studied("classes")
    effects = json.loads(fitted.model.files["effects.json"])
    assert [name for name in effects if effects[name]["estimate"] is not None] == [*TRUTH, "marker=(missing)"]
    assert all(effects[name]["low"] < TRUTH[name] < effects[name]["high"] for name in ("age", "stage=III"))
    ratios = csv(fitted, "effects.csv").set_index("term")
    assert ratios["odds ratio, low"].age == pytest.approx(np.exp(effects["age"]["low"]), rel=1e-5)
    text = page("", "", fitted.sections)
    assert all(own in text for own in ("per 10 years", "against I", "1 / (1 + exp(−η))", "ε = 4", "<img"))


def test_table_1_lies_within_its_stated_noise_of_the_plain_figures():
    frame, fitted = studied("classes")
    table, errors = csv(fitted, "table1.csv").set_index(["variable", "statistic"]), []
    for group, own in {"all": frame, "y=0": frame[frame.y == 0], "y=1": frame[frame.y == 1]}.items():
        plain = {
            ("rows", "count"): len(own),
            ("pressure", "median"): own.pressure.median(),
            ("score", "lower quartile"): own.score.quantile(0.25),
            ("marker", "upper quartile"): own.marker.quantile(0.75),
            ("marker", "missing, %"): 100 * own.marker.isna().mean(),
            ("stage", "III, %"): 100 * (own.stage == "III").mean(),
        }
        errors += [(table[group][key] - value) / table[f"{group}, noise"][key] for key, value in plain.items()]
    assert np.abs(errors).max() < 3 and np.std(errors) > 0.3
    assert table["all"]["age (years)", "median"] == pytest.approx(frame.age.median(), abs=1)


def test_kaplan_meier_curves_and_predicted_survival_follow_the_plain_curve():
    from statsmodels.duration.survfunc import SurvfuncRight

    frame, fitted = studied("survival")
    curves = csv(fitted, "kaplan_meier.csv")
    for group, own in {"all": frame, "stage=III": frame[frame.stage == "III"]}.items():
        plain, ours = SurvfuncRight(own.days, own.y), curves[curves.group == group]
        true = np.interp(ours.time, plain.surv_times, plain.surv_prob)
        assert len(ours) > 8 and (abs(ours.survival - true) < 3 * ours.noise + 0.005).all()
        assert ours.survival.is_monotonic_decreasing and (ours.high - ours.low).max() < 0.4
        predicted = fitted.model.predict_survival(own, 2000).mean()
        assert predicted == pytest.approx(np.interp(2000, plain.surv_times, plain.surv_prob), abs=0.04)


def test_a_saved_model_predicts_a_number_and_scores_as_a_regressor():
    frame, fitted = studied("number")
    fitted.write(Path("model"))
    model = ppml_hf.TableModel.from_pretrained("model")
    predicted = model.predict(frame)
    assert np.array_equal(predicted, fitted.model.predict(frame)) and model.files == fitted.model.files
    assert model.score(frame.drop(columns="y"), frame.y) == pytest.approx(r2_score(frame.y, predicted))
    assert model.score(frame) > 0.1 and predicted.mean() == pytest.approx(frame.y.mean(), abs=0.15)
    card = Path("model/README.md").read_text()
    assert "# Linear regression of y" in card and "classifier" not in card and "probabilities" not in card


def test_a_site_or_a_time_that_the_model_does_not_know_is_refused():
    (frame, survival), (_, number) = studied("survival"), studied("number")
    for ask, reason in [
        (lambda: survival.model.predict(frame, site="north"), "by_site: true"),
        (lambda: survival.model.predict_survival(frame, 4000), "from 0 to 3650"),
        (lambda: number.model.predict_survival(frame, 5), "not one of survival"),
        (lambda: number.model.predict_proba(frame), "Call `predict`"),
    ]:
        with pytest.raises(PpmlError, match=reason):
            ask()


def test_a_columns_name_stays_text_in_the_report_and_the_spreadsheets():
    cohort, name = hospitals("classes", 1000, 1), "=<b>$年齢$"
    columns = (replace(cohort.schema.columns[0], name=name),)
    fitted = Hospitals(replace(cohort.schema, columns=columns), cohort.frame.rename(columns={"age": name})).studied(4)
    assert "<b>" not in page("", "", fitted.sections) and csv(fitted, "effects.csv").term[0] == f"'{name}"


def test_the_report_uses_the_schemas_labels_and_the_files_keep_its_names():
    cohort = hospitals("classes", 3000, 1)
    age, stage = replace(cohort.schema.columns[0], label="Age at entry"), cohort.schema.columns[-1]
    stage = replace(stage, label="Tumour stage", value_labels={"I": "early", "III": "late"})
    outcome = replace(cohort.schema.outcome, title="Relapse", value_labels={"0": "none", "1": "within a year"})
    fitted = Hospitals(replace(cohort.schema, columns=(age, stage), outcome=outcome), cohort.frame).studied(8)
    text = page("", "", fitted.sections)
    for words in ("Age at entry (years)", "Tumour stage: late", "against early", "risk of Relapse (within a year)"):
        assert words in text
    assert not re.search(r"y=1|stage=|per 1 years|\de-\d", re.sub("<img[^>]*>", "", text))
    assert "stage=III" in json.loads(fitted.model.files["effects.json"])


def guide_study(epsilon=4):
    """The guide's schema and study, with the rows of one site."""
    schema, study = (text for language, text in blocks("docs/regression.md") if language == "yaml")
    Path("schema.yaml").write_text(schema)
    sites = f"sites: {{north: {ppml_hf.study_keygen('north.key')}}}\n"
    Path("study.yaml").write_text(f"version: 1\nname: trial\nepsilon: {epsilon}\n{sites}{study}")
    frame = hospitals("survival", 3000, 1).frame.rename(columns={"y": "died"})
    frame.drop(columns=["site", "person"]).to_csv("patients.csv", index=False)
    return frame


@pytest.mark.parametrize(
    ("entry", "horizon", "clock"),
    [
        ({"label": "follow-up", "unit": "days"}, "3650 days", "follow-up (days)"),
        ({"label": "follow-up"}, "3650 (follow-up)", "follow-up"),
    ],
)
def test_a_dropped_column_gives_the_time_its_label_and_unit(entry, horizon, clock):
    cohort = hospitals("survival", 1000, 1)
    columns, outcome = (
        (cohort.schema.columns[0], Column("futime", "drop", **entry)),
        replace(cohort.schema.outcome, time="futime"),
    )
    schema = replace(cohort.schema, columns=columns, outcome=outcome)
    frame = cohort.frame.rename(columns={"days": "futime"})
    fitted = Hospitals(schema, frame).studied(8)
    fitted.model.save_pretrained("model")
    loaded, text = ppml_hf.TableModel.from_pretrained("model"), page("", "", fitted.sections)
    assert written_time(3650, loaded.schema) == horizon and len(loaded.predict_survival(frame[["age"]])) == len(frame)
    assert f"up to {horizon}" in text and f"number at risk, by {clock}" in text and "futime" not in text


def test_the_guide_runs_on_a_real_study_of_one_site(run):
    frame = guide_study()
    while ppml_hf.run_study("study.yaml", "exchange", "model", once=True) is None:
        ppml_hf.join_study("study.yaml", "patients.csv", "north.key", "exchange", once=True)
    _, variables = follow("docs/regression.md", run)
    assert json.loads(Path("model/study.json").read_text())["rounds"] <= 10
    assert json.loads(Path("model/validation.json").read_text())["concordance"]["estimate"] > 0.58
    report = Path("model/report.html").read_text()
    order = ["the time to died", "people at one site", "is higher with", "No patient", "<h2>Effects", "by treated"]
    assert sorted(order, key=report.index) == order
    assert Path("model/figures/kaplan_meier_by_treated.svg").is_file()
    assert pd.read_csv("model/tables/effects.csv").term.is_unique
    assert pd.read_csv("predictions.csv").survival.to_numpy() == pytest.approx(variables["alive"], rel=1e-5)
    assert np.corrcoef(variables["alive"], frame.age)[0, 1] < -0.5


def test_a_simulation_foretells_the_widths_that_a_study_gets():
    cohort = hospitals("classes", 3000, 3)
    cohort.schema.save("schema.yaml")
    sites = {name: ppml_hf.study_keygen(f"{name}.key") for name in "abc"}
    fields = {"version": 1, "name": "x", "epsilon": 1, "holdout": 0, "sites": sites, "table": {"schema": "schema.yaml"}}
    _, header, lines = interval_widths(Study.of(fields), cohort.rows())
    age = json.loads(cohort.studied(1).model.files["effects.json"])["age"]
    plain, at_1, at_2 = (float(lines[0][place].split("±")[1].split()[0]) for place in (1, 2, 4))
    assert header[2] == "ε = 1" and plain <= at_2 <= at_1 == pytest.approx((age["high"] - age["low"]) / 2, rel=0.25)


def test_a_code_of_0_or_1_gets_shares_and_survival_curves_like_a_category():
    cohort = hospitals("survival", 2000, 1)
    frame, column = cohort.frame.assign(old=1 * (cohort.frame.age > 70)), Column("old", "sensitive", "integer", (0, 1))
    fitted = Hospitals(replace(cohort.schema, columns=(column,)), frame).studied(8)
    shares = csv(fitted, "table1.csv").set_index("statistic")["all"]
    assert shares["1, %"] == pytest.approx(100 * frame.old.mean(), abs=1)
    assert set(csv(fitted, "kaplan_meier.csv").group) == {"all", "old=0", "old=1"}
