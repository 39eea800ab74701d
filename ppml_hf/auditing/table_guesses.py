"""How well the sensitive cells of a table release can be guessed, scored against the plain rows."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ppml_hf.auditing.attacks.inference import guess_column
from ppml_hf.data.tables.rows import Rows
from ppml_hf.models.tables.features import matrix
from ppml_hf.noised_rows.mechanism import RowNoise
from ppml_hf.noised_rows.owner.exposure import TELLING
from ppml_hf.noised_rows.owner.sanitize import capped_order, sanitize_rows
from ppml_hf.noised_rows.provider.pool import pooled_schema
from ppml_hf.noised_rows.release import OwnerRows
from ppml_hf.reporting import progress

MOST_ROWS, MOST_COLUMNS = 10_000, 300  # a regression is fitted for each column, so these bound the time


@dataclass(frozen=True)
class CellGuess:
    measure: str
    error: float
    baseline_error: float
    cells: int

    @property
    def telling(self) -> bool:
        return self.error < (1 - TELLING) * self.baseline_error

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def guess_sensitive(plain: Rows, mechanism: RowNoise) -> dict[str, CellGuess]:
    """Only shown cells count. An average with those that `spend="one"` withholds would hide that these are exact."""
    most = mechanism.rows_per_person if mechanism.unit == "person" else len(plain)
    plain = replace(plain.take(capped_order(plain, most)[:MOST_ROWS]), people=None)
    released, order = sanitize_rows(plain, mechanism)
    plain, schema = plain.take(order), pooled_schema([OwnerRows(released, mechanism)])
    parts = {column.name: matrix(released, [column]) for column in schema.released}
    labels = np.asarray(released.labels)[:, None] == np.arange(len(schema.outcome.classes))
    guesses, attacked = {}, mechanism.schema.sensitive[:MOST_COLUMNS]
    with progress("Guessing", len(attacked)) as advance:
        for column in attacked:
            others = np.hstack([labels, *(part for name, part in parts.items() if name != column.name)])
            guess, category = guess_column(released, mechanism, column, others), column.type == "category"
            truth = plain.codes(column) if category else plain.numbers(column.name)
            known = truth >= 0 if category else np.isfinite(truth)
            shown = np.asarray(released.features[column.name].is_valid())[known]
            if shown.any():
                guesses[column.name] = _scored(guess[known], truth[known], shown, category)
            advance(1)
    return guesses


def _scored(guess: np.ndarray, truth: np.ndarray, shown: np.ndarray, category: bool) -> CellGuess:
    if category:
        measure = "share guessed wrong"
        attack, blind = guess != truth, truth != np.bincount(truth).argmax()
    else:
        measure = "mean absolute error"
        attack, blind = np.abs(guess - truth), np.abs(truth - np.median(truth))
    return CellGuess(measure, float(attack[shown].mean()), float(blind[shown].mean()), int(shown.sum()))
