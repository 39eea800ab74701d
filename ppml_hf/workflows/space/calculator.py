"""A table model that may be published, as the plain data from which the page's scripts compute its answers."""

import hashlib
import json
from typing import Any

from ppml_hf.analyses.histograms.bayes import SummaryBayes
from ppml_hf.analyses.regression.equation import event_class
from ppml_hf.analyses.regression.wording import time_unit
from ppml_hf.data.tables.schema import Column
from ppml_hf.errors import listing
from ppml_hf.models.scored import weighing_in_words
from ppml_hf.models.tables.model import TableModel
from ppml_hf.privacy.epsilon import delta_in_words
from ppml_hf.storage.records import plain

SCRIPTED_FAMILIES = ("logistic", "linear", "proportional_hazards")  # those that calculator.js computes
SCORES = {"balanced_accuracy": "balanced accuracy", "auc": "AUC"}
UNSCORED = "None. Score it on your own people with `ppml-hf evaluate` before you rely on it."


def calculator_of(model: TableModel) -> dict[str, Any] | None:
    """None for a model that holds rows, or whose regression or default classifier the scripts do not know."""
    default = model.classifiers.get(model.best)
    bayes = default.scorer if default and not default.calibration else None
    is_known = model.equation.family in SCRIPTED_FAMILIES if model.equation else isinstance(bayes, SummaryBayes)
    if model.holds_rows or not is_known:
        return None
    schema, outcome = model.schema, model.schema.outcome
    record = {
        "columns": [_column(column) | {"usual": model.origin.usual.get(column.name)} for column in schema.released],
        "combines": bool(schema.combine),
        "outcome": {
            "label": outcome.shown_name,
            "classes": outcome.classes,
            "titles": list(map(outcome.shown_value, outcome.classes)),
            "event": event_class(schema),
            "bounds": getattr(outcome, "bounds", None),
            "time_unit": time_unit(schema) if outcome.type == "survival" else None,
            "predictions": ("survival", "risk") if outcome.type == "survival" else outcome.predictions,
        },
        "prevalence": model.prevalence.tolist(),
        "equation": plain(model.equation),
        "histograms": bayes.to_dict() if isinstance(bayes, SummaryBayes) else None,
    }
    return record | {"digest": hashlib.sha256(json.dumps(record).encode()).hexdigest()}


def _column(column: Column) -> dict[str, Any]:
    date = column.date and column.date.to_dict() | {"other": column.date.other_column}
    entries = {name: getattr(column, name) for name in ("name", "type", "values", "missing", "unit", "decimal")}
    labels = {"title": column.shown_name, "value_labels": list(column.value_labels.items())}
    return entries | labels | {"date": date} | ({"bounds": column.bounds} if column.bounds else {})


def card_of(model: TableModel) -> dict[str, str]:
    """Its score, its ε and whose risks it gives, in a sentence each."""
    origin, scores = model.origin, model.origin.metrics.get(model.best, {})
    said = [f"{title} {scores[name]:.1%}" for name, title in SCORES.items() if scores.get(name) is not None]
    score = f"On {origin.scored_on}: {', and '.join(said)}." if said else UNSCORED
    if study := origin.study:
        epsilon = (
            f"ε = {study['epsilon']:g} and δ = {delta_in_words(study['delta'])}, in the study "
            f"{study['name']}, at {listing(study['sites'])}."
        )
    else:
        header, *releases = origin.owners or [["ε"]]
        stated = dict.fromkeys(release[list(header).index("ε")] for release in releases)
        epsilon = f"ε = {listing(stated)} in its releases." if releases else "Its releases state their ε."
    score = model.validation.sentence() if model.validation else score
    return {"score": score, "epsilon": epsilon, "whose": _whose(model)}


def _whose(model: TableModel) -> str:
    what = model.schema.outcome.answers_in_words
    if model.most_rows is None:
        return f"Its {what} are for one row of a table, such as a visit. It has no record of people with several rows."
    if model.risk_of == "person":
        return f"Its {what} are for a person, and not for one visit: in its training, {weighing_in_words(1)}."
    return f"Its {what} are for one row, such as a visit: in its training, {weighing_in_words(model.most_rows)}."
