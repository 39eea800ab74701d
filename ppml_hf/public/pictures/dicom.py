"""DICOM files, shown as a viewer would show them. Only pixels come out, so no tag can reach an output."""

from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ppml_hf.public.errors import BadPictureError
from ppml_hf.public.pictures import limits
from ppml_hf.public.pictures.files import is_out_of_memory
from ppml_hf.public.pictures.notices import notice
from ppml_hf.public.pictures.window import AUTO, FAINT_IN_A_WINDOW, check_contrast, scaled, to_levels

HEAD_BYTES = 132


def is_dicom(head: bytes) -> bool:
    """By the mark after the preamble. Older files have neither, and start with a tag of group 2 or 8."""
    return head[128:132] == b"DICM" or (head[:2] in (b"\x02\x00", b"\x08\x00") and head[3:4] == b"\x00")


def dicom_levels(file: IO[bytes], window: str | None, name: str) -> NDArray[np.uint8]:
    """8-bit grey or RGB. A `window` is in rescaled units, such as Hounsfield's, and replaces the file's own."""
    with limits.extra("dicom", name, "a DICOM file"):
        import pydicom
        from pydicom import pixels

    scan = pydicom.dcmread(file, force=True)
    if "Rows" not in scan:
        raise BadPictureError(f"{name} holds no picture: it is a DICOM report or index, or is cut short.")
    limits.check_frames(int(scan.get("NumberOfFrames") or 1), name)
    limits.check_size(scan.Columns, scan.Rows, name)
    syntax = scan.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian).value
    try:
        stored = scan.pixel_array
    except RuntimeError as error:  # no decoder for its compression, or none that succeeded
        if is_out_of_memory(error):
            raise MemoryError from None
        raise BadPictureError(
            f"{name} is compressed as {syntax.name}, and no installed decoder reads it. "
            "Try `pip install python-gdcm`, or for 12-bit JPEG `pip install pylibjpeg pylibjpeg-libjpeg`."
        ) from None
    if scan.get("BurnedInAnnotation") == "YES":
        notice(name, "has text burned into its pixels", "Such text often names the patient, and is not removed.")
    if scan.PhotometricInterpretation == "PALETTE COLOR":
        colours = pixels.apply_color_lut(stored, scan)[..., :3]
        return scaled(colours, (0, np.iinfo(colours.dtype).max))
    if scan.SamplesPerPixel > 1:
        return scaled(stored, (0, 2**scan.BitsStored - 1))

    values = pixels.apply_modality_lut(stored, _group(scan, "PixelValueTransformationSequence")).astype(np.float64)
    if isinstance(padding := scan.get("PixelPaddingValue"), int):  # outside the field of view, and no measurement
        values[stored == padding] = np.nan
    eight_bits = stored.dtype == np.uint8
    if window and not eight_bits:
        levels = to_levels(values, window, name)
    elif (shown := _own_window(values, _group(scan, "FrameVOILUTSequence"))) is not None:
        levels = shown
        check_contrast(values, levels, FAINT_IN_A_WINDOW, name)
    else:
        levels = scaled(stored, (0, 2**scan.BitsStored - 1)) if eight_bits else to_levels(values, AUTO, name)
    return 255 - levels if scan.PhotometricInterpretation == "MONOCHROME1" else levels


def _group(scan: Any, keyword: str) -> Any:
    """Enhanced files keep in a functional group what others keep at the top."""
    groups = [*scan.get("PerFrameFunctionalGroupsSequence", ()), *scan.get("SharedFunctionalGroupsSequence", ())]
    return next((item for group in groups for item in group.get(keyword, ())), scan)


def _own_window(values: NDArray[np.float64], tags: Any) -> NDArray[np.uint8] | None:
    """The file's first lookup table or window, by DICOM PS3.3, C.11.2. None where it has neither."""
    from pydicom.pixels import apply_voi

    if tables := tags.get("VOILUTSequence"):
        _, first, bits = tables[0].LUTDescriptor
        return scaled(apply_voi(np.nan_to_num(values, nan=first).astype(np.int64), tags), (0, 2**bits - 1))
    centre, width = (float(np.ravel(tags.get(keyword) or 0)[0]) for keyword in ("WindowCenter", "WindowWidth"))
    if width <= 0:
        return None
    function = tags.get("VOILUTFunction")
    if function == "SIGMOID":
        return scaled(np.tanh(2 * (values - centre) / width), (-1, 1))
    return scaled(values, (centre - width / 2, centre + width / 2 - (function != "LINEAR_EXACT")))
