"""The protocol's proof asks the same of every site: a public verdict, and a bound on one person, whatever the question.

No kind of question is listed here. Honest planners are overheard in each kind of study, and every site is then asked
what any of them asked, bent field by field. A kind that none of them asks fails the first test.
"""

import json
import math
import tracemalloc
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import yaml
from datasets import Dataset
from PIL import Image

from ppml_hf import PpmlError, Schema, pool, sanitize_dataset
from ppml_hf.analyses.choice import analysis_of
from ppml_hf.analyses.effects.planner import plan_paper
from ppml_hf.analyses.head.planner import plan_pictures
from ppml_hf.analyses.head.site import PictureSite
from ppml_hf.analyses.owner import gate
from ppml_hf.analyses.owner.answering import answer_at_home
from ppml_hf.analyses.rounds import Check
from ppml_hf.data.tables.rows import typed_rows
from ppml_hf.data.tables.source import open_table
from ppml_hf.privacy.owner.gaussian import SimulatedGaussian
from ppml_hf.storage.records import encoded
from ppml_hf.studies.owner.cohort import Seat
from ppml_hf.studies.study import Study
from ppml_hf.validation.planner import Reporting, plan_validation
from ppml_hf.validation.provider.result import plan as plan_comparison
from tests.studies.toy import Consortium
from tests.support import features, questions, samples

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::RuntimeWarning")]

SEED, DRAWS = 0, 40  # for each kind of question at each kind of site
EPSILON, SITES, PEOPLE = 8, 3, 400
NAMES = "age", "glucose", "ward", "days", "ill", "patient", "East", "unheard of"
# A cohort is named by whom it holds. "often" is a person with many rows, and "odd" one with extreme cells. "first" and
# "second" have one row each: a matrix of a single row is multiplied in another order than any other.
COHORTS = (), ("odd",), ("usual",), ("usual", "often"), ("usual", "odd"), ("second",), ("first", "second")
NEIGHBOURS = (0, 1), (0, 5), (2, 3), (2, 4), (5, 6)
NOBODY, USUAL = 0, 2


@dataclass
class Sites:
    """Sites with the same public terms, one for each of COHORTS."""

    cohorts: list
    overheard: list = field(default_factory=list)

    @property
    def questions(self):
        return self.cohorts[USUAL].questions

    def cost(self, question):
        return self.cohorts[USUAL].cost(question)

    def answer(self, asked):
        self.overheard += asked
        return self.cohorts[USUAL].answer(asked)

    def overhear(self, planner):
        noise = SimulatedGaussian(EPSILON, seed=0)
        return answer_at_home(planner(noise.scale(1, 1)), [self] * SITES, noise)


def group_of(person):
    return "usual" if person.startswith("P") else person


def cohorts(study, data, stack, held_out):
    """All read the same data, and put their cohort on their side."""
    for groups in COHORTS:

        def side(people, groups=groups):
            return np.array([(group_of(person) in groups) == held_out for person in people], bool)

        yield stack.enter_context(analysis_of(study).open_cohort(study, data, Seat(0, side), {}))


def validating(study, data, stack):
    sites = Sites([cohort.training for cohort in cohorts(study, data, stack, False)])
    sites.overhear(lambda noise: plan_comparison(study, noise))
    return sites


def studied(study, data, stack):
    """The training sites and the held-out ones."""
    training = Sites([cohort.training for cohort in cohorts(study, data, stack, False)])
    held_out = Sites([cohort.held_out for cohort in cohorts(study, data, stack, True)])
    fitted = training.overhear(lambda noise: analysis_of(study).plan(study, noise))
    held_out.overhear(lambda noise: plan_validation(fitted.scorer, fitted.scale, PEOPLE, noise, Reporting.of(study)))
    return training, held_out


