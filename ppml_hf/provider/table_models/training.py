"""Training and scoring every table classifier, on released rows or on the synthetic rows of summaries."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ppml_hf.provider.pooled import Pooled, PoolOptions
from ppml_hf.provider.table_models.fitting import Fitter
from ppml_hf.provider.table_models.pool import labels_of, owners_rows, pooled_schema, split_parts
from ppml_hf.public.models.evaluation import Evaluation
from ppml_hf.public.noised_rows.release import OwnerRows
from ppml_hf.public.releases.release import Release
from ppml_hf.public.reporting import progress, say, show_table, warn
from ppml_hf.public.table_models import comparison
from ppml_hf.public.table_models.card import PUBLISHABLE, UNSCORED
from ppml_hf.public.table_models.classifier import BAYES, NAMES, Classifier
from ppml_hf.public.table_models.model import TableModel
from ppml_hf.public.table_models.origin import Origin
from ppml_hf.public.table_models.predictors import Floats
from ppml_hf.public.table_models.questions import question_rows
from ppml_hf.public.table_summaries.bayes import SummaryBayes
from ppml_hf.public.tables.rows import Rows
from ppml_hf.public.tables.schema import MAX_VALUES, Schema
from ppml_hf.public.tables.source import open_table

TEST_SHARE, MOST_HELD_OUT = 0.2, 50_000
CLEAN = "clean rows of the test file"


def train_tables(releases: Sequence[Release], options: PoolOptions) -> Pooled:
    parts = owners_rows(releases)
    schema = pooled_schema(parts, MAX_VALUES)
    training, testing, tested = parts, _test_rows(schema, options), CLEAN
    if not testing:
        share = min(TEST_SHARE, MOST_HELD_OUT / len(labels_of(parts)))
        (training, testing), tested = split_parts(parts, share, options.seed), "held-out released rows, with noise"
    rows, scored_on = len(labels_of(training)), f"{len(labels_of(testing)):,} {tested}"
    say(f"Training on {rows:,} rows of {len(parts)} release(s), and scoring on {scored_on}.")
    fitter = Fitter(schema, training, _prevalence(parts, schema), options.seed)
    for note in fitter.sampling_notes():
        warn(note)
    classifiers, (best, reason) = _fit_all(fitter), fitter.default()
    origin = Origin("rows", rows, _owners(parts), _caveats(parts), [reason, *fitter.sampling_notes()], scored_on)
    return _report(TableModel(schema, classifiers, best, fitter.prevalence, origin), testing)


def train_on_synthetic(
    schema: Schema,
    rows: Rows,
    prevalence: Floats,
    bayes: SummaryBayes,
    owners: tuple[Sequence[str], Sequence[Sequence[Any]]],
    caveats: Sequence[str],
    options: PoolOptions,
    attach: Callable[[Path], None] | None = None,
) -> Pooled:
    """`rows` may hold the classes in any mix: `prevalence` gives the real one. They are never scored."""
    schema = replace(schema, columns=tuple(schema.released))
    testing = _test_rows(schema, options)
    fitter = Fitter(schema, [OwnerRows(rows)], prevalence / prevalence.sum(), options.seed)
    # A summary leaves no column in the clear, whatever role the schema gives it.
    classifiers = _fit_all(fitter, {BAYES: Classifier(bayes), "clear_only": fitter.fit("majority")})
    reason = (
        f"{BAYES} answers by default. It is computed from the summaries themselves, while the others learn from "
        f"{len(rows):,} synthetic rows that were drawn from them."
    )
    notes, scored_on = [reason, *fitter.sampling_notes()], f"{len(testing[0].rows):,} {CLEAN}" if testing else ""
    notes += ["The scores are exact figures of the test file, which no ε covers."] if testing else []
    table = [[str(cell) for cell in line] for line in (owners[0], *owners[1])]
    origin = Origin("summaries", len(rows), table, list(dict.fromkeys(caveats)), notes, scored_on)
    return _report(TableModel(schema, classifiers, BAYES, fitter.prevalence, origin, attach), testing)


def fit_model(parts: Sequence[OwnerRows], names: Sequence[str] | None = None, seed: int = 0) -> TableModel:
    """Only these classifiers, of which the first answers, or only the default one. For simulations: it says nothing."""
    schema = pooled_schema(parts, MAX_VALUES)
    fitter = Fitter(schema, parts, _prevalence(parts, schema), seed)
    names = names or [fitter.default()[0]]
    return TableModel(schema, {name: fitter.fit(name) for name in names}, names[0], fitter.prevalence)


def _prevalence(parts: Sequence[OwnerRows], schema: Schema) -> Floats:
    labels = labels_of(parts)
    return np.bincount(labels, minlength=len(schema.classes)) / len(labels)


def _test_rows(schema: Schema, options: PoolOptions) -> list[OwnerRows]:
    if options.test is None:
        return []
    return [OwnerRows(question_rows(open_table(options.test, schema=schema, **options.reading), schema, labelled=True))]


def _owners(parts: Sequence[OwnerRows]) -> list[list[str]]:
    lines = [
        (number, f"{len(part.rows):,}", f"{m.epsilon:g} per {m.unit}", m.spend, len(m.schema.sensitive))
        for number, part in enumerate(parts, 1)
        if (m := part.mechanism)
    ]
    return [list(map(str, line)) for line in [("release", "rows", "ε", "spend", "sensitive columns"), *lines]]


def _caveats(parts: Sequence[OwnerRows]) -> list[str]:
    """Each once, with the releases that it holds for."""
    numbers: dict[str, list[str]] = {}
    for number, part in enumerate(parts, 1):
        for caveat in part.mechanism.caveats() if part.mechanism else ():
            numbers.setdefault(caveat, []).append(str(number))
    return [f"Release{'s' * (len(own) > 1)} {', '.join(own)}: {caveat}" for caveat, own in numbers.items()]


def _fit_all(fitter: Fitter, given: Mapping[str, Classifier] | None = None) -> dict[str, Classifier]:
    classifiers = {}
    with progress("Training", len(NAMES)) as advance:
        for name in NAMES:
            classifiers[name] = given[name] if given and name in given else fitter.fit(name)
            advance(1)
    return classifiers


def _report(model: TableModel, testing: Sequence[OwnerRows]) -> Pooled:
    origin, closing = model.origin, [] if model.holds_rows else [PUBLISHABLE]
    if testing:
        metrics = {name: _evaluation(model, name, testing).scores for name in model.classifiers}
        model = replace(model, origin=replace(origin, metrics=metrics))
        say(f"On {origin.scored_on}:")
        show_table(*comparison.score_table(model))
    for line in filter(None, [origin.notes[0], comparison.verdict(model) if testing else UNSCORED, *closing]):
        say(line)
    for caveat in origin.caveats:
        warn(caveat)
    return Pooled(model, model.write)


def _evaluation(model: TableModel, name: str, testing: Sequence[OwnerRows]) -> Evaluation:
    answers, probabilities = map(np.concatenate, zip(*(model.judge(part, name) for part in testing), strict=True))
    return Evaluation.of(model.schema.classes, labels_of(testing), probabilities, answers, model.schema.positive_number)
