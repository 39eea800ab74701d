"""DICOM files: their pixels as a viewer shows them (PS3.3, C.7.6.3 and C.11), and the tags that describe them."""

import re
import warnings
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ppml_hf.data.pictures.files import check_size, extra, frame_index, is_out_of_memory
from ppml_hf.data.pictures.rendering import AUTO, FIRST_EDITION, Rendering
from ppml_hf.data.pictures.window import FAINT_IN_A_WINDOW, check_contrast, given_range, own_range, scaled
from ppml_hf.errors import BadPictureError, PpmlError, argument

HEAD_BYTES = 132
HOUNSFIELD = (-1000.0, 1000.0)  # from air to dense bone
COLOURS = ("Red", "Green", "Blue")
DEEP_JPEG = ("1.2.840.10008.1.2.4.51", "1.2.840.10008.1.2.4.57", "1.2.840.10008.1.2.4.70")  # 12-bit, and lossless
# Without GDCM, which pydicom would try first if it is installed, and which ends the process on some damaged files.
DECODERS = ("pydicom", "pyjpegls", "pillow", "pylibjpeg", "imagecodecs")
SAVED_SCREEN = re.compile("SCREEN SAVE|DOSE_INFO|CT_SOM5 PROT")  # dose reports, which show the patient's name
Values = NDArray[np.float64]


def is_dicom(head: bytes) -> bool:
    """By the mark after the preamble. Older files have neither, and start with a tag of group 2 or 8."""
    return head[128:132] == b"DICM" or (head[:2] in (b"\x02\x00", b"\x08\x00") and head[3:4] == b"\x00")


def _pydicom(name: str) -> Any:
    with extra("dicom", name, "a DICOM file"):
        import pydicom
    return pydicom


def keyword_of(name: str) -> str | None:
    """The DICOM keyword that a name spells, such as PatientID for `patient id`. Only asked once a file is DICOM."""
    return _keywords().get("".join(filter(str.isalnum, name)).casefold())


@cache
def _keywords() -> dict[str, str]:
    return {keyword.casefold(): keyword for keyword in _pydicom("A picture").datadict.keyword_dict if keyword}


def header(file: IO[bytes], names: Iterable[str], name: str) -> tuple[int, dict[str, str | None]]:
    """The number of frames, which is 0 for a report or an index, and the text of each tag that `names` spell."""
    pydicom = _pydicom(name)
    wanted = list(filter(None, map(keyword_of, names)))
    needed = [*wanted, "SOPClassUID", "ImageType", "Rows", "NumberOfFrames"]
    with warnings.catch_warnings(action="ignore"):  # which quote the values that break the standard, names included
        scan = pydicom.dcmread(file, force=True, stop_before_pixels=True, specific_tags=needed)
        kind = scan.get("SOPClassUID") or scan.file_meta.get("MediaStorageSOPClassUID")
        if "Rows" not in scan:
            if kind and "Image" not in kind.name:
                return 0, {}
            raise BadPictureError(f"{name} is a DICOM file that is cut short.")
        if SAVED_SCREEN.search(str(scan.get("ImageType"))):
            return 0, {}
        tags = {keyword: scan.get(keyword) for keyword in wanted}
        texts = {keyword: None if value is None else str(value).strip() or None for keyword, value in tags.items()}
        return _frames(scan, name), texts


def read(file: IO[bytes], name: str, stack: Path | None = None) -> Any:
    """`stack` is the file's path if it has several frames. It is then parsed once for all of them."""
    pydicom = _pydicom(name)
    return _read_stack(stack, stack.stat().st_ctime_ns) if stack else pydicom.dcmread(file, force=True)


@lru_cache(maxsize=1)
def _read_stack(path: Path, changed: int) -> Any:
    return _pydicom(path.name).dcmread(path, force=True)


def levels(scan: Any, frame: int | None, rendering: Rendering, name: str) -> NDArray[np.uint8]:
    """One frame in 8-bit grey or RGB. A window is in rescaled units, such as Hounsfield's."""
    if "Rows" not in scan or not any(f"{kind}PixelData" in scan for kind in ("", "Float", "DoubleFloat")):
        raise BadPictureError(f"{name} holds no picture: it is a DICOM report or index, or is cut short.")
    if str(scan.get("BurnedInAnnotation")).strip().upper() == "YES" and rendering.mask is None:
        raise BadPictureError(
            f"{name} says that text is burned into its pixels, and such text often names the patient. Black it out "
            f"with a mask, such as {argument('mask', 'top:12')}, or pass {argument('mask', 'none')} if it names nobody."
        )
    index = frame_index(frame, _frames(scan, name), name)
    check_size(scan.Columns, scan.Rows, name)
    stored, look = _stored(scan, index, name), scan.PhotometricInterpretation
    if look == "PALETTE COLOR":
        return _palette(scan, stored)
    if stored.ndim == 2:
        return _grey(scan, index, stored, rendering, name)
    if look not in ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT"):
        raise BadPictureError(f"{name} holds its colours as {look}, which is not read. Export it as RGB.")
    return scaled(stored, (0, 2**scan.BitsStored - 1))


