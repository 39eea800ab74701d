"""Training every table classifier on released rows, and scoring a table model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ppml_hf.data.tables.schema import MAX_VALUES, Schema
from ppml_hf.data.tables.source import open_table
from ppml_hf.models.evaluation import Evaluation
from ppml_hf.models.tables.card import PUBLISHABLE, UNSCORED, score_table, verdict
from ppml_hf.models.tables.classifier import NAMES, Classifier
from ppml_hf.models.tables.folder import Lineage
from ppml_hf.models.tables.model import TableModel
from ppml_hf.models.tables.predictors import Floats
from ppml_hf.models.tables.reading import question_rows
from ppml_hf.noised_rows.provider.fitting import Fitter
from ppml_hf.noised_rows.provider.pool import labels_of, owners_rows, pooled_schema, split_parts
from ppml_hf.noised_rows.release import OwnerRows
from ppml_hf.reporting import progress, say, show_table, warn
from ppml_hf.summaries.provider.pooling import Pooled, PoolOptions
from ppml_hf.summaries.release import Release

TEST_SHARE, MOST_HELD_OUT = 0.2, 50_000
CLEAN = "clean rows of the test file"


def train_tables(releases: Sequence[Release], options: PoolOptions) -> Pooled:
    parts = owners_rows(releases)
    schema = pooled_schema(parts, MAX_VALUES)
    training, testing, tested = parts, clean_rows(schema, {}, options), CLEAN
    if not testing:
        share = min(TEST_SHARE, MOST_HELD_OUT / len(labels_of(parts)))
        (training, testing), tested = split_parts(parts, share, options.seed), "held-out released rows, with noise"
    rows, scored_on = len(labels_of(training)), f"{len(labels_of(testing)):,} {tested}"
    say(f"Training on {rows:,} rows of {len(parts)} release(s), and scoring on {scored_on}.")
    fitter = Fitter(schema, training, _prevalence(parts, schema), options.seed)
    for note in fitter.sampling_notes():
        say(note)
    classifiers, (best, reason) = fit_all(fitter), fitter.default()
    origin = Lineage("rows", rows, _owners(parts), _caveats(parts), [reason, *fitter.sampling_notes()], scored_on)
    origin = replace(origin, most_rows=_most_rows(parts))
    return report(TableModel(schema, classifiers, best, fitter.prevalence, origin), testing)


def _most_rows(parts: Sequence[OwnerRows]) -> int | None:
    """The most rows that any release keeps of one person. None where none knows its people."""
    mechanisms = [part.mechanism for part in parts if part.mechanism]
    return max((noise.rows_per_person for noise in mechanisms if noise.unit == "person"), default=None)


def fit_model(parts: Sequence[OwnerRows], names: Sequence[str] | None = None, seed: int = 0) -> TableModel:
    """Only these classifiers, of which the first answers, or only the default one. For simulations: it says nothing."""
    schema = pooled_schema(parts, MAX_VALUES)
    fitter = Fitter(schema, parts, _prevalence(parts, schema), seed)
    names = names or [fitter.default()[0]]
    return TableModel(schema, {name: fitter.fit(name) for name in names}, names[0], fitter.prevalence)


def _prevalence(parts: Sequence[OwnerRows], schema: Schema) -> Floats:
    labels = labels_of(parts)
    return np.bincount(labels, minlength=len(schema.outcome.classes)) / len(labels)


def clean_rows(schema: Schema, usual: Mapping[str, tuple[float, float]], options: PoolOptions) -> list[OwnerRows]:
    if options.test is None:
        return []
    cells = open_table(options.test, schema=schema, **options.reading)
    return [OwnerRows(question_rows(cells, schema, usual, labelled=True))]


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
    return [
        f"{'Releases' if len(releases) > 1 else 'Release'} {', '.join(releases)}: {caveat}"
        for caveat, releases in numbers.items()
    ]


def fit_all(fitter: Fitter, names: Sequence[str] = NAMES) -> dict[str, Classifier]:
    classifiers = {}
    with progress("Training", len(names)) as advance:
        for name in names:
            classifiers[name] = fitter.fit(name)
            advance(1)
    return classifiers


def report(model: TableModel, testing: Sequence[OwnerRows]) -> Pooled:
    origin, closing = model.origin, [] if model.holds_rows else [PUBLISHABLE]
    if testing:
        metrics = {name: _evaluation(model, name, testing).scores for name in model.classifiers}
        model = replace(model, origin=replace(origin, metrics=metrics))
        say(f"On {origin.scored_on}:")
        show_table(*score_table(model))
    for line in filter(None, [origin.notes[0], verdict(model) if testing else UNSCORED, *closing]):
        say(line)
    for caveat in origin.caveats:
        warn(caveat)
    return Pooled(model, model.write)


def _evaluation(model: TableModel, name: str, testing: Sequence[OwnerRows]) -> Evaluation:
    answers, probabilities = map(np.concatenate, zip(*(model.judge(part, name) for part in testing), strict=True))
    return Evaluation.of(
        model.schema.outcome.classes, labels_of(testing), probabilities, answers, model.schema.outcome.positive_number
    )
