"""A study that validates models which exist, from its file to its report."""

import json
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from datasets import Dataset, DatasetDict
from huggingface_hub import ModelCard
from PIL import Image
from transformers import (
    DeiTConfig,
    DeiTForImageClassificationWithTeacher,
    DeiTImageProcessorPil,
    ViTForImageClassification,
    pipeline,
)

import ppml_hf
from ppml_hf import PpmlError, run_study
from ppml_hf.data.tables.owner.batches import checked_rows
from ppml_hf.studies.study import Study
from ppml_hf.validation.owner.pictures import AnsweredPictures
from ppml_hf.validation.owner.tables import scored_rows
from ppml_hf.validation.predicting import PictureRunner
from tests.studies import hospitals
from tests.studies.toy import NAMES, Consortium
from tests.support import samples

pytestmark = pytest.mark.usefixtures("seeded")

SCHEMA = (
    hospitals.SCHEMA
    + """\
  risk: {role: sensitive, type: real, bounds: [0, 1]}
  points: {role: sensitive, type: integer, bounds: [0, 20]}
  sex: {role: sensitive, type: category, values: [F, M]}
"""
)
FIVE = [*NAMES, "youth"]  # of which one may be lost
CLASSES = ["flower", "temple"]
LABELS = {"LABEL_0": "flower", "LABEL_1": "temple"}


def patients(count, seed=0):
    frame, generator = hospitals.patients(count, seed, ill=0.3), np.random.default_rng([seed, 1])
    logits = 0.05 * (frame.glucose - 125) + generator.normal(0, 1.5, count)
    points = (frame.age / 5 + generator.normal(0, 4, count)).round().clip(0, 20)
    return frame.assign(risk=1 / (1 + np.exp(-logits)), points=points, sex=generator.choice(["F", "M"], count))


@pytest.fixture(scope="module")
def risk_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("risk")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PPML_HF_HOME", str(folder / "home"))
        schema = ppml_hf.Schema.from_dict(
            yaml.safe_load(hospitals.SCHEMA.replace("No", "'No'").replace("Yes", "'Yes'"))
        )
        ppml_hf.pool([ppml_hf.summarize_table(hospitals.patients(2000, 99), schema, epsilon=8)]).save_pretrained(
            folder / "model"
        )
    return str(folder / "model")


def tables(root, validate, names=NAMES[:3], people=400, schema=SCHEMA, table=None, **fields):
    trial = Consortium(
        root, names, schema, table={"schema": "schema.yaml", "validate": validate, **(table or {})}, **fields
    )
    trial.data = {site: patients(people, seed) for seed, site in enumerate(trial.names)}
    return trial


def conduct(trial, lost=(), after=0):
    """Those who are `lost` answer so many rounds."""
    for round in count():
        gone = lost if round > after else ()
        if result := run_study(trial.file, trial.exchange, "out", once=True, without=lost if round > after + 1 else ()):
            return result
        trial.join_all(gone)


def holds(found, exact):
    return found.low <= exact <= found.high


