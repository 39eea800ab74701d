"""SPSS, Stata and SAS files, through pyreadstat."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from ppml_hf.public.errors import PpmlError, argument, first_line
from ppml_hf.public.tables import values

READERS = {".sav": "sav", ".zsav": "sav", ".por": "por", ".dta": "dta", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
Labels = dict[str, dict[str, str]]  # by column and code


def is_one(path: Path) -> bool:
    return path.suffix.lower() in READERS and path.is_file()


def read_rows(path: Path, encoding: str | None) -> tuple[pa.Table, Labels]:
    """The codes as they are stored, with null for those that the file declares missing, and their labels."""
    columns, metadata = _read(path, encoding)

    def typed(name: str, cells: Any) -> pa.Array:
        own = pa.array(cells, from_pandas=True)
        single = metadata.readstat_variable_types[name] == "float" and pa.types.is_floating(own.type)
        return own.cast(pa.float32()) if single else own  # as a double, Stata's 0.7 would be 0.699999988

    return pa.table({name: typed(name, cells) for name, cells in columns.items()}), value_labels(metadata)


def read_metadata(path: Path, encoding: str | None) -> Any:
    """pyreadstat's description of the columns. No row is read."""
    spss = READERS[path.suffix.lower()] == "sav"
    return _read(path, encoding, metadataonly=True, **({"user_missing": True} if spss else {}))[1]


def value_labels(metadata: Any) -> Labels:
    return {
        name: {values.cell_text(code): str(label).strip() for code, label in own.items() if str(label).strip()}
        for name, own in metadata.variable_value_labels.items()
    }


def _read(path: Path, encoding: str | None, **options: Any) -> tuple[dict[str, Any], Any]:
    try:
        import pyreadstat
    except ImportError:
        raise PpmlError(
            f'{path} is an SPSS, Stata or SAS file. To read it, run: pip install "ppml-hf[statistics]"'
        ) from None
    kind = READERS[path.suffix.lower()]
    options |= {"encoding": encoding} if encoding and kind != "por" else {}
    catalogs = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))  # where SAS keeps the labels
    try:
        columns, metadata = getattr(pyreadstat, f"read_{kind}")(str(path), output_format="dict", **options)
        if kind == "sas7bdat" and (catalog := next(filter(Path.is_file, catalogs), None)):
            formats = pyreadstat.read_sas7bcat(str(catalog), encoding=encoding, output_format="dict")[1].value_labels
            named = metadata.variable_to_label.items()
            metadata.variable_value_labels = {name: formats[own] for name, own in named if own in formats}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
        cause = "its text is in another encoding" if isinstance(error, UnicodeError) else first_line(error)
        remedy = f"Name it with {argument('encoding')}, such as cp1252." if "encoding" in cause else "Export it again."
        raise PpmlError(f"{path} cannot be read as an SPSS, Stata or SAS file: {cause}. {remedy}") from None
    return columns, metadata
