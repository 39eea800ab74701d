"""From a picture as a camera or scanner saved it to an upright 8-bit RGB one."""

import re
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageSequence

from ppml_hf.public.encrypted.descriptor import COLUMN, Descriptor
from ppml_hf.public.errors import BadPictureError, PpmlError
from ppml_hf.public.pictures import limits
from ppml_hf.public.pictures.dicom import HEAD_BYTES, dicom_levels, is_dicom
from ppml_hf.public.pictures.files import FORMATS, Picture, name_of, naming_failures, open_file
from ppml_hf.public.pictures.window import FAINT_BY_DEFAULT, WindowLike, as_window, check_contrast, to_levels

Tag, Turn = ExifTags.Base, Image.Transpose
UPRIGHT = {
    2: Turn.FLIP_LEFT_RIGHT,
    3: Turn.ROTATE_180,
    4: Turn.FLIP_TOP_BOTTOM,
    5: Turn.TRANSPOSE,
    6: Turn.ROTATE_270,
    7: Turn.TRANSVERSE,
    8: Turn.ROTATE_90,
}
HEIF = re.compile(rb"....ftyp(hei[cxms]|hev[cx]|mif1|msf1)", re.DOTALL)
TIFF = re.compile(rb"II[*+]\0|MM\0[*+]")
REDUCED_OR_MASK = 0b101  # of a TIFF page's NewSubfileType
WHITE_IS_ZERO, SIGNED = 0, (2,)


def plain_image(picture: Picture, name: str = "The picture", window: WindowLike = None) -> Image.Image:
    """The picture at its own size: upright, over white, and in 8-bit RGB. `window` applies to deeper pictures only."""
    name, window = name_of(picture, name), as_window(window)
    with naming_failures(name):
        if isinstance(picture, np.ndarray):
            return _rgb(_from_array(picture, window, name))
        if isinstance(picture, Image.Image):
            return _rgb(_eight_bits(upright(picture, name), window, name))
        with open_file(picture) as file:
            return _rgb(_decode(file, window, name))


def is_for_pillow(picture: Picture) -> bool:
    """False for what may need another decoder. No encrypted picture does."""
    if isinstance(picture, Image.Image | np.ndarray):
        return isinstance(picture, Image.Image)
    with naming_failures(name_of(picture)), open_file(picture) as file:
        head = file.read(HEAD_BYTES)
    return not (is_dicom(head) or HEIF.match(head) or TIFF.match(head))


def _decode(file: IO[bytes], window: str | None, name: str) -> Image.Image:
    head = file.read(HEAD_BYTES)
    file.seek(0)
    if is_dicom(head):  # first, as its preamble may be that of a TIFF
        return Image.fromarray(dicom_levels(file, window, name))
    try:
        image: Image.Image = Image.open(file, formats=FORMATS)
    except Image.UnidentifiedImageError:
        file.seek(0)
        if HEIF.match(head):
            return _from_heif(file, name)
        if TIFF.match(head):
            return _from_array(_tiff_values(file, name), window, name)
        raise
    limits.check_size(*image.size, name)
    if any(re.match(r"(RGB.?|LA);16[BLN]", _raw_mode(tile)) for tile in getattr(image, "tile", ())):
        return _deep_colour(image, file, window, name)
    tags = getattr(image, "tag_v2", {})
    image = upright(image, name)
    if image.mode == "L" and tags.get(Tag.SampleFormat) == SIGNED:  # which Pillow takes for unsigned
        return _from_array(np.asarray(image).view(np.int8), window, name)
    shown = _eight_bits(image, window, name)
    # Pillow inverts only 8-bit pictures. Without a window deeper ones stay so, as existing models have seen them.
    if window and shown is not image and tags.get(Tag.PhotometricInterpretation) == WHITE_IS_ZERO:
        return shown.point(lambda level: 255 - level)
    return shown


