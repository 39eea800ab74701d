"""From a table to a summary: read once, checked, noised and charged."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppml_hf.owner.accounts import Charge
from ppml_hf.owner.gaussian import DEFAULT_DELTA, ExactGaussian, checked_delta, release_terms
from ppml_hf.owner.ledger import SHARED_ACCOUNT, Spending
from ppml_hf.owner.saving import hand_out
from ppml_hf.owner.table_summaries.batches import checked_batches
from ppml_hf.owner.table_summaries.mechanism import noisy_totals
from ppml_hf.owner.table_summaries.tally import Coded, Tally
from ppml_hf.owner.tables.judging.second_look import listed_identifiers
from ppml_hf.public.privacy import checked_epsilon
from ppml_hf.public.releases.release import Release
from ppml_hf.public.reporting import warn
from ppml_hf.public.storage import layouts
from ppml_hf.public.storage.outputs import check_free
from ppml_hf.public.table_summaries.release import KIND, summary_schema, to_release
from ppml_hf.public.tables.schema import Schema
from ppml_hf.public.tables.source import Renaming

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
    skip_unlabelled: bool = False,
    account: str = SHARED_ACCOUNT,
    budget: float | None = None,
    renaming: Renaming = None,
    encoding: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
) -> "Dataset":
    """Charge the ledger, and return a table's noisy totals, from which `pool` trains classifiers.

    Each person is protected as a whole by (ε, δ)-differential privacy: their values, their label, and whether they
    took part. The schema counts as public. The table is read once, in batches, so it may be a stream of any length.
    `forecast_table` shows what score to expect before any ε is spent.

    Args:
        table: A DataFrame, one split of a dataset, or the path of a CSV, xlsx or Parquet file.
        schema: A `Schema`, its dict or its file. Every column that is not dropped needs `bounds` or `values`.
        epsilon: The privacy loss ε, such as 1 or 4. Smaller protects more.
        delta: The small chance that the bound of ε fails.
        person: The column that names each row's person, if the schema has none. Without one, ε is per row.
        skip_unlabelled: Leave out rows with no label or no person, instead of stopping.
        account: The ledger account that is charged.
        budget: Refuse to take the account past this total ε. It is remembered.
        renaming: A map from your names of columns and values to the schema's, or its YAML file.
        encoding: A CSV file's encoding, if not UTF-8.
        header: Whether a file's first row holds the names, where there is a doubt.
        decimal: The decimal mark, where there is a doubt.

    Returns:
        A `Dataset` with a line for each total and none for a person, for `pool`, `save_release` or `push`.

    Example:
        >>> planned = ppml_hf.plan_table(frame, "ill")
        >>> summary = ppml_hf.summarize_table(frame, planned, epsilon=1)
        >>> summary[0]["statistic"], len(summary[0]["totals"])
        ('size', 2)
    """
    spending = Spending(account, budget)
    reading = {"renaming": renaming, "encoding": encoding, "header": header, "decimal": decimal}
    schema = Schema.of(schema).with_person(person)
    return summarize(table, schema, epsilon, delta, spending, skip_unlabelled, reading).to_dataset()


def summarize(
    table: Any,
    schema: Schema,
    epsilon: float,
    delta: float,
    spending: Spending,
    skip_unlabelled: bool,
    reading: Mapping[str, Any],
    out: Path | None = None,
    overwrite: bool = False,
    inputs: Sequence[Path] = (),
) -> Release:
    """`reading` holds the options of `table_batches`."""
    noise = ExactGaussian(epsilon, delta)
    charge = prepare(table, schema, noise.epsilon, noise.delta, spending, reading, out, overwrite, inputs)

    with Tally(summary_schema(schema)) as tally:
        for part in checked_batches(table, schema, epsilon, skip_unlabelled, reading, partial(Coded.of, schema=schema)):
            tally.add(part)

        def draw() -> Release:
            return to_release(noisy_totals(tally, noise), release_terms(noise), charge.unit)

        return hand_out(charge, draw, spending, out, overwrite, [table, reading.get("renaming"), *inputs])


def prepare(
    table: Any,
    schema: Schema,
    epsilon: float,
    delta: float,
    spending: Spending,
    reading: Mapping[str, Any],
    out: Path | None,
    overwrite: bool,
    inputs: Sequence[Path],
) -> Charge:
    """Every check that needs no row, for a real run and a dry one. It returns what the summary will cost."""
    published = summary_schema(schema)
    covered, unit = (
        (*(column.name for column in published.released), schema.label),
        "person" if schema.person else "row",
    )
    charge = Charge(checked_epsilon(epsilon), "a table summary", checked_delta(delta), unit, KIND.name, covered=covered)
    if out is not None:
        protected = [table, reading.get("renaming"), spending.ledger.path, *inputs]
        check_free(out, layouts.release_of(KIND.name), overwrite, protected)
    spending.check(charge)
    for caveat in (*published.caveats(), *listed_identifiers(published)):
        warn(caveat)
    return charge
