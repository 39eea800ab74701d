"""The flags of every command that reads plain pictures. `PictureReading` takes what they give."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option


def _flag(panel: str, text: str, *names: str, **settings: str | int) -> Any:
    return Option(*names, help=text, rich_help_panel=panel, **settings)  # type: ignore[arg-type]


Window = Annotated[
    str | None,
    _flag(
        "Pixels",
        "For scans of more than 8 bits, the values that become black and white: a range such as 0:4095, `auto` for "
        "each picture's own, `header` for a DICOM file's own, or for CT `lung`, `soft-tissue`, `brain` or `bone`.",
        metavar="LOW:HIGH|NAME",
    ),
]
Mask = Annotated[
    list[str] | None,
    _flag(
        "Pixels",
        "Black out burned-in text: a strip such as top:12, or LEFT,TOP,RIGHT,BOTTOM, in percent. Repeatable. "
        "`none` says that the text names nobody.",
        metavar="BOX",
    ),
]


def picture_reading(
    classes: Annotated[
        str | None, _flag("Labels", "The public list of classes, or of findings.", metavar="A,B,...")
    ] = None,
    multi_label: Annotated[
        bool, _flag("Labels", "A picture has any number of findings, as in Atelectasis|Mass.", "--multi-label")
    ] = False,
    renaming: Annotated[
        Path | None,
        _flag(
            "Labels",
            "A YAML file that translates your labels to the shared classes, with lines such as `No_findings: normal`.",
            "--map",
            metavar="FILE",
        ),
    ] = None,
    label_column: Annotated[
        str | None,
        _flag("Labels", "The column that holds the labels, `none`, or A,B for one column a finding.", metavar="COL"),
    ] = None,
    labels: Annotated[
        Path | None, _flag("Labels", "A table of labels to join to the pictures, such as labels.xlsx.", metavar="FILE")
    ] = None,
    on: Annotated[
        str | None,
        _flag(
            "Labels",
            "The column of --labels that names a DICOM tag's value, a folder or a file. MRN=PatientID says which.",
            metavar="COL",
        ),
    ] = None,
    sheet: Annotated[str | None, _flag("Labels", "The sheet of --labels, if it has several.", metavar="NAME")] = None,
    skip_unlisted: Annotated[
        bool,
        _flag(
            "Labels",
            "Leave out what --classes or --labels do not list, though it looks like a slip.",
            "--skip-unlisted",
        ),
    ] = False,
    person: Annotated[
        str | None,
        _flag(
            "People",
            "The column, folder level or DICOM tag that names each picture's person.",
            metavar="COL",
            show_default="a column such as patient_id, or PatientID",
        ),
    ] = None,
    per_row: Annotated[
        bool, _flag("People", "Treat each picture as a person of its own, though people may repeat.", "--per-row")
    ] = False,
    near_ids: Annotated[
        Literal["same", "different"] | None, _flag("People", "What ids that nearly match, such as P001 and P1, are.")
    ] = None,
    series: Annotated[
        str | None,
        _flag(
            "People",
            "The column, folder level or DICOM tag that names each picture's series.",
            metavar="COL",
            show_default="SeriesInstanceUID",
        ),
    ] = None,
    split_by: Annotated[
        str | None,
        _flag(
            "People",
            "A column or DICOM tag that holds train, validation or test. With COL=A,B these values are the test split.",
            metavar="COL",
            show_default="split",
        ),
    ] = None,
    frames: Annotated[
        str | None,
        _flag(
            "Pixels",
            "Which frames of a loop or stack to take: first, middle, last, a count, or a range such as 10-20.",
            metavar="WHICH",
            show_default="all",
        ),
    ] = None,
    window: Window = None,
    mask: Mask = None,
    image_column: Annotated[
        str | None, _flag("Pixels", "The column that holds the pictures, if several could.", metavar="COL")
    ] = None,
    skip_bad: Annotated[
        bool, _flag("Pixels", "Skip and list unreadable pictures instead of stopping.", "--skip-bad")
    ] = False,
    num_proc: Annotated[
        int | None, _flag("Pixels", "How many pictures to work on at once.", min=1, max=256, show_default="1")
    ] = None,
    revision: Annotated[
        str | None, Option(metavar="REV", help="For an input on the Hub: its branch, tag or commit.")
    ] = None,
) -> dict[str, Any]:
    flags = dict(locals())
    return {name: value for name, value in flags.items() if value is not None and value is not False}
