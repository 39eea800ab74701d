"""The public groups in which a validation's scores are given as well."""

from dataclasses import dataclass

from ppml_hf.data.tables.schema import Column, Schema
from ppml_hf.errors import PpmlError
from ppml_hf.storage.column_names import find_column, folded, named_column
from ppml_hf.validation.terms import MOST_GROUPS, SITE


@dataclass(frozen=True)
class Grouping:
    """An example is in one group at most. Without a `column`, the groups are the sites."""

    title: str
    names: tuple[str, ...]  # as a report shows them
    column: Column | None = None

    @classmethod
    def of(cls, column: Column) -> "Grouping":
        names = column.group_names or tuple(map(column.shown_value, column.values))
        if not 1 < len(names) <= MOST_GROUPS:
            raise PpmlError(
                f"`by` takes a category with 2 to {MOST_GROUPS} `values`, or a number with `cuts: [50, 65]`, unlike "
                f"{column.name!r}."
            )
        return cls(column.shown_name, names if len(set(names)) == len(names) else column.values, column)


def table_grouping(by: str | None, schema: Schema) -> Grouping | None:
    """None where there is no column to group by."""
    columns = {column.name: column for column in schema.released}
    if by is None or (folded(by) == SITE and not find_column(by, columns)):
        return None
    return Grouping.of(columns[named_column(by, columns, "`by` among those that the schema does not drop")])


def picture_grouping(by: str | None, groups: tuple[str, ...]) -> Grouping | None:
    if groups and by is None:
        raise PpmlError("`groups` lists the values of the column that `by` names, so add `by`")
    if by is None or (folded(by) == SITE and not groups):
        return None
    if not 1 < len(groups) <= MOST_GROUPS:
        raise PpmlError(
            f"`by: {by}` needs from 2 to {MOST_GROUPS} of its values, as in `groups: [F, M]`. Names that were read off "
            "the sites' data could be private"
        )
    return Grouping.of(Column(by, "sensitive", "category", values=groups))