@pytest.mark.slow
def test_a_model_and_two_columns_are_ranked_reported_and_pushed(tmp_path, risk_model, hub):
    models = {"old": {"column": "risk"}, "ours": risk_model, "points": {"column": "points"}}
    trial = tables(tmp_path, models, FIVE, 300, table={"by": "sex", "specificity": 0.8}, by_site=True, epsilon=8)
    result, everyone, out = conduct(trial), pd.concat(trial.data.values()), Path("out")

    exact = ppml_hf.evaluate_table(risk_model, everyone, by="sex", specificity=0.8)
    ours = result.models["ours"]
    assert [name for name, found in ours.scores.items() if not holds(found, exact.scores[name])] == []
    assert all(holds(ours.groups["sex"][sex].scores["auc"], exact.groups[sex].auc) for sex in "FM")
    assert list(ours.groups["site"]) == trial.names
    assert result.ranking == ["ours", "old", "points"]
    assert result.differences["ours"].low > 0 > result.differences["points"].high
    assert "calibration_slope" in result.models["old"].scores and not result.models["points"].net_benefit
    assert result.models["points"].scores.keys() == {"auc", "sensitivity_at_specificity"}

    record = json.loads((out / "study.json").read_text())
    assert (record["rounds"], record["holdout"]) == (3, 0)
    assert all(trial.account(site).total == pytest.approx(8, abs=0.01) for site in trial.names)
    assert (
        json.loads((out / "models/ours/validation.json").read_text())["auc"]["estimate"] == ours.scores["auc"].estimate
    )
    page = (out / "report.html").read_text()
    assert all(part in page for part in ("ours is better than old", "at 80% specificity", "By sex", "By site"))
    assert {"ranking", "net_benefit", "roc_and_calibration"} == {file.stem for file in out.glob("figures/*.svg")}
    assert {"ranking", "scores", "net_benefit", "by_sex", "by_site"} == {file.stem for file in out.glob("tables/*.csv")}

    results = {own.metric_type: own for own in ModelCard.load(out / "models/ours/README.md").data.eval_results}
    assert results["roc_auc"].metric_value == pytest.approx(ours.scores["auc"].estimate, abs=1e-4)
    assert results["roc_auc"].dataset_args["epsilon"] == 8

    ppml_hf.push("out", "owner/scores")
    pushed = hub.repos["model", "owner/scores"].files
    assert pushed.keys() >= {file.relative_to(out).as_posix() for file in out.rglob("*") if file.is_file()}
    assert not any(risk_model.encode() in content for content in pushed.values())


@pytest.mark.slow
@pytest.mark.parametrize(("after", "covered"), [(1, 4), (2, 5)])
def test_the_report_says_whose_people_the_scores_cover_when_a_site_is_lost(tmp_path, after, covered):
    trial = tables(tmp_path, {"old": {"column": "risk"}}, FIVE, 200, by_site=True, epsilon=8)
    found = conduct(trial, trial.names[-1:], after).first
    assert list(found.groups["site"]) == trial.names[:covered]
    assert found.people.estimate == pytest.approx(200 * covered, abs=30)
    assert f"people at {covered} sites" in Path("out/report.html").read_text()


@pytest.mark.slow
def test_a_trained_models_validation_has_groups_and_net_benefit_too(tmp_path):
    table = {"schema": "schema.yaml", "model": "regression", "by": "sex", "specificity": 0.8}
    trial = Consortium(tmp_path, NAMES[:2], SCHEMA, table=table, holdout=0.5, epsilon=8)
    trial.data = {site: patients(600, seed) for seed, site in enumerate(trial.names)}
    found = conduct(trial).validation
    assert [group.people.estimate for group in found.groups["sex"].values()] == pytest.approx([300, 300], abs=50)
    assert all(part in Path("out/report.html").read_text() for part in ("Net benefit", "By sex", "80% specificity"))
    assert "roc_auc" in {own.metric_type for own in ModelCard.load("out/README.md").data.eval_results}


def test_include_narrows_the_people_who_validate(tmp_path):
    trial = tables(tmp_path, {"old": {"column": "risk"}}, NAMES[:1], 600, table={"include": {"sex": ["F"]}}, epsilon=8)
    women = (trial.data[NAMES[0]].sex == "F").sum()
    assert conduct(trial).first.people.estimate == pytest.approx(women, abs=10)
    assert "A record is included only if" in Path("out/README.md").read_text()


def test_no_site_is_named_in_a_score_or_answers_by_site_unless_the_file_says_so(tmp_path):
    trial = tables(tmp_path, {"old": {"column": "risk"}})
    assert trial.study.groupings == []
    with pytest.raises(PpmlError, match="needs `by_site: true`"):
        _ = Study.of(trial.copy(table=trial.fields["table"] | {"by": "site"})).digest


def test_the_dry_runs_say_what_is_agreed_and_how_wide_the_intervals_will_be(tmp_path, risk_model, run):
    trial = tables(tmp_path, {"ours": risk_model, "old": {"column": "risk"}}, table={"by": "sex"})
    patients(600).to_csv("rows.csv", index=False)
    site = trial.names[0]
    said = " ".join(
        run(
            "study", "join", trial.file, "rows.csv", "--key", trial.key(site), "--exchange", "x", "--dry-run"
        ).out.split()
    )
    assert all(part in said for part in ("Nothing is trained", "old (the column risk)", "again by sex"))
    ((_, header, lines),) = ppml_hf.simulate_study(trial.file, "rows.csv", epsilons=[0.5], repeats=2).sections
    assert [line[0] for line in lines] == ["old", "ours", "ours less old", "old, sex F", "old, sex M"]
    assert header[2:] == ["ε = 0.5", "ε = 4 (yours)"]
    assert float(lines[0][2].strip("± %")) > float(lines[0][3].strip("± %"))


