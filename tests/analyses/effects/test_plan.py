"""A plan is checked when its file is read, is part of the digest, and is shown to a site in plain words."""

import numpy as np
import pandas as pd
import pytest
import yaml

import ppml_hf
from ppml_hf import PpmlError
from ppml_hf.data.tables.criteria import meets, read_criteria
from ppml_hf.data.tables.rows import typed_rows
from ppml_hf.data.tables.source import open_table
from ppml_hf.studies.study import Study


def analysis(**entries):
    return {"analyses": {"main": {"exposure": "hormon", **entries}}}


MISTAKES = {
    "no column 'hormone'": analysis(exposure="hormone"),
    "no column 'weight'": analysis(adjust=["weight"]),
    "among its own confounders": analysis(adjust=["age", "Hormon"]),
    "names a column twice": analysis(adjust=["age", "age"]),
    "part of the outcome": analysis(adjust=["dtime"]),
    "which the schema drops": analysis(adjust=["stage"]),
    "number with `cuts`": analysis(by="age"),
    "other than the exposure": analysis(by="hormon"),
    "needs `by_site: true`": analysis(by="site"),
    "nothing to compare": analysis(adjust=["age"], include={"hormon": ["yes"]}),
    "main: `include` leaves nobody": analysis(include={"age": [None, 10]}),
    "unknown field `adjusted`": analysis(adjusted=["age"]),
    ">= 0.01": analysis(weight=0),
    "no 'age' that the schema allows": {"include": {"age": [65, 18]}},
    "no 'nodes' that the schema allows": {"include": {"nodes": [1.2, 1.8]}},
    "no 'size' that the schema allows": {"include": {"size": [400, None]}},
    "'IV', which its values lack": {"include": {"stage": ["I", "IV"]}},
    "a range like": {"include": {"stage": []}},
    "'old' in place of a number": {"include": {"age": ["old", None]}},
    "a range of two ends": {"include": {"size": [20]}},
    "picked by their outcome": {"include": {"death": [1]}},
    "must give it a `type`": {"include": {"patient_id": ["P1"]}},
    "no column 'grade'": {"describe_by": "grade"},
    "from 1 to 20": {"analyses": {f"a{number}": {"exposure": "hormon"} for number in range(21)}},
    "has 0 entries": {"analyses": {}},
    "becomes a folder's": {"analyses": {"../up": {"exposure": "hormon"}}},
    "a name of its own": {"analyses": {"Main": {"exposure": "hormon"}, "main": {"exposure": "age"}}},
    "give `by` to an analysis": {"by": "meno"},
    "no column 'agee' for `include`": {"analyses": None, "include": {"agee": [18, None]}},
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_in_the_plan_is_refused_when_the_file_is_read(write_study, message):
    with pytest.raises(PpmlError, match=message):
        write_study(MISTAKES[message])


def test_by_time_needs_survival_and_every_schema_must_mean_the_same_person(write_study, tmp_path):
    relapse = yaml.safe_load((tmp_path / "relapse.yaml").read_text())
    classes = {name: entry for name, entry in relapse.items() if name != "outcome"}
    with pytest.raises(PpmlError, match="an outcome of survival"):
        write_study(analysis(by="time", schema=classes))
    with pytest.raises(PpmlError, match="protect the same people"):
        write_study(analysis(schema=relapse | {"columns": relapse["columns"] | {"visit": {"role": "person"}}}))


def test_analyses_whose_rounds_no_site_would_take_are_refused_before_the_first(write_study):
    wide = ppml_hf.Schema.declare("ill", [0, 1], {f"x{number}": (0, 1) for number in range(60)}).to_dict()
    entry = {"exposure": "x0", "adjust": [f"x{number}" for number in range(1, 60)]}
    with pytest.raises(PpmlError, match="too large together"):
        write_study(
            {"schema": wide, "include": None, "describe_by": None, "analyses": dict.fromkeys("abcdefghijkl", entry)}
        )


def test_a_study_of_analyses_holds_nobody_out_unless_it_names_a_model(write_study):
    assert (write_study().holdout, write_study({"model": "regression"}).holdout) == (0, 0.2)
    with pytest.raises(PpmlError, match="holds nobody out"):
        write_study(holdout=0.2)


def test_every_part_of_the_plan_is_in_the_digest(write_study, tmp_path):
    changes = [
        {},
        {"include": {"age": [19, None], "stage": ["I", "II"]}},
        {"include": {"stage": ["I", "II"], "age": [18, None]}},
        {"describe_by": "meno"},
        analysis(),
        analysis(adjust=["age"]),
        analysis(by="meno"),
        analysis(by="time"),
        analysis(complete_cases=True),
        analysis(weight=2),
        analysis(include={"nodes": [1, None]}),
        analysis(schema="relapse.yaml"),
    ]
    digests = [write_study(change).digest for change in changes]
    (tmp_path / "relapse.yaml").write_text((tmp_path / "relapse.yaml").read_text().replace("3650", "1825"))
    assert len({*digests, write_study(changes[-1]).digest}) == len(changes) + 1


def test_a_plan_has_one_digest_in_yaml_and_in_python(write_study, tmp_path):
    from_file = write_study()
    fields = yaml.safe_load((tmp_path / "study.yaml").read_text())
    fields["table"]["schema"] = ppml_hf.Schema.load(tmp_path / "schema.yaml")
    fields["table"]["analyses"]["relapse"]["schema"] = ppml_hf.Schema.load(tmp_path / "relapse.yaml")
    fields["table"]["include"] = {"age": (18.0, None), "stage": ["II", "i"]}
    assert Study.of(fields).digest == from_file.digest


@pytest.mark.parametrize(
    ("include", "kept"),
    [
        ({"age": [18, 65]}, [1, 2]),
        ({"age": ["null", "18"]}, [0, 1]),
        ({"age": 65}, [2]),
        ({"age": [17, 65, 66]}, [0, 2, 3]),
        ({"sex": "f"}, [0, 3]),
        ({"sex": ["f", "m"], "age": [18, None]}, [1, 3]),
    ],
)
def test_a_range_includes_its_ends_and_a_missing_cell_meets_no_criterion(include, kept):
    schema = ppml_hf.Schema.declare("ill", [0, 1], {"sex": ["f", "m"]}).to_dict()
    schema["columns"]["age"] = {"role": "sensitive", "type": "integer", "bounds": [18, 100]}
    schema = ppml_hf.Schema.from_dict(schema)
    frame = pd.DataFrame({"age": [17, 18, 65, 66, None], "sex": ["f", "m", None, "f", "m"], "ill": 0})
    rows = typed_rows(open_table(frame, schema=schema), schema)
    assert np.flatnonzero(meets(rows, read_criteria(include, schema))).tolist() == kept


def test_join_shows_the_plan_in_plain_words_before_a_site_agrees(write_study, patients, tmp_path, caplog):
    caplog.set_level("INFO", "ppml_hf")
    ppml_hf.join_study(write_study(), patients, tmp_path / "north.key", tmp_path / "exchange", dry_run=True)
    included = len(patients.query("age >= 18 and stage != 'III'"))
    for said in (
        f"of which {included:,} meet",
        "only if age is 18 years or more; and stage is I or II",
        "main: The hazard ratio of hormone treatment for death within 3650 days",
        "adjusted for age, positive nodes, tumour size and the site. It gets 43%",
        "in each group of menopause",
        "for recur within 3650 days",
    ):
        assert said in caplog.text
