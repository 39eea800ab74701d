"""From a picture as a camera or scanner saved it to an upright 8-bit RGB one."""

import math
import re
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageSequence

from ppml_hf.data.pictures import dicom
from ppml_hf.data.pictures.files import (
    FORMATS,
    Picture,
    check_size,
    extra,
    frame_index,
    frame_of,
    name_of,
    naming_failures,
    open_file,
    path_of,
)
from ppml_hf.data.pictures.rendering import DEFAULT, FIRST_EDITION, ORDINARY, Rendering
from ppml_hf.data.pictures.window import FAINT_BY_DEFAULT, check_contrast, to_levels
from ppml_hf.encrypted.descriptor import COLUMN, Descriptor
from ppml_hf.errors import BadPictureError, PpmlError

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
EIGHT_BITS = re.compile(rb"\xff\xd8\xff|BM|GIF8|RIFF|\x89PNG.{20}[\x01-\x08]", re.DOTALL)  # no deeper, by their start
REDUCED_OR_MASK = 0b101  # of a TIFF page's NewSubfileType
WHITE_IS_ZERO, SIGNED = 0, (2,)


def plain_image(picture: Picture, name: str = "The picture", rendering: Rendering = DEFAULT) -> Image.Image:
    """The picture at its own size: upright, over white, in 8-bit RGB, and masked."""
    name = name_of(picture, name)
    with naming_failures(name):
        if isinstance(picture, np.ndarray):
            image = _from_array(picture, rendering, name)
        elif isinstance(picture, Image.Image):
            image = _eight_bits(upright(picture, name), rendering, name)
        else:
            image = _decode(picture, rendering, name)
        return _masked(_rgb(image), rendering)


def head_of(picture: Picture) -> bytes:
    """The bytes that tell a file's format."""
    with naming_failures(name_of(picture)), open_file(picture) as file:
        return file.read(dicom.HEAD_BYTES)


def is_for_pillow(picture: Picture) -> bool:
    """False for what may need another decoder. No encrypted picture does."""
    if isinstance(picture, Image.Image | np.ndarray):
        return isinstance(picture, Image.Image)
    head = head_of(picture)
    return not (dicom.is_dicom(head) or HEIF.match(head) or TIFF.match(head))


def rendering_of(picture: Picture, rendering: Rendering) -> Rendering:
    """What to record of one picture: `ORDINARY` if it is an 8-bit one that nothing is done to."""
    if not rendering.is_default:
        return rendering
    if isinstance(picture, Image.Image | np.ndarray):
        ordinary = not is_deep(picture) if isinstance(picture, Image.Image) else picture.dtype in (np.uint8, np.bool_)
    elif dicom.is_dicom(head := head_of(picture)):
        ordinary = False
    elif not (ordinary := bool(EIGHT_BITS.match(head) or HEIF.match(head))):
        with naming_failures(name_of(picture)), open_file(picture) as file:
            image = _open(file)
            ordinary = image is not None and not is_deep(image) and not _has_deep_colour(image)
    return ORDINARY if ordinary else Rendering(edition=rendering.edition)


def count_frames(file: IO[bytes], name: str) -> int:
    """The number of frames in a file that is not DICOM."""
    if (image := _open(file)) is not None:
        return len(_frames(image))
    head = file.read(dicom.HEAD_BYTES)
    file.seek(0)
    if HEIF.match(head) and (count := len(_heif(file, name))):
        return count
    if TIFF.match(head) and (count := len(_tiff_pages(file))):
        return count
    raise Image.UnidentifiedImageError


def _open(file: IO[bytes]) -> Image.Image | None:
    try:
        return Image.open(file, formats=FORMATS)
    except Image.UnidentifiedImageError:
        file.seek(0)
        return None