def patients():
    """The unusual people come first, so that all others change their places with them."""
    generator = np.random.default_rng(0)
    ids = (
        ["odd"] * 4
        + ["often"] * 37
        + ["first", "second"]
        + [f"P{number % PEOPLE}" for number in range(PEOPLE * 3 // 2)]
    )
    ill = generator.random(len(ids)) < 0.3
    frame = pd.DataFrame(
        {
            "patient": ids,
            "age": generator.normal(45 + 15 * ill, 10).round(),
            "glucose": generator.normal(100 + 40 * ill, 18).round(1),
            "ward": generator.choice(["East", "West", "South"], len(ids)),
            "days": generator.exponential(np.where(ill, 200, 600)).round().clip(1, 2000),
            "ill": np.where(ill, "Yes", "No"),
        }
    )
    frame.loc[:3, ["age", "glucose", "days"]] = [110, 1e300, 1e15], [0, -1e300, 1e-300], [np.nan, 0, 1], [110, 1e4, 730]
    frame.loc[:3, "ward"] = "East", None, "unheard of", "South"
    frame.loc[4:40, ["age", "glucose", "ward", "days", "ill"]] = 110, 400, "South", 2000, "No"
    return frame.assign(start=frame.days * generator.choice([0, 0.1, 0.5], len(ids)))


def unjudged_rows(frame, schema):
    """A site's bound must not rest on what the reader would refuse."""
    return typed_rows(open_table(frame, schema=schema), schema)


def table_study(root, outcome, model, validate=None):
    columns = {
        "patient": {"role": "person"},
        "age": {"role": "sensitive", "type": "integer", "bounds": [0, 110]},
        "glucose": {"role": "sensitive", "type": "real", "bounds": [0, 9999]},
        "ward": {"role": "sensitive", "type": "category", "values": ["East", "West", "South"]},
    }
    label = {"label": "ill", "classes": ["No", "Yes"], "positive": "Yes"}
    if outcome == "classes":
        columns["days"] = {"role": "sensitive", "type": "real", "bounds": [0, 2000]}
    elif outcome == "number":
        label = {"label": "days", "outcome": {"type": "number", "bounds": [0, 2000]}}
    else:
        label["outcome"] = {"type": "survival", "time": "days", "horizon": 730}
    if outcome == "late entry":
        label["outcome"]["entry"] = "start"
    schema = yaml.safe_dump({"version": 1, **label, "columns": columns})
    if validate:
        table = {"schema": "schema.yaml", "validate": validate, "by": "ward"}
        return Consortium(root, schema=schema, table=table, epsilon=EPSILON, by_site=True).study
    table = {"schema": "schema.yaml", "model": model}
    return Consortium(root, schema=schema, table=table, epsilon=EPSILON, holdout=0.5).study


def analysing(root, stack):
    """With criteria, groups, periods, a second outcome, and exposures that some rows lack."""
    fields = table_study(root, "late entry", None)
    stay = fields.schema.to_dict() | {"label": "days", "classes": [], "positive": None}
    stay["outcome"] = {"type": "number", "bounds": [0, 2000]}
    analyses = {
        "time": {"exposure": "glucose", "adjust": ["age"], "by": "time", "complete_cases": True},
        "sites": {"exposure": "age", "by": "site", "include": {"ward": ["East", "South"]}},
        "stay": {"exposure": "ward", "adjust": ["age"], "schema": stay},
    }
    table = {"schema": str(root / "schema.yaml"), "include": {"age": [20, None]}, "analyses": analyses}
    agreed = {"version": 1, "name": "x", "epsilon": EPSILON, "by_site": True, "sites": fields.sites, "table": table}
    study = Study.of(agreed)

    def site_of(groups):
        seat = Seat(0, lambda people: np.array([group_of(person) not in groups for person in people], bool))
        return stack.enter_context(analysis_of(study).open_cohort(study, patients(), seat, {})).training

    sites = Sites(list(map(site_of, COHORTS)))
    sites.overhear(lambda noise: plan_paper(study.plan, study.names, noise))
    return sites


def network(folder):
    """A model whose answers come from matrix products."""
    schema = Schema.declare("ill", ["No", "Yes"], {"age": (0, 110), "glucose": (0, 9999)}, "Yes")
    rows = patients().iloc[43:].drop_duplicates("patient")[["age", "glucose", "ill"]]
    model = pool([sanitize_dataset(rows, schema, epsilon=8)])
    replace(model, best="mlp").save_pretrained(folder)
    return str(folder)


def pictures(findings):
    ids = ["odd"] + ["often"] * 4 + ["first", "second"] + [f"P{number}" for number in range(40)]
    choices = [["flower"], ["temple"], ["flower", "temple"]] if findings else ["flower", "temple"]
    labels = [choices[row % len(choices)] for row in range(len(ids))]
    images = [Image.fromarray(pixels) for pixels in samples.photos(len(ids), samples.SIZE)]
    views = [("AP", "PA", "")[row % 3] for row in range(len(ids))]
    return Dataset.from_dict({"image": images, "label": labels, "patient_id": ids, "view": views})


def picture_study(root, backbone, findings):
    terms = {"classes": ["flower", "temple"], "backbone": str(backbone), "findings": findings}
    return Consortium(root, pictures=terms | BY_VIEW, epsilon=EPSILON, holdout=0.5).study


def picture_validation(root, model):
    labels = {f"LABEL_{number}": ("flower", "temple")[number % 2] for number in range(5)}
    models = {"one": {"model": str(model), "labels": labels}, "two": {"model": str(model), "labels": labels}}
    return Consortium(root, pictures={"classes": ["flower", "temple"], "validate": models} | BY_VIEW).study


def invented_features(findings):
    """Wide and many enough for a matrix product to take other paths for other rows."""
    generator, classes, width = np.random.default_rng(0), 5, 72
    means = generator.normal(size=(classes, width)) + 2
    odd = np.array([np.nan, np.inf, 3e38, 0, 1e-40])[:, None] * np.ones(width)
    groups = np.array(["odd"] * len(odd) + ["often"] * 37 + ["first", "second"] + ["usual"] * 150)
    labels = np.arange(len(groups)) % classes
    values = means[labels] + generator.normal(size=(len(groups), width))
    values[groups == "odd"], values[groups == "often"] = odd, -5 * means[0]
    people = np.select([groups == "odd", groups == "often"], [0, 1], np.arange(len(groups)))
    examples = features.examples(values, np.tri(classes)[labels] if findings else labels, people)
    directions = np.linalg.qr(generator.normal(size=(width, width)))[0]
    task = features.task(classes, generator.normal(size=(2, width)), directions, findings, layers=(0, 5))
    sites = Sites([PictureSite(task, examples, np.flatnonzero(np.isin(groups, cohort))) for cohort in COHORTS])
    sites.overhear(lambda noise: plan_pictures(task, noise, sites=SITES))
    if findings:  # a summary at home asks a kind of its own
        sites.overhear(lambda noise: plan_pictures(task, noise))
    return sites


TABLES = {
    "histograms": ("classes", "histograms"),
    "logistic": ("classes", "regression"),
    "linear": ("number", "regression"),
    "survival": ("survival", "regression"),
    "late entry": ("late entry", "regression"),
    "either model": ("classes", None),
}
PICTURES = {"classes": False, "findings": True}
STUDIES = [*TABLES, *PICTURES]
BY_VIEW = {"by": "view", "groups": ["AP", "PA"]}
VALIDATED = "classes", "number", "late entry", "pictures"
KINDS_OF_SITE = [*STUDIES, *(f"{name}, held out" for name in STUDIES), "features of classes", "features of findings"]
KINDS_OF_SITE.append("analyses")
KINDS_OF_SITE += [f"validating {name}" for name in VALIDATED]


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    found = {"features of classes": invented_features(False), "features of findings": invented_features(True)}
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("PPML_HF_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setattr("ppml_hf.analyses.histograms.owner.cohort.checked_rows", unjudged_rows)
        for name, terms in TABLES.items():
            study = table_study(tmp_path_factory.mktemp("table"), *terms)
            found[name], found[f"{name}, held out"] = studied(study, patients(), stack)
        found["analyses"] = analysing(tmp_path_factory.mktemp("table"), stack)
        backbone = samples.tiny_vit(tmp_path_factory.mktemp("tiny"))
        for name, findings in PICTURES.items():
            study = picture_study(tmp_path_factory.mktemp("pictures"), backbone, findings)
            found[name], found[f"{name}, held out"] = studied(study, pictures(findings), stack)
        study = picture_validation(tmp_path_factory.mktemp("pictures"), backbone)
        found["validating pictures"] = validating(study, pictures(False), stack)
        for outcome in VALIDATED[:3]:
            other = network(tmp_path_factory.mktemp("model") / "m") if outcome == "classes" else {"column": "age"}
            study = table_study(
                tmp_path_factory.mktemp("table"), outcome, None, {"a": other, "b": {"column": "glucose"}}
            )
            found[f"validating {outcome}"] = validating(study, patients(), stack)
        yield found


@pytest.fixture(autouse=True)
def short_blocks(monkeypatch, tmp_path):
    """So that these few rows fill several."""
    (tmp_path / "home").mkdir()
    monkeypatch.setattr(gate, "BLOCK_VALUES", 2**12)


def honest_questions(sites, name):
    """By each kind that the site answers, what was asked of it, and what was asked of other sites."""
    kinds = get_args(sites[name].questions) or [sites[name].questions]
    for kind in kinds:
        here, elsewhere = {}, {}
        for other, site in sites.items():
            asked = [encoded(question) for question in site.overheard if type(question) is kind]
            (here if other == name else elsewhere).update(dict.fromkeys(asked if other == name else asked[-1:]))
        yield kind, [json.loads(text) for text in here], [json.loads(text) for text in elsewhere]


def hostile_questions(kind, here, elsewhere, generator):
    seeds = here or elsewhere
    variants = list(questions.variants(seeds[-1], kind, generator))
    yield from here[-3:] + elsewhere + variants
    yield from questions.reshaped(seeds[-1], kind)
    yield from questions.tied(seeds[-1], kind, generator)
    for _ in range(DRAWS if here else DRAWS // 4):
        source = seeds if generator.random() < 0.5 else variants
        question = source[generator.integers(len(source))]
        for _ in range(generator.choice([1, 1, 2])):
            question = questions.bent(question, kind, NAMES, generator)
        yield question


def verdict(site, fields):
    try:
        (question,) = gate.admit(json.dumps([fields]).encode(), site)
        return question
    except PpmlError as error:
        return str(error)


def hold_to_the_promise(cohorts, fields):
    """Whether the question was admitted."""
    verdicts = [verdict(site, fields) for site in cohorts]
    assert len({found if isinstance(found, str) else "admitted" for found in verdicts}) == 1
    if isinstance(question := verdicts[0], str):
        return False
    answers = [site.answer([question])[0] for site in cohorts]
    assert len({(answer.values.shape, answer.sensitivity, answer.unit) for answer in answers}) == 1
    assert all(answer.values.dtype == np.int64 for answer in answers)
    assert 0 < answers[0].sensitivity < math.inf and 0 < answers[0].unit < math.inf
    (cost,) = {site.cost(question) for site in cohorts}
    assert answers[0].values.size <= cost.values
    for first, second in NEIGHBOURS:
        moved = (answers[first].values.astype(object) - answers[second].values).astype(float).ravel()
        assert np.linalg.norm(moved, np.inf if isinstance(question, Check) else 2) <= answers[0].sensitivity
    return True


def test_every_kind_of_question_is_overheard_in_some_study(sites):
    assert {type(question) for site in sites.values() for question in site.overheard} == questions.every_kind()


@pytest.mark.parametrize("name", KINDS_OF_SITE)
def test_neighbours_get_one_verdict_and_answers_within_the_sensitivity(sites, name):
    generator = np.random.default_rng(SEED)
    for kind, here, elsewhere in honest_questions(sites, name):
        admitted = 0
        for fields in hostile_questions(kind, here, elsewhere, generator):
            try:
                admitted += hold_to_the_promise(sites[name].cohorts, fields)
            except Exception as error:
                error.add_note(f"The question: {json.dumps(fields)[:2000]}")
                raise
        assert admitted > len(here[-3:]) + 1 or not here, f"No bent {kind.__name__} passed the gate"


def test_each_sort_of_question_about_a_selection_keeps_within_its_sensitivity(sites):
    def sort_of(question):
        asked = question.get("asked", {})
        return str([question["selection"], question.get("period"), *map(asked.get, ("ask", "part", "lines"))])

    overheard = [json.loads(encoded(question)) for question in sites["analyses"].overheard]
    sorts = {sort_of(question): question for question in overheard}
    assert all(hold_to_the_promise(sites["analyses"].cohorts, question) for question in sorts.values())


def peak_memory(site, question):
    tracemalloc.start()
    try:
        site.answer([question])
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", [name for name in KINDS_OF_SITE if "either" not in name])
def test_memory_does_not_grow_as_the_rows_times_a_length_that_the_question_picks(sites, name):
    length, nobody, usual = 150, sites[name].cohorts[NOBODY], sites[name].cohorts[USUAL]
    allowed = PEOPLE * length * 8 // 2  # half of what one float for each person and item would take
    for kind, here, _ in honest_questions(sites, name):
        for honest in here[-1:]:
            ordinary = peak_memory(usual, verdict(usual, honest))
            for fields in questions.swollen(honest, kind, length, np.random.default_rng(SEED)):
                if not isinstance(question := verdict(usual, fields), str):
                    assert peak_memory(usual, question) - peak_memory(nobody, question) < ordinary + allowed, kind
