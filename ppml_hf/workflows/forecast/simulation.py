"""Playing owner and provider on plain rows, to score a way of releasing them. Nothing here is charged or may leave."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ppml_hf.owner.gaussian import DEFAULT_DELTA, SimulatedGaussian
from ppml_hf.owner.noised_rows.sanitize import sanitize_rows
from ppml_hf.owner.table_summaries.mechanism import noisy_totals
from ppml_hf.owner.table_summaries.tally import Coded, Tally
from ppml_hf.provider.table_models.training import fit_model
from ppml_hf.provider.table_summaries.bayes import fit_bayes
from ppml_hf.provider.table_summaries.population import Population
from ppml_hf.public.models import holdout
from ppml_hf.public.noised_rows.mechanism import Mechanism
from ppml_hf.public.noised_rows.release import OwnerRows
from ppml_hf.public.privacy import MAX_EPSILON
from ppml_hf.public.table_summaries.bayes import SummaryBayes
from ppml_hf.public.table_summaries.release import summary_schema
from ppml_hf.public.table_summaries.totals import Summary
from ppml_hf.public.tables.rows import Rows
from ppml_hf.public.tables.schema import Schema

Answers = NDArray[np.integer]
FOLDS = 5


def splits(rows: Rows, generator: np.random.Generator) -> Iterator[tuple[Rows, Rows]]:
    """Training and test rows, without end: each fifth of the people in turn, with the classes spread evenly."""
    while True:
        folds = holdout.folds(np.asarray(rows.labels), FOLDS, generator, rows.person_numbers())
        for fold in range(FOLDS):
            yield rows.take(np.flatnonzero(folds != fold)), rows.take(np.flatnonzero(folds == fold))


def simulated_summary(
    rows: Rows, schema: Schema, epsilon: float, delta: float = DEFAULT_DELTA, seed: object = None
) -> Summary:
    with Tally(summary_schema(schema)) as tally:
        tally.add(Coded.of(rows, schema))
        return noisy_totals(tally, SimulatedGaussian(epsilon, delta, seed))


def bayes_of(summaries: Sequence[Summary], generator: np.random.Generator) -> SummaryBayes:
    """The default classifier of summaries that share one schema."""
    return fit_bayes(Population.of(summaries[0].schema, summaries), generator)


def from_noised_rows(owners: Sequence[Rows], test: Rows, mechanism: Mechanism) -> Answers:
    """By the classifier that `pool` would usually choose. Its own choice takes a cross-validation, too slow here."""
    parts, schema = [OwnerRows(sanitize_rows(rows, mechanism)[0], mechanism) for rows in owners], mechanism.schema
    name = "debiased_bayes" if len(schema.sensitive) > len(schema.clear) else "logistic"
    return fit_model(parts, [name]).classify(OwnerRows(test))


def from_plain_rows(train: Rows, test: Rows, schema: Schema, name: str) -> Answers:
    return fit_model([OwnerRows(train, Mechanism(schema, MAX_EPSILON))], [name]).classify(OwnerRows(test), name)


def balanced_accuracy(test: Rows, answers: Answers) -> float:
    sizes = np.bincount(np.asarray(test.labels))
    return float(np.mean(np.bincount(np.asarray(test.labels), answers == test.labels)[sizes > 0] / sizes[sizes > 0]))