def test_the_digest_covers_the_weights_and_the_order_but_not_where_a_model_lies(tmp_path, risk_model):
    def digest(models):
        fields = trial.fields | {"table": {"schema": "schema.yaml", "validate": models}}
        (tmp_path / "other.yaml").write_text(yaml.safe_dump(fields, sort_keys=False))
        return Study.of(tmp_path / "other.yaml").digest

    old = {"old": {"column": "risk"}}
    trial = tables(tmp_path, old)
    shutil.copytree(risk_model, tmp_path / "copy")
    agreed = digest({"ours": risk_model} | old)
    assert digest({"ours": "copy"} | old) == agreed != digest(old | {"ours": "copy"})
    record = json.loads((tmp_path / "copy/table_model.json").read_text())
    (tmp_path / "copy/table_model.json").write_text(json.dumps(record | {"prevalence": [0.5, 0.5]}))
    assert digest({"ours": "copy"} | old) != agreed


@pytest.mark.parametrize(
    ("table", "schema", "message"),
    [
        ({"validate": {"a": {"column": "rsk"}}}, ("", ""), "no column 'rsk'"),
        ({"validate": {"a": {"column": "sex"}}}, ("", ""), "must be a number"),
        ({"validate": {"a": {"column": "risk"}}}, ("positive: Yes\n", ""), "needs `positive`"),
        ({"validate": {"a": {"column": "risk", "model": "x"}}}, ("", ""), "either a `model` or a `column`"),
        ({"validate": {"../a": {"column": "risk"}}}, ("", ""), "becomes a folder's"),
        ({"validate": dict.fromkeys("abcdefghi", "x/y")}, ("", ""), "from 1 to 8 models"),
        ({"by": "age"}, ("", ""), "a number with `cuts"),
        ({"model": "regression"}, ("", ""), "leave out `model`"),
        ({}, ("  glucose:", "  sugar:"), "reads glucose, which the study's schema lacks"),
        ({}, ("real, bounds: [0, 400]", "category, values: [low, high]"), "takes it as real"),
        ({}, ("[No, Yes]\npositive: Yes", "[well, ill]\npositive: ill"), "no label for well, ill"),
        ({}, ("label: ill", "label: died"), "predicts 'ill', but the study's outcome is 'died'"),
        ({}, ("classes: [No, Yes]\npositive: Yes", "outcome: {type: number, bounds: [0, 9]}"), "of type classes"),
    ],
)
def test_a_mistake_in_a_table_study_is_refused_before_the_exchange_is_touched(
    tmp_path, risk_model, table, schema, message
):
    with pytest.raises(PpmlError, match=message):
        trial = tables(tmp_path, {"ours": risk_model}, schema=SCHEMA.replace(*schema), table=table)
        run_study(trial.file, trial.exchange, "out", once=True)
    assert not (tmp_path / "exchange").exists()


def test_a_validation_holds_nobody_out(tmp_path):
    with pytest.raises(PpmlError, match="holds nobody out"):
        tables(tmp_path, {"old": {"column": "risk"}}, holdout=0.2)


def exact(trial, frame):
    return scored_rows(trial.study, checked_rows(frame, trial.study.schema)).scored