def _number(tags: Any, keyword: str, name: str) -> float | None:
    """A tag's first value. None where it is absent or empty."""
    try:
        value = tags.get(keyword)
        first = value if value is None or isinstance(value, str | int | float) else next(iter(value), None)
        return None if first in (None, "") else float(first)
    except ValueError:
        raise BadPictureError(f"{name} is damaged: its DICOM tag {keyword} is not a number. Export it again.") from None


def _frames(scan: Any, name: str) -> int:
    return max(1, int(_number(scan, "NumberOfFrames", name) or 1))


def _stored(scan: Any, index: int, name: str) -> NDArray[Any]:
    from pydicom import pixels, uid

    syntax = scan.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian).value
    try:
        decoder = _deep_jpeg(syntax, name) if syntax in DEEP_JPEG else pixels.get_decoder(syntax)
    except NotImplementedError:
        raise BadPictureError(
            f"{name} is stored as {syntax.name}, which is not read. Export it uncompressed."
        ) from None
    plugins = [plugin for plugin in DECODERS if plugin in decoder.available_plugins] if syntax.is_compressed else [""]
    if not plugins:
        raise PpmlError(f"{name} is compressed as {syntax.name}. For its decoder: pip install 'ppml-hf[dicom]'.")
    for plugin in plugins:
        try:
            return decoder.as_array(scan, index=index, decoding_plugin=plugin)[0]
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise MemoryError from None
    raise BadPictureError(f"{name} is damaged: its pixels, compressed as {syntax.name}, cannot be decoded.")


def _deep_jpeg(syntax: Any, name: str) -> Any:
    """A pydicom decoder on libjpeg-turbo. Of pydicom's own for these kinds of JPEG, one is GDCM and one is GPL."""
    from pydicom.pixels.decoders.base import Decoder

    with extra("dicom", name, f"compressed as {syntax.name}"):
        (decoder := Decoder(syntax)).add_plugin("imagecodecs", ("ppml_hf.data.pictures.deep_jpeg", "decode_frame"))
    return decoder


