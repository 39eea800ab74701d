"""Rows of pictures under captions, for people to look at."""

from collections.abc import Mapping, Sequence

from PIL import Image, ImageDraw, ImageFont

from ppml_hf.data.pictures.pixels import Pixels

GAP, CAPTION = 8, 26


def sheet(rows: Mapping[str, Sequence[Pixels]]) -> Image.Image:
    """One captioned row per entry."""
    size = max(len(picture) for row in rows.values() for picture in row)
    cell = size * max(1, 112 // size)  # whole multiples, so that no permuted value is blended
    width = max(360, GAP + max(map(len, rows.values())) * (cell + GAP))
    page = Image.new("RGB", (width, len(rows) * (CAPTION + cell + GAP)), "white")
    for down, (caption, pictures) in enumerate(rows.items()):
        top = down * (CAPTION + cell + GAP)
        ImageDraw.Draw(page).text((GAP, top + 5), caption, fill="black", font=ImageFont.load_default(15))
        for across, pixels in enumerate(pictures):
            tile = Image.fromarray(pixels).resize((cell, cell), Image.Resampling.NEAREST)
            page.paste(tile, (GAP + across * (cell + GAP), top + CAPTION))
    return page
