"""The keywords of a function that reads a table or pictures, whichever it is given."""

from collections.abc import Sequence

from ppml_hf.data.pictures.options import PictureOptionsButHub


class DataOptionsButHub(PictureOptionsButHub, total=False):
    """Those of pictures, and those that only a table has. A test holds that none of `CohortReading` is missing."""

    encoding: str | None
    header: bool | None
    header_rows: int | None
    decimal: str | None
    date_order: str | None
    as_is: Sequence[str] | None
    skip_unlabelled: bool


class DataOptions(DataOptionsButHub, total=False):
    revision: str | None
    token: str | None
