"""A table model of each kind that the page runs, with numbers that are written down, and rows that try their edges."""

import json

import numpy as np

from ppml_hf import Schema, TableModel
from ppml_hf.analyses.histograms.bayes import BayesParameters, SummaryBayes
from ppml_hf.analyses.regression.equation import Equation, Factor, Term
from ppml_hf.models.tables.classifier import BAYES, Classifier
from ppml_hf.models.tables.folder import Lineage

COLUMNS = {
    "born": {"role": "sensitive", "type": "date", "as": "age", "until": "seen", "bounds": [18, 100], "label": "Age"},
    "sex": {"role": "sensitive", "type": "category", "values": ["F", "M"], "value_labels": {"F": "female"}},
    "crp": {"role": "sensitive", "type": "real", "bounds": [0, 200], "unit": "mg/L", "missing": [999]},
    "ward": {"role": "sensitive", "type": "category", "values": ["East", "Day care", "1", "(other)", "(missing)"]},
}
ROWS = """\
id,born,seen,sex,crp,ward
P1,1950-03-31,2026-03-30,F,12.5,East
=P2,1950-03-31,2026-03-31 14:05,m,<0.5,day_care
P3,1999-12-31,2026-01-01,M,999,1.0
P4,,2026-01-01,?,NA,
,,,,,
P6,1921-05-05,2026-01-01,F,230,"West"
P7,1980-02-29,2026-02-28,X,0,DAY-CARE
P8,1964-07-01,2025-11-20, F ,1.1e2,n/a
"""
CASES = {
    "logistic": ("logistic", {}),
    "logistic at a site": ("logistic", {"site": "north"}),
    "linear": ("linear", {"site": "south"}),
    "survival": ("survival", {}),
    "survival at a time": ("survival", {"site": "north", "time": 365}),
    "histograms": ("histograms", {}),
    "three classes": ("three", {}),
}
AGE, CRP = Factor("born", "number", centre=55, fill=2), Factor("crp", "number", centre=20, reach=120)
MALE = Factor("sex", "value", "M", fill=0.5)
TERMS = {
    Term("born", (AGE,)): 0.04,
    Term("born²", (AGE, AGE)): -0.0003,
    Term("sex=M", (MALE,)): 0.5,
    Term("born × sex=M", (AGE, MALE)): 0.01,
    Term("crp", (CRP,)): 0.012,
    Term("crp missing", (Factor("crp", "missing"),)): -0.4,
    Term("ward=Day care", (Factor("ward", "value", "Day care"),)): -0.7,
    Term("ward=1", (Factor("ward", "value", "1"),)): 0.2,
    Term("ward=(other)", (Factor("ward", "value", "(other)"),)): 0.3,
}
STUDY = Lineage(
    "study",
    study={"name": "lungs", "digest": "0" * 64, "sites": ["north", "south"], "epsilon": 1.5, "delta": 1e-6},
    most_rows=1,
)
VALIDATION = {
    "version": 1,
    "balanced_accuracy": {"estimate": 0.71, "low": 0.66, "high": 0.76},
    "people": {"estimate": 400, "low": 390, "high": 410},
    "curves": [],
}


def schema(**entries):
    return Schema.of({"version": 1, "label": "ill", "columns": COLUMNS} | entries)


def regression(family, intercept, prevalence, times=(), hazards=(), terms=TERMS, **entries):
    arrays = (np.array(numbers, float) for numbers in ([*terms.values()], times, hazards))
    equation = Equation(family, intercept, {"north": 0.3, "south": -0.3}, tuple(terms), *arrays)
    files = {"validation.json": json.dumps(VALIDATION).encode()}
    return TableModel(schema(**entries), {}, "regression", np.array(prevalence), STUDY, files, equation)


def histograms(prevalence, **entries):
    columns, levels = schema(**entries), {"born": 84, "sex": 3, "crp": 202, "ward": 6}
    tables = {
        name: np.sin(np.outer(np.arange(count) + count, np.arange(1, 1 + len(prevalence))))
        for name, count in levels.items()
    }
    trends = {name: np.linspace(-1, 1, levels[name]) for name in ("born", "crp")}
    parameters = BayesParameters(tables, trends, [("born", "crp", np.arange(len(prevalence)) / 2)], {"crp": (0, 150)})
    classifier = Classifier(SummaryBayes.of(parameters, columns))
    origin = Lineage("summaries", owners=[["summary", "ε"], ["1", "2"]])
    return TableModel(columns, {BAYES: classifier}, BAYES, np.array(prevalence), origin)


def write_models(folder):
    event = {"classes": ["Yes", "No"], "positive": "Yes"}
    survival = {"type": "survival", "time": "days", "horizon": 1000}
    models = {
        "logistic": regression("logistic", -1.5, [0.2, 0.8], **event),
        "linear": regression("linear", 1.5, [], outcome={"type": "number", "bounds": [0, 4]}),
        "survival": regression(
            "proportional_hazards", 0, [0.2, 0.8], [0, 250, 1000], [0, 0.1, 0.25], outcome=survival, **event
        ),
        "histograms": histograms([0.2, 0.8], **event),
        "three": histograms([0.5, 0.2, 0.3], classes=[0, 1, 2]),
    }
    for name, model in models.items():
        model.save_pretrained(folder / name)
    (folder / "rows.csv").write_text(ROWS)
    return folder