def test_a_row_without_a_score_is_left_out_for_every_model_and_reverse_turns_a_score(tmp_path, risk_model):
    trial = tables(tmp_path, {"ours": risk_model, "a": {"column": "risk"}, "b": {"column": "risk", "reverse": True}})
    frame = patients(300)
    frame.loc[::10, "risk"] = None
    found = exact(trial, frame)
    assert [len(scored) for scored in found.values()] == [270] * 3
    assert found["a"].auc == pytest.approx(1 - found["b"].auc) and found["a"].auc > 0.7


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["number", "survival"])
def test_a_regression_of_a_number_or_of_survival_is_scored_as_by_evaluate(tmp_path, kind):
    outcomes = {
        "number": ("label: days\noutcome: {type: number, bounds: [0, 50]}", "mean_absolute_error"),
        "survival": (
            "label: ill\nclasses: [No, Yes]\npositive: Yes\noutcome: {type: survival, time: days, horizon: 10}",
            "concordance",
        ),
    }
    written, score = outcomes[kind]
    schema = hospitals.SCHEMA.replace("label: ill\nclasses: [No, Yes]\npositive: Yes", written)
    frame = hospitals.patients(800, ill=0.6)
    frame["days"] = (np.random.default_rng(0).uniform(500, 1500, 800) / frame.glucose).round(2)
    for folder in ("trained", "validated"):
        (tmp_path / folder).mkdir()
    trial = Consortium(tmp_path / "trained", NAMES[:1], schema, epsilon=8)
    trial.data[NAMES[0]] = frame
    model = hospitals.conduct(trial)
    trial = tables(tmp_path / "validated", {"m": str(Path("model").absolute())}, NAMES[:1], schema=schema, epsilon=8)
    trial.data[NAMES[0]] = frame
    assert holds(conduct(trial).first.scores[score], ppml_hf.evaluate_table(model, frame).scores[score])


def test_a_column_in_other_units_than_the_models_is_refused(tmp_path, risk_model):
    frame = patients(300)
    with pytest.raises(PpmlError, match="other units"):
        exact(tables(tmp_path, {"ours": risk_model}), frame.assign(glucose=frame.glucose / 18))


def test_stretches_of_follow_up_give_one_answer_for_each_person(tmp_path):
    schema = SCHEMA.replace("columns:", "outcome: {type: survival, time: stop, entry: start, horizon: 10}\ncolumns:")
    trial, generator = tables(tmp_path, {"old": {"column": "risk"}}, schema=schema), np.random.default_rng(0)
    whole = patients(200).assign(start=0.0, stop=generator.uniform(1, 14, 200))
    middle = whole.stop / 2
    parted = pd.concat([whole.assign(start=middle, risk=0.5), whole.assign(stop=middle, ill="No")])
    assert exact(trial, parted)["old"].scores == pytest.approx(exact(trial, whole)["old"].scores)


def classifier(folder, labels=2, seed=0, **config):
    """Its answers differ between pictures."""
    samples.tiny_vit(folder)
    torch.manual_seed(seed)
    model = ViTForImageClassification.from_pretrained(folder, num_labels=labels, ignore_mismatched_sizes=True, **config)
    torch.nn.init.normal_(model.classifier.weight)
    model.save_pretrained(folder)
    return str(folder)


