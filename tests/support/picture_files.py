"""Picture files as they are really saved, for the browser and Python to read side by side."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

from tests.support.samples import photos


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif.tobytes()


def handmade_png(values, colour_type, interlaced=False):
    """Pillow writes neither 16-bit colour nor interlacing."""
    passes = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]
    parts = [values[y::down, x::across] for x, y, across, down in passes] if interlaced else [values]
    rows = b"".join(b"\0" + row.astype(f">u{values.itemsize}").tobytes() for part in parts for row in part if row.size)
    header = struct.pack(">IIBBBBB", *values.shape[1::-1], 8 * values.itemsize, colour_type, 0, 0, interlaced)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    packed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(packed)


def exact_files():
    """By name. The page must give Python's very pixels for each."""
    photo = Image.fromarray(photos(1, 400)[0])
    small, deep = photo.crop((100, 100, 191, 161)), photos(1, 75)[0].astype(np.uint16) * 8 + 128
    see_through = small.copy()
    see_through.putalpha(Image.linear_gradient("L").resize(small.size))
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
    return {
        "tiny.png": saved(photo.resize((32, 32)), "PNG"),
        "tall.png": saved(photo.crop((0, 0, 130, 400)), "PNG"),
        "one-pixel.png": saved(photo.resize((1, 1)), "PNG"),
        **{f"{mode}.png": saved(see_through.convert(mode), "PNG") for mode in ("1", "L", "LA", "RGBA")},
        "palette.png": saved(small.quantize(13), "PNG", bits=4, transparency=bytes([0, 90, 200])),
        "keyed.png": saved(small, "PNG", transparency=small.getpixel((5, 5))),
        "interlaced.png": handmade_png(np.asarray(small), 2, interlaced=True),
        "scan.png": saved(Image.fromarray(deep[..., 0]), "PNG"),
        "deep-colour.png": handmade_png(deep * 29, 2),
        "turned.png": saved(small, "PNG", exif=turned(8)),
        "camera.jpg": saved(photo.resize((2501, 2100)), "JPEG", exif=turned(6)),
        "progressive.jpg": saved(small, "JPEG", progressive=True, subsampling=0),
        "grey.jpg": saved(small.convert("L"), "JPEG"),
        "cmyk.jpg": saved(small.convert("CMYK"), "JPEG"),
        "xmp.jpg": saved(small, "JPEG", xmp=xmp),
        "bad-exif.jpg": saved(small, "JPEG", exif=b"Exif\0\0not a tiff header", dpi=(72, 72)),
        **{f"turned-{way}.webp": saved(small, "WEBP", lossless=True, exif=turned(way)) for way in range(1, 9)},
        "lossy.webp": saved(small, "WEBP", exif=turned(6)),
        "plain.gif": saved(small, "GIF"),
        "plain.bmp": saved(small, "BMP"),
    }


def rounded_files():
    """The browser's own decoder rounds these in its own way."""
    small = Image.fromarray(photos(1, 90)[0])
    see_through = small.copy()
    see_through.putalpha(Image.linear_gradient("L").resize(small.size))
    return {
        "see-through.webp": saved(see_through, "WEBP", lossless=True),
        "turned.avif": saved(small, "AVIF", exif=turned(6)),
    }
