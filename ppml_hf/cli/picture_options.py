"""Options of every command that reads plain pictures."""

from typing import Annotated

from typer import Option

Window = Annotated[
    str | None,
    Option(
        metavar="LOW:HIGH|auto",
        help="For scans of more than 8 bits: the values that become black and white, such as 0:4095, or `auto` for "
        "each picture's darkest and brightest. It is recorded, so that queries get the same.",
        show_default="0:65535, or a DICOM file's own window",
    ),
]