def photographs(count, seed=0):
    """Each person has two."""
    images = [Image.fromarray(pixels) for pixels in samples.photos(count, seed=seed)]
    people = [f"S{seed}P{2 * (row // 4) + row % 2}" for row in range(count)]
    views = ["AP" if row % 8 < 4 else "PA" for row in range(count)]
    return Dataset.from_dict({"image": images, "label": CLASSES * (count // 2), "patient_id": people, "view": views})


def pictures(root, validate, names=NAMES[:2], **terms):
    return Consortium(root, names, pictures={"classes": CLASSES, "validate": validate, **terms}, epsilon=8)


@pytest.mark.slow
def test_picture_models_run_once_and_agree_with_evaluate(tmp_path, monkeypatch):
    ours = classifier(tmp_path / "ours", id2label=dict(enumerate(CLASSES)))
    theirs = {"model": classifier(tmp_path / "theirs", seed=1), "labels": LABELS}
    trial = pictures(tmp_path, {"ours": ours, "theirs": theirs}, by="view", groups=["AP", "PA"])
    trial.data = {site: photographs(160, seed) for seed, site in enumerate(trial.names)}
    seen, probabilities = [], PictureRunner.probabilities
    monkeypatch.setattr(
        PictureRunner, "probabilities", lambda own, inputs: seen.extend(inputs) or probabilities(own, inputs)
    )
    found = conduct(trial).models["ours"]
    assert len(seen) <= 2 * 320

    everyone = Dataset.from_list([row for data in trial.data.values() for row in data])
    scores = ppml_hf.evaluate(ours, everyone)
    assert found.people.estimate == pytest.approx(len(scores), abs=15) and len(scores) == 160
    assert holds(found.scores["auc"], scores.auc) and holds(found.scores["balanced_accuracy"], scores.balanced_accuracy)
    assert found.groups["view"]["AP"].people.estimate == pytest.approx(80, abs=15)


def answers(trial, data):
    found = AnsweredPictures.of(trial.study, data, {}, None)
    return found.probabilities["m"], found.examples(trial.study, slice(None)).scored["m"]


def test_labels_are_joined_or_left_out_and_the_test_split_validates(tmp_path):
    model, data = classifier(tmp_path / "m", 4), photographs(8)
    trial = pictures(tmp_path, {"m": {"model": model, "labels": LABELS | {"LABEL_2": "temple", "LABEL_3": None}}})
    chances, _ = answers(trial, DatasetDict(train=photographs(4, 1), test=data))
    own = ppml_hf.pipeline(model)(data[0]["image"], top_k=4)
    flower, temple, other, _ = (answer["score"] for answer in sorted(own, key=lambda answer: answer["label"]))
    assert len(chances) == 8 and chances[0, 0] == pytest.approx(flower / (flower + temple + other), abs=0.03)


def test_a_model_with_two_heads_and_a_cropping_processor_answers_as_in_transformers(tmp_path):
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    torch.manual_seed(0)
    config = DeiTConfig(**sizes, image_size=32, initializer_range=0.15, id2label=dict(enumerate(CLASSES)))
    DeiTForImageClassificationWithTeacher(config).save_pretrained(tmp_path / "m")
    DeiTImageProcessorPil(size=64, crop_size=32).save_pretrained(tmp_path / "m")
    data = photographs(8)
    stock = pipeline(
        "image-classification",
        DeiTForImageClassificationWithTeacher.from_pretrained(tmp_path / "m"),
        image_processor=DeiTImageProcessorPil.from_pretrained(tmp_path / "m"),
    )
    expected = [next(own["score"] for own in found if own["label"] == "flower") for found in stock(list(data["image"]))]
    assert np.ptp(expected) > 0.1
    assert answers(pictures(tmp_path, {"m": "m"}), data)[0][:, 0] == pytest.approx(expected, abs=0.02)


def test_one_sigmoid_serves_two_classes_and_a_finding_counts_on_any_picture(tmp_path):
    model, data = classifier(tmp_path / "m", 3, problem_type="multi_label_classification"), photographs(8)
    chances, _ = answers(pictures(tmp_path, {"m": {"model": model, "labels": {"LABEL_1": "temple"}}}), data)
    (tmp_path / "findings").mkdir()
    trial = pictures(tmp_path / "findings", {"m": {"model": model, "labels": LABELS}}, findings=True)
    each, scored = answers(trial, data)
    assert np.allclose(chances, np.c_[1 - each[:, 1], each[:, 1]])
    assert np.allclose(scored.probabilities[0], each[[0, 2]].max(0))


@pytest.mark.parametrize(
    ("entry", "terms", "message"),
    [
        ({}, {}, "no label for flower, temple. The model's labels are LABEL_0"),
        ({"labels": LABELS}, {}, "can answer LABEL_2"),
        ({"labels": {"flower": "LABEL_0"}}, {}, "stands on the left"),
        ({"labels": {"LABEL_0": "rose"}}, {}, "not among the study's classes"),
        ({}, {"by": "view"}, "as in `groups:"),
        ({}, {"features": "middle"}, "leave out `features`"),
    ],
)
def test_a_mistake_in_a_picture_study_is_refused_with_its_file(tmp_path, entry, terms, message):
    with pytest.raises(PpmlError, match=message):
        _ = pictures(tmp_path, {"m": {"model": classifier(tmp_path / "m", 3), **entry}}, **terms).study.digest


def test_a_model_that_gives_no_answers_is_refused_before_a_site_joins(tmp_path):
    model = ViTForImageClassification.from_pretrained(classifier(tmp_path / "m"))
    model.classifier.bias.data[:] = torch.nan
    model.save_pretrained(tmp_path / "m")
    trial = pictures(tmp_path, {"m": {"model": "m", "labels": LABELS}})
    trial.data[site := trial.names[0]] = photographs(8)
    with pytest.raises(PpmlError, match="trial on invented data"):
        trial.join(site)
    assert not trial.path(0, site).exists() and not trial.account(site).charges