def _frames(image: Image.Image) -> int:
    """Not counting previews: a phone's JPEG holds some, and so may a TIFF. Whoever sought a frame has chosen it."""
    if image.format == "MPO" or image.tell() or not getattr(image, "is_animated", False):
        return 1
    if image.format != "TIFF":
        return getattr(image, "n_frames", 1)
    pages: Any = ImageSequence.Iterator(image)
    later = [page.tag_v2.get(Tag.NewSubfileType, 0) for page in pages][1:]
    image.seek(0)
    return 1 + sum(not kind & REDUCED_OR_MASK for kind in later)


def upright(image: Image.Image, name: str) -> Image.Image:
    """The one frame of a picture, loaded, and turned as its EXIF block says."""
    limits.check_frames(_frames(image), name)
    image.load()
    try:
        turn = UPRIGHT.get(image.getexif().get(Tag.Orientation, 1))
    except Exception:  # a malformed block says nothing, and the pixels are sound
        turn = None
    return image if turn is None else image.transpose(turn)


def is_deep(image: Image.Image) -> bool:
    return image.mode == "F" or image.mode.startswith("I")


def _eight_bits(image: Image.Image, window: str | None, name: str) -> Image.Image:
    if COLUMN in image.info:
        under = Descriptor.from_json(image.info[COLUMN]).key_id
        raise PpmlError(f"{name} is already encrypted, under key {under}. Use the plain picture.")
    return Image.fromarray(to_levels(np.asarray(image), window, name)) if is_deep(image) else image


def _rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _from_array(values: NDArray[Any], window: str | None, name: str) -> Image.Image:
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    channels = (3, 4) if values.dtype == np.uint8 else (3,)
    if not values.size or values.ndim < 2 or values.shape[2:] not in [(), *((count,) for count in channels)]:
        raise BadPictureError(f"{name} has the shape {values.shape}, and not (height, width) or (height, width, 3).")
    return Image.fromarray(values if values.dtype in (np.uint8, np.bool_) else to_levels(values, window, name))


def _raw_mode(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _deep_colour(image: Image.Image, file: IO[bytes], window: str | None, name: str) -> Image.Image:
    """Pillow keeps the high byte of 16-bit colour. Decoding again in the other byte order gives the low one."""
    high = upright(image, name)
    again: Any = Image.open(file, formats=FORMATS)
    if not _raw_mode(again.tile[0]).startswith("LA"):  # which Pillow knows in one order only
        swapped = [_raw_mode(tile)[:-1] + ("L" if _raw_mode(tile).endswith("B") else "B") for tile in again.tile]
        again.tile = [
            tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)
            for tile, mode in zip(again.tile, swapped, strict=True)
        ]
    levels = np.array(high)
    values = levels[..., :3].astype(np.uint16) << 8 | np.asarray(upright(again, name))[..., :3]
    if window is None:
        check_contrast(values, levels[..., :3], FAINT_BY_DEFAULT, name)
        return high
    levels[..., :3] = to_levels(values, window, name)
    return Image.fromarray(levels)


def _tiff_values(file: IO[bytes], name: str) -> NDArray[Any]:
    """The sample types that Pillow lacks, such as 64-bit and coloured floating point."""
    import tifffile

    with tifffile.TiffFile(file, name="picture") as tiff:
        pages: list[Any] = [page for page in tiff.pages if not getattr(page, "subfiletype", 0) & REDUCED_OR_MASK]
        if not pages:
            raise Image.UnidentifiedImageError
        limits.check_frames(len(pages), name)
        (page,) = pages
        limits.check_size(page.imagewidth, page.imagelength * page.imagedepth * -(-page.samplesperpixel // 4), name)
        values = page.asarray()
        return np.moveaxis(values, 0, -1) if page.axes.startswith("S") else values


def _from_heif(file: IO[bytes], name: str) -> Image.Image:
    """libheif turns the picture upright, and brings 10 bits to 8."""
    with limits.extra("heic", name, "a HEIC picture"):
        import pillow_heif

    pictures = pillow_heif.open_heif(file)
    limits.check_frames(len(pictures), name)
    limits.check_size(pictures.size[0], pictures.size[1], name)
    return pictures.to_pillow()
