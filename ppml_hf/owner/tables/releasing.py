"""From a table to a release: checked, charged, noised once and shuffled."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from ppml_hf.owner.ledger import SHARED_ACCOUNT, Account, Spending
from ppml_hf.owner.tables.sanitize import sanitize_rows
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.releases.release import Release
from ppml_hf.public.tables.mechanism import Mechanism
from ppml_hf.public.tables.reading import as_cells
from ppml_hf.public.tables.release import to_release
from ppml_hf.public.tables.rows import Rows, require_whole, typed_rows
from ppml_hf.public.tables.schema import Schema
from ppml_hf.public.tables.source import Cells, renamed
from ppml_hf.public.tables.values import spelling


def releasable_rows(cells: Cells, schema: Schema, labelled: bool = True) -> Rows:
    """Everything that can be wrong with the table is found here, before any ε is spent."""
    rows = typed_rows(cells, schema, labelled)
    require_whole(rows, schema, cells.name)
    return rows


def release_rows(rows: Rows, mechanism: Mechanism, spending: Spending) -> tuple[Release, Account]:
    account = spending.charge(mechanism.epsilon, f"a table release of {len(rows)} rows")
    return to_release(sanitize_rows(rows, mechanism)[0], mechanism), account


def sanitize_dataset(
    dataset: Any,
    schema: Schema | Mapping[str, Any] | str | Path,
    epsilon: float,
    *,
    spend: str = "split",
    account: str = SHARED_ACCOUNT,
    budget: float | None = None,
    renaming: Mapping[str, Any] | None = None,
) -> Any:
    """Charge the ledger, and return a new `Dataset` of noised, shuffled rows with the schema's columns alone.

    Each row's sensitive cells are ε-locally differentially private; clear columns and the label are not protected.
    A stream is read once, so its noise is drawn once. `save_release` writes the result for a provider.
    """
    from datasets import Dataset, IterableDataset

    if not isinstance(dataset, Dataset | IterableDataset):
        raise PpmlError('sanitize_dataset takes one split, such as dataset["train"].')
    if not isinstance(schema, Schema):
        schema = Schema.from_dict(schema) if isinstance(schema, Mapping) else Schema.load(schema)
    mechanism = Mechanism(schema, epsilon, spend)
    cells = Cells(renamed(_cells(dataset, schema), renaming or {}), "The dataset")
    return release_rows(releasable_rows(cells, schema), mechanism, Spending(account, budget))[0].to_dataset()


def _cells(dataset: Any, schema: Schema) -> pa.Table:
    """A ClassLabel counts by its names, unless the schema lists its numbers."""
    batches = list(dataset.with_format("arrow").iter(batch_size=10_000))
    table = pa.concat_tables(batches, promote_options="permissive") if batches else pa.table({})
    listed = {schema.label: schema.classes} | {column.name: column.values for column in schema.columns}
    for name, feature in (dataset.features or {}).items():
        names, declared = getattr(feature, "names", None), set(map(spelling, listed.get(name, ())))
        if names and (declared & set(map(spelling, names)) or not all(map(str.isdecimal, declared or "-"))):
            numbers = table[name].to_numpy()
            text = pa.array(names).take(pa.array(numbers, pa.int64(), mask=~(numbers >= 0)))
            table = table.set_column(table.column_names.index(name), name, text)
    return as_cells(table, "The dataset")
