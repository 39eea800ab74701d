"""Options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Source = Annotated[
    str,
    Argument(
        metavar="SOURCE",
        help="A Hub id, a Parquet or save_to_disk folder, class folders, or a folder with metadata.csv.",
    ),
]
Out = Annotated[Path, Argument(metavar="OUT", help="Where to write.")]
KeyFile = Annotated[Path, Option("--key", metavar="KEY", help="The key file.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an existing output.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
NumProc = Annotated[int, Option(min=1, max=256, help="Pictures to work on at once.")]
SkipBad = Annotated[bool, Option("--skip-bad", help="Skip and list unreadable pictures instead of stopping.")]
ImageColumn = Annotated[str | None, Option(metavar="COL", help="The picture column, where there is a doubt.")]
LabelColumn = Annotated[str | None, Option(metavar="COL", help="The label column, or `none`, where there is a doubt.")]
