"""The real sites of a table that stands in for a study's people, where one of its columns names them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pyarrow.compute as pc

from ppml_hf.data.tables.column import Column
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Schema
from ppml_hf.data.tables.source import Cells, Reading, ReleaseReading, open_table
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.reporting import say
from ppml_hf.storage.column_names import find_column, folded
from ppml_hf.storage.records import Integers
from ppml_hf.workflows.forecast.tables import sampled_rows

SITE_NAME = re.compile(
    r"(?i)(study.?)?(site|hospital|clinic|cent(er|re)|institution|redcap_data_access_group).?(id|no|name|code)?"
)
MOST_SITES = 200


def site_column_of(cells: Cells, schema: Schema, sites: Sequence[str], named: str | None) -> Column | None:
    """The column that is `named`, or else one that holds the study's `sites`, or is called like `site` or `hospital`.

    One that the model reads is not taken unasked: a `site` may be that of a tumour.
    """
    table = cells.table

    def listed(name: str) -> tuple[str, ...]:
        return tuple({folded(value): value for value in pc.unique(table[name]).drop_null().to_pylist()}.values())

    if named:
        if not (found := find_column(named, table.column_names)):
            raise PpmlError(
                f"{argument('site_column')} names {named!r}, but the table has {listing(table.column_names)}."
            )
        if table[found].null_count or len(listed(found)) > MOST_SITES:
            raise PpmlError(f"The column {found!r} must name each row's site, and at most {MOST_SITES} sites.")
        return Column(found, "clear", "category", values=listed(found))
    read = [*(column.name for column in schema.released), *schema.outcome.columns, schema.person or ""]
    for name in table.column_names:
        if (
            find_column(name, read)
            or table[name].null_count
            or not 1 < pc.count_distinct(table[name]).as_py() <= MOST_SITES
        ):
            continue
        if SITE_NAME.fullmatch(name) or {*map(folded, listed(name))} <= {*map(folded, sites)}:
            return Column(name, "clear", "category", values=listed(name))
    return None


def rows_and_sites(
    data: Any, schema: Schema, sites: Sequence[str], named: str | None, **reading: Unpack[ReleaseReading]
) -> tuple[Rows, float, Integers | None]:
    """As `sampled_rows`, and with each row's site from 0, where a column names them."""
    options: Any = {name: value for name, value in reading.items() if name in Reading.__annotations__}
    cells = open_table(data, schema=schema, **options)
    if not (site := site_column_of(cells, schema, sites, named)):
        return *sampled_rows(cells, schema, **reading), None
    is_read = any(column.name == site.name for column in schema.released)
    others = (column for column in schema.columns if column.name != site.name)
    rows, size = sampled_rows(cells, schema if is_read else replace(schema, columns=(*others, site)), **reading)
    names, homes = np.unique(rows.features[site.name].to_numpy(), return_inverse=True)
    say(f"The simulation keeps the {len(names)} sites that the column {site.name!r} names.")
    return rows if is_read else replace(rows, features=rows.features.drop_columns(site.name)), size, homes