def _decode(picture: Picture, rendering: Rendering, name: str) -> Image.Image:
    frame = frame_of(picture)
    with open_file(picture) as file:
        head = file.read(dicom.HEAD_BYTES)
        file.seek(0)
        if dicom.is_dicom(head):  # first, as its preamble may be that of a TIFF
            scan = dicom.read(file, name, path_of(picture) if frame else None)
            return Image.fromarray(dicom.levels(scan, frame, rendering, name))
        if (image := _open(file)) is not None:
            return _from_pillow(image, file, frame, rendering, name)
        if HEIF.match(head):
            pictures = _heif(file, name)
            chosen = pictures[frame_index(frame, len(pictures), name)]
            check_size(chosen.size[0], chosen.size[1], name)
            return chosen.to_pillow()
        if TIFF.match(head) and (pages := _tiff_pages(file)):
            page = pages[frame_index(frame, len(pages), name)]
            check_size(page.imagewidth, page.imagelength * page.imagedepth * -(-page.samplesperpixel // 4), name)
            values = page.asarray()
            return _from_array(np.moveaxis(values, 0, -1) if page.axes.startswith("S") else values, rendering, name)
        raise Image.UnidentifiedImageError


def _from_pillow(
    image: Image.Image, file: IO[bytes], frame: int | None, rendering: Rendering, name: str
) -> Image.Image:
    frames = _frames(image)
    image.seek(frames[frame_index(frame, len(frames), name)])
    check_size(*image.size, name)
    if _has_deep_colour(image):
        return _deep_colour(image, file, rendering, name)
    tags = getattr(image, "tag_v2", {})
    image = _turned(image)
    if image.mode == "L" and tags.get(Tag.SampleFormat) == SIGNED:  # which Pillow takes for unsigned
        return _from_array(np.asarray(image).view(np.int8), rendering, name)
    shown = _eight_bits(image, rendering, name)
    # Pillow inverts only 8-bit pictures.
    inverts = shown is not image and (rendering.window or rendering.edition != FIRST_EDITION)
    if inverts and tags.get(Tag.PhotometricInterpretation) == WHITE_IS_ZERO:
        return shown.point(lambda level: 255 - level)
    return shown


def _frames(image: Image.Image) -> list[int]:
    """The places of a file's frames. Previews are none: a phone's JPEG holds some, and so may a TIFF."""
    if image.format == "MPO" or not getattr(image, "is_animated", False):
        return [0]
    if image.format != "TIFF":
        return list(range(getattr(image, "n_frames", 1)))
    pages: Any = ImageSequence.Iterator(image)
    kinds = [page.tag_v2.get(Tag.NewSubfileType, 0) for page in pages]
    image.seek(0)
    return [place for place, kind in enumerate(kinds) if not (place and kind & REDUCED_OR_MASK)]


def upright(image: Image.Image, name: str) -> Image.Image:
    """The one frame of a PIL picture, loaded and turned. Whoever sought a later frame has chosen it."""
    if not image.tell():
        frame_index(None, len(_frames(image)), name)
    return _turned(image)


def _turned(image: Image.Image) -> Image.Image:
    image.load()
    try:
        turn = UPRIGHT.get(image.getexif().get(Tag.Orientation, 1))
    except Exception:  # a malformed EXIF block says nothing, and the pixels are sound
        turn = None
    return image if turn is None else image.transpose(turn)


def is_deep(image: Image.Image) -> bool:
    return image.mode == "F" or image.mode.startswith("I")


def _eight_bits(image: Image.Image, rendering: Rendering, name: str) -> Image.Image:
    if COLUMN in image.info:
        under = Descriptor.from_json(image.info[COLUMN]).key_id
        raise PpmlError(f"{name} is already encrypted, under key {under}. Use the plain picture.")
    return Image.fromarray(to_levels(np.asarray(image), rendering, name)) if is_deep(image) else image


def _rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _masked(image: Image.Image, rendering: Rendering) -> Image.Image:
    """Each pixel that a box touches is black. The picture may be the caller's own, so a copy is painted."""
    image, (width, height) = image.copy() if rendering.mask else image, image.size
    for left, top, right, bottom in rendering.mask or ():
        start = math.floor(left * width / 100), math.floor(top * height / 100)
        image.paste("black", (*start, math.ceil(right * width / 100), math.ceil(bottom * height / 100)))
    return image


def _from_array(values: NDArray[Any], rendering: Rendering, name: str) -> Image.Image:
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    channels = (3, 4) if values.dtype == np.uint8 else (3,)
    if not values.size or values.ndim < 2 or values.shape[2:] not in [(), *((count,) for count in channels)]:
        raise BadPictureError(f"{name} has the shape {values.shape}, and not (height, width) or (height, width, 3).")
    return Image.fromarray(values if values.dtype in (np.uint8, np.bool_) else to_levels(values, rendering, name))


def _raw_mode(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _has_deep_colour(image: Image.Image) -> bool:
    return any(re.match(r"(RGB.?|LA);16[BLN]", _raw_mode(tile)) for tile in getattr(image, "tile", ()))


def _deep_colour(image: Image.Image, file: IO[bytes], rendering: Rendering, name: str) -> Image.Image:
    """Pillow keeps the high byte of 16-bit colour. Decoding again in the other byte order gives the low one."""
    place, high = image.tell(), _turned(image)
    again: Any = Image.open(file, formats=FORMATS)
    again.seek(place)
    if _raw_mode(again.tile[0]).startswith("LA"):  # known in one order only, but its four bytes can pass for RGBA
        again.tile = [tile._replace(args="RGBA") for tile in again.tile]
        low = np.asarray(_turned(again))[..., 1:2]
    else:
        swapped = [_raw_mode(tile)[:-1] + ("L" if _raw_mode(tile).endswith("B") else "B") for tile in again.tile]
        again.tile = [
            tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)
            for tile, mode in zip(again.tile, swapped, strict=True)
        ]
        low = np.asarray(_turned(again))[..., :3]
    levels = np.array(high)
    values = levels[..., :3].astype(np.uint16) << 8 | low
    if rendering.window is None and rendering.edition == FIRST_EDITION:
        check_contrast(values, levels[..., :3], FAINT_BY_DEFAULT, rendering, name)
        return high
    levels[..., :3] = to_levels(values, rendering, name)
    return Image.fromarray(levels)


def _tiff_pages(file: IO[bytes]) -> list[Any]:
    """For the sample types that Pillow lacks, such as 64-bit and coloured floating point."""
    import tifffile

    pages = tifffile.TiffFile(file, name="picture").pages
    return [page for page in pages if not getattr(page, "subfiletype", 0) & REDUCED_OR_MASK]


def _heif(file: IO[bytes], name: str) -> Any:
    with extra("heic", name, "a HEIC picture"):
        import pillow_heif

    return pillow_heif.open_heif(file)
