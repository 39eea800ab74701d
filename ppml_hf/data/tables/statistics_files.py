"""SPSS, Stata and SAS files, through pyreadstat."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from ppml_hf.data.tables import values
from ppml_hf.data.tables.stored_dates import Count, date_count
from ppml_hf.errors import PpmlError, argument, first_line

READERS = {".sav": "sav", ".zsav": "sav", ".por": "por", ".dta": "dta", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
PROGRAMS = {"sav": "SPSS", "por": "SPSS", "dta": "Stata", "sas7bdat": "SAS", "xport": "SAS"}
Labels = dict[str, dict[str, str]]  # by column and code


def is_one(path: Path) -> bool:
    return path.suffix.lower() in READERS and path.is_file()


def read_rows(path: Path, encoding: str | None) -> tuple[pa.Table, Labels]:
    """The codes as they are stored, with null for those that the file declares missing, and their labels."""
    columns, metadata = _read(path, encoding, metadata_only=False)
    dated = date_columns(path, metadata)

    def typed(name: str, cells: Any) -> pa.Array:
        stored = pa.array(cells, from_pandas=True)
        if name in dated:
            return dated[name].dates(stored)
        single = metadata.readstat_variable_types[name] == "float" and pa.types.is_floating(stored.type)
        return stored.cast(pa.float32()) if single else stored  # as a double, Stata's 0.7 would be 0.699999988

    return pa.table({name: typed(name, cells) for name, cells in columns.items()}), value_labels(metadata)


def read_metadata(path: Path, encoding: str | None) -> Any:
    """pyreadstat's description of the columns. No row is read."""
    return _read(path, encoding, metadata_only=True)[1]


def date_columns(path: Path, metadata: Any) -> dict[str, Count]:
    program, formats = PROGRAMS[READERS[path.suffix.lower()]], metadata.original_variable_types
    numeric = (name for name in metadata.column_names if metadata.readstat_variable_types[name] != "string")
    return {name: count for name in numeric if (count := date_count(program, formats.get(name)))}


def value_labels(metadata: Any) -> Labels:
    return {
        name: {values.cell_text(code): str(label).strip() for code, label in labels.items() if str(label).strip()}
        for name, labels in metadata.variable_value_labels.items()
    }


def _read(path: Path, encoding: str | None, metadata_only: bool) -> tuple[dict[str, Any], Any]:
    try:
        import pyreadstat
    except ImportError:
        raise PpmlError(
            f'{path} is an SPSS, Stata or SAS file. To read it, run: pip install "ppml-hf[statistics]"'
        ) from None
    kind = READERS[path.suffix.lower()]
    # pyreadstat knows only some formats of dates, and leaves the others as numbers.
    options: dict[str, Any] = {"metadataonly": metadata_only, "disable_datetime_conversion": True}
    if encoding and kind != "por":
        options["encoding"] = encoding
    if metadata_only and kind == "sav":
        options["user_missing"] = True
    catalogs = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))  # where SAS keeps the labels
    try:
        columns, metadata = getattr(pyreadstat, f"read_{kind}")(str(path), output_format="dict", **options)
        if kind == "sas7bdat" and (catalog := next(filter(Path.is_file, catalogs), None)):
            formats = pyreadstat.read_sas7bcat(str(catalog), encoding=encoding, output_format="dict")[1].value_labels
            named = metadata.variable_to_label.items()
            metadata.variable_value_labels = {name: formats[used] for name, used in named if used in formats}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
        cause = "its text is in another encoding" if isinstance(error, UnicodeError) else first_line(error)
        remedy = f"Name it with {argument('encoding')}, such as cp1252." if "encoding" in cause else "Export it again."
        raise PpmlError(f"{path} cannot be read as an SPSS, Stata or SAS file: {cause}. {remedy}") from None
    return columns, metadata
