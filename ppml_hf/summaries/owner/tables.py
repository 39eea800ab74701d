"""From a table to a summary: read once, checked, noised and charged."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from ppml_hf.analyses.histograms.owner.spool import Packed, Spool
from ppml_hf.analyses.histograms.planner import plan_summary
from ppml_hf.analyses.histograms.questions import summary_schema
from ppml_hf.analyses.histograms.site import SummarySite
from ppml_hf.analyses.owner.answering import answer_at_home
from ppml_hf.data.tables.owner.batches import checked_batches
from ppml_hf.data.tables.schema import Schema
from ppml_hf.data.tables.source import Reading
from ppml_hf.privacy.epsilon import checked_epsilon
from ppml_hf.privacy.owner.accounts import Charge
from ppml_hf.privacy.owner.gaussian import DEFAULT_DELTA, ExactGaussian, checked_delta, release_terms
from ppml_hf.privacy.owner.ledger import SHARED_ACCOUNT, Spending
from ppml_hf.storage import layouts
from ppml_hf.storage.outputs import check_free
from ppml_hf.summaries.owner.saving import hand_out
from ppml_hf.summaries.release import Release
from ppml_hf.summaries.table_release import KIND, to_release

if TYPE_CHECKING:
    from datasets import Dataset, IterableDataset
    from pandas import DataFrame


def summarize_table(
    table: "DataFrame | Dataset | IterableDataset | str | Path",
    schema: Schema | Mapping[str, Any] | str | Path,
    epsilon: float,
    *,
    delta: float = DEFAULT_DELTA,
    person: str | None = None,
    per_row: bool = False,
    skip_unlabelled: bool = False,
    account: str = SHARED_ACCOUNT,
    budget: float | None = None,
    site: str | None = None,
    period: str | None = None,
    **reading: Unpack[Reading],
) -> "Dataset":
    """Charge the ledger, and return a table's noisy totals, from which `pool` trains classifiers.

    Each person is protected as a whole by (ε, δ)-differential privacy: their values, their label, and whether they
    took part. The schema counts as public. The table is read once, in batches, so it may be a stream of any length.
    `forecast_table` shows what score to expect before any ε is spent.

    Args:
        table: A DataFrame, one split of a dataset, or the path of a file.
        schema: A `Schema`, its dict or its file. Every column that is not dropped needs `bounds` or `values`.
        epsilon: The privacy loss ε, such as 1 or 4. Smaller protects more.
        delta: The small chance that the bound of ε fails.
        person: The column that names each row's person, if the schema has none.
        per_row: Let ε cover each row alone, though people repeat. A person with five rows gets five times the ε.
        skip_unlabelled: Leave out rows with no label or no person, instead of stopping.
        account: The ledger account that is charged.
        budget: Refuse to take the account past this total ε. It is remembered.
        site: The name of your hospital or site, by which `pool` tells owners apart.
        period: The time that the rows are from. In `pool`, a later summary of one site and period replaces an earlier.
        **reading: How to read the table, as for `plan_table`.

    Returns:
        A `Dataset` with a line for each total and none for a person, for `pool`, `save_release` or `push`.

    Example:
        >>> summary = ppml_hf.summarize_table(frame, schema, epsilon=1, site="north")
        >>> summary[0]["statistic"], len(summary[0]["totals"])
        ('size', 2)
    """
    spending = Spending(account, budget, site=site, period=period)
    options = {"per_row": per_row, "skip_unlabelled": skip_unlabelled, **reading}
    return summarize(table, Schema.of(schema).with_person(person), epsilon, delta, spending, options).to_dataset()


def summarize(
    table: Any,
    schema: Schema,
    epsilon: float,
    delta: float,
    spending: Spending,
    reading: Mapping[str, Any],
    out: Path | None = None,
    overwrite: bool = False,
    inputs: Sequence[Path] = (),
) -> Release:
    """`reading` holds the options of `checked_batches`."""
    noise, kept = ExactGaussian(epsilon, delta), [table, reading.get("renaming"), *inputs]
    charge = prepare(schema, noise.epsilon, noise.delta, spending, out, overwrite, kept)
    with closing(Spool.for_any_size()) as spool:
        for part in checked_batches(table, schema, partial(Packed.of, schema=schema), **reading):
            spool.add(part)

        def draw() -> Release:
            summary = answer_at_home(plan_summary(schema, noise.scale(1, 1)), [SummarySite(schema, spool)], noise)
            return to_release(summary, release_terms(noise), charge.unit)

        return hand_out(charge, draw, spending, out, overwrite, kept)


def prepare(
    schema: Schema,
    epsilon: float,
    delta: float,
    spending: Spending,
    out: Path | None,
    overwrite: bool,
    inputs: Sequence[object],
) -> Charge:
    """Every check that needs no row, for a real run and a dry one. It returns what the summary will cost."""
    schema.require_classes("A summary")
    covered = *(column.name for column in summary_schema(schema).released), schema.label
    unit = "person" if schema.person else "row"
    charge = Charge(checked_epsilon(epsilon), "a table summary", checked_delta(delta), unit, KIND.name, covered=covered)
    if out is not None:
        check_free(out, layouts.release_of(KIND.name), overwrite, [*inputs, spending.ledger.path])
    spending.check(charge)
    return charge
