"""Telling an earlier output of ppml-hf from a user's own file, by what it holds."""

import re
from collections.abc import Callable
from pathlib import Path

Mark = Callable[[Path], bool]
HEAD_BYTES = 1_000_000  # every mark lies near the start of its file
SHEET_WIDTH, SHEET_MARGIN = 360, 4  # pixels: no sheet is narrower, and none has less white at its top
WHITE = ((255, 255), (255, 255), (255, 255))  # the least and the greatest value of each channel


def says(pattern: str | bytes, name: str = "") -> Mark:
    """The mark of a file whose first megabyte matches a regular expression. `name` is that file, in a folder."""
    expression = re.compile(pattern.encode() if isinstance(pattern, str) else pattern, re.MULTILINE | re.DOTALL)

    def mark(path: Path) -> bool:
        if not (path / name).is_file():
            return False
        with (path / name).open("rb") as file:
            return expression.search(file.read(HEAD_BYTES)) is not None

    return mark


has_our_card = says(r"^- ppml-hf\s*$", "README.md")
is_encrypted_picture = says(rb"\A\x89PNG.{0,99}tEXtppml\0")
# Square, RGB, and with nothing between the header and the pixels. Cameras and editors put metadata there.
is_decrypted_picture = says(rb"\A\x89PNG.{8}IHDR(.{4})\1\x08\x02.{11}IDAT")


def is_encrypted_dataset(folder: Path) -> bool:
    """Either sign is enough, so that a dataset with a damaged shard or an edited card can be written again."""
    import pyarrow.parquet as pq

    if says(r"^- encrypted-pictures\s*$", "README.md")(folder):
        return True
    try:
        return any("ppml" in pq.read_schema(shard).names for shard in folder.glob("data/*.parquet") if shard.is_file())
    except (ValueError, OSError):
        return False


def is_decrypted_dataset(folder: Path) -> bool:
    return has_our_card(folder) and (folder / "data").is_dir() and not is_encrypted_dataset(folder)


def is_sheet(path: Path) -> bool:
    """A sheet is a wide PNG that begins with a white margin."""
    from PIL import Image

    try:
        with Image.open(path, formats=["PNG"]) as image:
            return image.width >= SHEET_WIDTH and image.crop((0, 0, image.width, SHEET_MARGIN)).getextrema() == WHITE
    except (OSError, Image.DecompressionBombError):
        return False
