"""The flags of every command that reads a table."""

from typing import Any

from ppml_hf.cli import options


def table_reading(
    map_file: options.MapFile = None,
    encoding: options.TextEncoding = None,
    header: options.Header = None,
    decimal: options.DecimalMark = None,
) -> dict[str, Any]:
    """The options of `open_table`."""
    return {"encoding": encoding, "header": header, "decimal": decimal, "renaming": map_file}
