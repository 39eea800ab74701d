"""What a table release gives away, scored for the owner."""

from typing import Any

import numpy as np
import pyarrow as pa

from ppml_hf.audit.attacks.inference import guess_column
from ppml_hf.audit.findings import Findings, Table
from ppml_hf.owner.tables.releasing import releasable_rows
from ppml_hf.owner.tables.sanitize import sanitize_rows
from ppml_hf.provider.tables.pool import pooled_schema
from ppml_hf.public import protection
from ppml_hf.public.errors import argument
from ppml_hf.public.releases.release import Release
from ppml_hf.public.reporting import progress
from ppml_hf.public.tables import values
from ppml_hf.public.tables.anonymity import column_hashes, rows_below
from ppml_hf.public.tables.features import matrix
from ppml_hf.public.tables.mechanism import SPENDS, Mechanism
from ppml_hf.public.tables.release import OwnerRows, from_release
from ppml_hf.public.tables.rows import Rows
from ppml_hf.public.tables.source import Cells

MOST_ROWS, MOST_COLUMNS = 10_000, 300
TELLING = 0.25  # a guess that removes this share of the baseline's error

ADVICE = [
    "Make sensitive, or drop, the clear columns that someone could know from elsewhere. They link a row to a person.",
    "Where a sensitive column can be guessed, noise the clear columns that imply it too, or lower ε.",
    "Every further release of these rows adds its ε. `ppml-hf ledger` shows the total, and a budget caps it.",
]


def audit_table(release: Release, plain: Cells | None) -> Findings:
    part = from_release(release)
    assert part.mechanism is not None
    rows, mechanism, schema = part.rows, part.mechanism, part.mechanism.schema
    hashes = np.sum(column_hashes([pa.array(rows.labels), *(rows.features[c.name] for c in schema.clear)]), axis=0)
    unique, few = rows_below(hashes, 2), rows_below(hashes, 5)
    guesses = _guesses(releasable_rows(plain, schema), mechanism) if plain else {}
    told = [name for name, guess in guesses.items() if guess["error"] < (1 - TELLING) * guess["baseline_error"]]

    headline = f"The clear columns single out {unique / len(rows):.0%} of the rows ({unique:,} of {len(rows):,})."
    verdict = [
        "Whoever knows a person's clear values can find such a row, and read its label and noised cells.",
        f"The release spent ε = {mechanism.epsilon:g} per row: {SPENDS[mechanism.spend]}.",
        *([protection.TABLES] if schema.sensitive else []),
        *mechanism.caveats(),
    ]
    if plain:
        verdict.insert(
            1, f"Sensitive columns that can be guessed clearly better than blind: {', '.join(told) or 'none'}."
        )
    else:
        verdict.append(
            f"Pass {argument('plain')} with the source table to see how well the sensitive columns can be guessed."
        )
    counts = [("alone with their clear values and label", f"{unique:,}"), ("in a group of fewer than 5", f"{few:,}")]
    noise = [(c.name, mechanism.describe(c) if c.sensitive else "none: in the clear") for c in schema.released]
    tables = [Table("Rows singled out", ["rows that are", "count"], counts), Table("Noise", ["column", "noise"], noise)]
    if guesses:
        lines = [(name, g["measure"], f"{g['error']:.3g}", f"{g['baseline_error']:.3g}") for name, g in guesses.items()]
        note = (
            f"Lower is worse for privacy. The blind guess is the commonest value or the median. Up to {MOST_ROWS:,} "
            f"rows and {MOST_COLUMNS} columns were noised again in memory, as a release's order is unknown; that is "
            "neither saved nor charged. The attack is a linear model."
        )
        tables.insert(1, Table("Guessing sensitive cells", ["column", "measure", "attack", "blind guess"], lines, note))
    figures = {"kind": "table", "epsilon": mechanism.epsilon, "spend": mechanism.spend, "rows": len(rows)}
    figures["singled_out"] = {"unique": unique, "share": unique / len(rows), "in_groups_below_5": few}
    return Findings(headline, verdict, tables, ADVICE, figures | {"inference": guesses})


def _guesses(plain: Rows, mechanism: Mechanism) -> dict[str, dict[str, Any]]:
    plain = plain.take(np.random.default_rng().permutation(len(plain))[:MOST_ROWS])
    released, order = sanitize_rows(plain, mechanism)
    plain, schema = plain.take(order), pooled_schema([OwnerRows(released, mechanism)])
    parts = {column.name: matrix(released, [column]) for column in schema.released}
    labels = np.asarray(released.labels)[:, None] == np.arange(len(schema.classes))
    guesses, attacked = {}, mechanism.schema.sensitive[:MOST_COLUMNS]
    with progress("Guessing", len(attacked)) as advance:
        for column in attacked:
            others = np.hstack([labels, *(part for name, part in parts.items() if name != column.name)])
            guess, category = guess_column(released, mechanism, column, others), column.type == "category"
            truth = values.codes(plain.features[column.name], column.values) if category else plain.numbers(column.name)
            known = truth >= 0 if category else np.isfinite(truth)
            if known.any():
                guesses[column.name] = _errors(guess[known], truth[known], category)
            advance(1)
    return guesses


def _errors(guess: np.ndarray, truth: np.ndarray, category: bool) -> dict[str, Any]:
    attack = guess != truth if category else np.abs(guess - truth)
    blind = truth != np.bincount(truth).argmax() if category else np.abs(truth - np.median(truth))
    measure = "share guessed wrong" if category else "mean absolute error"
    return {"measure": measure, "error": float(attack.mean()), "baseline_error": float(blind.mean())}