def _entries(scan: Any, descriptor: Any, data: Any) -> NDArray[np.uint16]:
    """A lookup table (C.11.1.1). Entries of 8 bits lie one or two to a word."""
    count = descriptor[0] & 0xFFFF or 2**16
    if isinstance(data, bytes):
        order = "<" if scan.file_meta.TransferSyntaxUID.is_little_endian else ">"
        data = np.frombuffer(data[: len(data) // 2 * 2], f"{order}u2")
    words = np.ravel(data).astype("<u2")
    return (words.view(np.uint8).astype(np.uint16) if len(words) == (count + 1) // 2 else words)[:count]


def _white(entries: NDArray[np.uint16], bits: int) -> int:
    """By a table's declared depth, unless its entries pass that or stay below a sixteenth of it."""
    used = int(entries.max()).bit_length()
    return 2 ** (bits if bits - 4 < used <= bits else max(used, 8)) - 1


def _looked_up(values: NDArray[Any], entries: NDArray[Any], descriptor: Any, signed: bool) -> NDArray[Any]:
    """The first mapped value is signed if the table's input can be negative, however it was written."""
    first = descriptor[1]
    if signed and first >= 2**15:
        first -= 2**16
    return entries.take(np.nan_to_num(values).astype(np.int64) - first, axis=0, mode="clip")


def _palette(scan: Any, stored: NDArray[Any]) -> NDArray[np.uint8]:
    descriptor = scan.RedPaletteColorLookupTableDescriptor
    if "RedPaletteColorLookupTableData" not in scan:  # in segments (C.7.9.2)
        from pydicom.pixels import apply_color_lut

        return scaled(apply_color_lut(stored, scan)[..., :3], (0, 2 ** descriptor[2] - 1))
    tables = [scan[f"{colour}PaletteColorLookupTableData"].value for colour in COLOURS]
    entries = np.stack([_entries(scan, descriptor, table) for table in tables], axis=-1)
    colours = scaled(entries, (0, _white(entries, descriptor[2])))
    return _looked_up(stored, colours, descriptor, stored.dtype.kind == "i")


def _grey(scan: Any, index: int, stored: NDArray[Any], rendering: Rendering, name: str) -> NDArray[np.uint8]:
    """Stored values → modality transform (C.11.1) → window or VOI table (C.11.2) → polarity (C.11.6)."""
    first_edition, eight_bits = rendering.edition == FIRST_EDITION, stored.dtype == np.uint8
    transform = _group(scan, index, "PixelValueTransformationSequence")
    stored, spread = _distinct(stored)
    values = _rescaled(scan, transform, stored, name)
    if (padding := _padding(scan, stored, first_edition)) is not None:
        values[padding] = np.nan
    if not eight_bits and (ends := given_range(rendering, values)):
        shown = scaled(values, ends)
        if rendering.window != AUTO and not _in_hounsfield_units(scan, transform):  # where a slice of air is black
            check_contrast(spread(values), spread(shown), FAINT_IN_A_WINDOW, rendering, name)
    elif not (eight_bits or rendering.window or first_edition) and _in_hounsfield_units(scan, transform):
        shown = scaled(values, HOUNSFIELD)  # a header's window is one technician's choice, and differs between sites
    elif (windowed := _own_window(scan, _group(scan, index, "FrameVOILUTSequence"), values, name)) is not None:
        shown = windowed
    else:
        spanned = _rescaled(scan, transform, np.arange(2**scan.BitsStored), name) if eight_bits else values
        shown = scaled(values, own_range(spanned))
    shape = None if first_edition else scan.get("PresentationLUTShape")
    if shape == "INVERSE" or (not shape and scan.PhotometricInterpretation == "MONOCHROME1"):
        shown = 255 - shown
    if padding is not None and not first_edition:
        shown[padding] = 0
    return spread(shown)


def _distinct(stored: NDArray[Any]) -> tuple[NDArray[Any], Callable[[NDArray[Any]], NDArray[Any]]]:
    """The few values that a picture holds, and what puts a result for each back in its pixels' places."""
    if stored.dtype.itemsize > 2:
        return stored, lambda results: results
    places = np.subtract(stored, lowest := int(stored.min()), dtype=np.intp)
    held = np.bincount(places.ravel()) > 0
    return (np.flatnonzero(held) + lowest).astype(stored.dtype), lambda results: results[held.cumsum() - 1].take(places)


def _group(scan: Any, index: int, keyword: str) -> Any:
    """Enhanced files keep in a functional group, the frame's or a shared one, what others keep at the top."""
    per_frame = scan.get("PerFrameFunctionalGroupsSequence") or ()
    groups = [
        *([per_frame[index]] if index < len(per_frame) else []),
        *(scan.get("SharedFunctionalGroupsSequence") or ()),
    ]
    return next((item for group in groups for item in group.get(keyword) or ()), scan)


def _in_hounsfield_units(scan: Any, transform: Any) -> bool:
    is_ct = scan.get("Modality") == "CT" or transform.get("RescaleType") == "HU"
    return is_ct and "LOCALIZER" not in (scan.get("ImageType") or ())


def _table(tags: Any, keyword: str) -> Any:
    return next((table for table in tags.get(keyword) or () if table.get("LUTData") is not None), None)


def _rescaled(scan: Any, tags: Any, stored: NDArray[Any], name: str) -> Values:
    # In angiography and fluoroscopy the table undoes a logarithm for measurements, and is not for display.
    if (table := _table(tags, "ModalityLUTSequence")) is not None and scan.get("Modality") not in ("XA", "RF"):
        entries = _entries(scan, table.LUTDescriptor, table.LUTData).astype(np.float64)
        return _looked_up(stored, entries, table.LUTDescriptor, stored.dtype.kind == "i")
    values = np.multiply(stored, _number(tags, "RescaleSlope", name) or 1, dtype=np.float64)
    values += _number(tags, "RescaleIntercept", name) or 0
    return values


def _padding(scan: Any, stored: NDArray[Any], first_edition: bool) -> NDArray[np.bool_] | None:
    """Where there is no measurement (C.7.5.1.1.2): one stored value, or a range of them."""
    kind = {"float32": "Float", "float64": "DoubleFloat"}.get(stored.dtype.name, "")
    value, limit = (scan.get(f"{kind}PixelPadding{part}") for part in ("Value", "RangeLimit"))
    if not isinstance(value, int | float):
        return None
    ends = np.array([value, limit if isinstance(limit, int | float) and not first_edition else value])
    if stored.dtype.itemsize == 2:  # −2000 is often written unsigned, as 63536
        ends = ends.astype(stored.dtype)
    return (stored >= ends.min()) & (stored <= ends.max())


def _own_window(scan: Any, tags: Any, values: Values, name: str) -> NDArray[np.uint8] | None:
    """The grey levels under the file's first VOI table or window. None where it has neither."""
    if (table := _table(tags, "VOILUTSequence")) is not None:
        entries = _entries(scan, table.LUTDescriptor, table.LUTData)
        signed = scan.get("PixelRepresentation") == 1 or (_number(scan, "RescaleIntercept", name) or 0) < 0
        greys = scaled(entries, (0, _white(entries, table.LUTDescriptor[2])))
        return _looked_up(values, greys, table.LUTDescriptor, signed and "ModalityLUTSequence" not in scan)
    centre, width = _number(tags, "WindowCenter", name), _number(tags, "WindowWidth", name)
    if centre is None or width is None or not width > 0:
        return None
    function = tags.get("VOILUTFunction")
    if function == "SIGMOID":  # 1 / (1 + exp(−4(x − c)/w)) = (1 + tanh(2(x − c)/w)) / 2
        return scaled(np.tanh(2 * (values - centre) / width), (-1, 1))
    if function == "LINEAR_EXACT" or width <= 1:
        return scaled(values, (centre - width / 2, centre + width / 2))
    return scaled(values, (centre - width / 2, centre + width / 2 - 1))
