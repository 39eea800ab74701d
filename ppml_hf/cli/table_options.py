"""The flags of every command that reads a table."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

if TYPE_CHECKING:
    from ppml_hf.data.tables.source import Reading

PerRow = Annotated[
    bool, Option("--per-row", help="Let ε cover each row alone. A person with five rows gets five times the ε.")
]
SkipUnlabelled = Annotated[bool, Option("--skip-unlabelled", help="Leave out rows with no label or no person.")]
NearIdsFlag = Annotated[
    Literal["same", "different"] | None,
    Option(help="Whether ids that nearly match, such as P001 and p 1, are the same person or different people."),
]


def table_reading(
    renaming: Annotated[
        Path | None,
        Option(
            "--map", metavar="FILE", help="A YAML file that translates your names, values and units to the schema's."
        ),
    ] = None,
    encoding: Annotated[str | None, Option(help="The text's encoding.", show_default="UTF-8")] = None,
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Without a header, columns are column1, column2 and so on.")
    ] = None,
    header_rows: Annotated[
        int | None, Option(min=1, max=2, metavar="N", help="How many rows the header takes, where there is a doubt.")
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="A workbook's sheet, by its name or number.")] = None,
    decimal: Annotated[
        str | None, Option(metavar=".|,", help="The decimal mark, for numbers such as 1,234 that read two ways.")
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, Option(help="The order of day, month and year, in place of the schema's.")
    ] = None,
    near_ids: NearIdsFlag = None,
    as_is: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Take a column that seems not to fit, and lose what lies outside the schema."),
    ] = None,
) -> "Reading":
    """The options of `open_table`."""
    return {
        "renaming": renaming,
        "encoding": encoding,
        "header": header,
        "header_rows": header_rows,
        "sheet": sheet,
        "decimal": decimal,
        "date_order": date_order,
        "near_ids": near_ids,
        "as_is": as_is,
    }
