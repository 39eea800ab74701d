"""DICOM pixels come out as PS3.3 says that a viewer shows them."""

from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from ppml_hf import PpmlError
from ppml_hf.data.pictures.pixels import embedded_descriptor, plain_image
from ppml_hf.data.pictures.rendering import Rendering
from ppml_hf.errors import BadPictureError
from tests.support.samples import photos
from tests.support.scans import CT, RAMP, between, near, write_dicom

FILE, PHOTO = Path("IM0001"), photos(1)[0]
CASES = Path(__file__).resolve().parents[4] / "shared" / "cases"
BYTES = (RAMP * 255).astype(np.uint8)


def shown(pixels=CT, look="MONOCHROME2", rendering=None, **tags):
    return read(write_dicom(FILE, pixels, look, **tags), rendering)


def read(file, rendering=None):
    return np.asarray(plain_image(file, rendering=rendering or Rendering()), int)


def grey(*arguments, **tags):
    return shown(*arguments, **tags)[..., 0]


def lookup(entries, first, bits, packed=False):
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [len(entries) % 2**16, first % 2**16, bits])
    table.add_new("LUTData", "OW", np.asarray(entries, "u1" if packed else "<u2").tobytes())
    return [table]


def test_values_are_rescaled_windowed_and_inverted():
    units = CT * 2.0 - 1024
    tags = {"RescaleSlope": 2, "RescaleIntercept": -1024, "WindowCenter": [40, 600], "WindowWidth": [400, 90]}
    assert near(grey(**tags), between(units, -160, 239))
    assert near(grey(rendering=Rendering.of("-1000:1000"), **tags), between(units, -1000, 1000))
    for inverted in ({"look": "MONOCHROME1"}, {"PresentationLUTShape": "INVERSE"}):
        assert near(grey(**inverted, **tags), 255 - between(units, -160, 239))
    assert near(grey(look="MONOCHROME1", PresentationLUTShape="INVERSE", **tags), 255 - between(units, -160, 239))


def test_colour_and_a_tiff_preamble_are_read():
    assert np.array_equal(shown(PHOTO, "RGB"), PHOTO)
    assert near(grey(preamble=b"II*\0".ljust(128, b"\0")), RAMP * 255)
    assert embedded_descriptor(FILE) is None


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
def test_a_window_is_the_one_that_pydicom_computes(function):
    found = grey(WindowCenter=900, WindowWidth=700, VOILUTFunction=function)
    assert near(found, pydicom.pixels.apply_windowing(CT, pydicom.dcmread(FILE)) / 257)


@pytest.mark.parametrize(
    "header", [{"WindowCenter": 40, "WindowWidth": 400}, {"WindowCenter": -600, "WindowWidth": 1500}, {}]
)
def test_ct_gets_one_reading_whatever_its_header_says(header):
    assert near(grey(Modality="CT", RescaleSlope=1, RescaleIntercept=-1024, **header), between(CT, 24, 2024))


@pytest.mark.parametrize("rendering", [Rendering.of("header"), Rendering.read(None)])
def test_ct_follows_its_header_on_request_and_for_a_model_that_was_trained_so(rendering):
    assert near(grey(rendering=rendering, Modality="CT", WindowCenter=500, WindowWidth=401), between(CT, 300, 700))


def test_a_window_may_blank_a_ct_slice_but_not_a_scan_in_other_units():
    tags = {"rendering": Rendering.of("brain"), "RescaleSlope": 1, "RescaleIntercept": -3000}
    assert not grey(Modality="CT", **tags).any()
    with pytest.raises(BadPictureError, match="contrast"):
        grey(Modality="MR", **tags)


def test_empty_tags_count_as_absent():
    empty = ("RescaleSlope", "RescaleIntercept", "WindowCenter", "WindowWidth", "NumberOfFrames", "PixelPaddingValue")
    assert near(grey(**dict.fromkeys(empty), VOILUTSequence=[], ModalityLUTSequence=[Dataset()]), RAMP * 255)


@pytest.mark.parametrize(
    ("used", "declared", "packed"),
    [(8, 8, False), (8, 8, True), (9, 9, False), (12, 12, False), (12, 16, False), (16, 8, False)],
)
def test_a_voi_table_of_any_depth_spans_black_to_white(used, declared, packed):
    entries = np.rint(np.linspace(0, 1, 4096) ** 2 * (2**used - 1))
    assert near(grey(VOILUTSequence=lookup(entries, 0, declared, packed)), (CT / 4095) ** 2 * 255)


def test_a_table_may_start_below_zero_and_hold_65536_entries():
    table = lookup(np.arange(2048) * 32, -1024, 16)
    assert near(grey(RescaleSlope=1, RescaleIntercept=-1024, VOILUTSequence=table), between(CT, 0, 2048))
    assert near(grey(ModalityLUTSequence=lookup(np.arange(2**16)[::-1], 0, 16)), 255 - RAMP * 255)


@pytest.mark.parametrize("look", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize("first", [-2048, 2**16 - 2048])
def test_a_range_of_padding_is_black_and_takes_no_contrast(look, first):
    padded = CT.astype(np.int16)
    padded[1, :3] = -2048, -2020, -2000
    scan = pydicom.dcmread(write_dicom(FILE, padded, look))
    scan.add_new("PixelPaddingValue", "SS" if first < 0 else "US", first)
    scan.add_new("PixelPaddingRangeLimit", "SS", -2000)
    scan.save_as(FILE)
    expected = (RAMP if look == "MONOCHROME2" else 1 - RAMP) * 255
    assert near(read(FILE)[..., 0], np.where(padded < 0, 0, expected))


@pytest.mark.parametrize(("order", "scale", "bits"), [("<u2", 256, 16), (">u2", 256, 16), ("<u2", 1, 16), ("u1", 1, 8)])
def test_a_palette_is_read_in_either_byte_order_and_depth(order, scale, bits):
    scan = pydicom.dcmread(write_dicom(FILE, BYTES, "PALETTE COLOR"))
    colours = np.stack([np.arange(256), 255 - np.arange(256), np.arange(256) // 2], axis=-1)
    for name, entries in zip(("Red", "Green", "Blue"), colours.T, strict=True):
        scan.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [256, 0, bits])
        scan.add_new(f"{name}PaletteColorLookupTableData", "OW", (entries * scale).astype(order).tobytes())
    scan.file_meta.TransferSyntaxUID = uid.ExplicitVRBigEndian if order == ">u2" else uid.ExplicitVRLittleEndian
    pydicom.dcmwrite(FILE, scan, little_endian=order != ">u2", implicit_vr=False, force_encoding=True)
    assert near(read(FILE), colours[BYTES])


def compressed(syntax, frame, pixels=CT, look="MONOCHROME2"):
    scan = pydicom.dcmread(write_dicom(FILE, pixels, look))
    scan.PixelData, scan.file_meta.TransferSyntaxUID = encapsulate([bytes(frame)]), syntax
    scan["PixelData"].VR = "OB"
    scan.save_as(FILE)
    return FILE


@pytest.mark.parametrize(
    ("syntax", "codec", "options"),
    [
        (uid.JPEGLosslessSV1, "jpeg8", {"lossless": True, "bitspersample": 16}),
        (uid.JPEGExtended12Bit, "jpeg8", {"level": 100, "bitspersample": 12}),
        (uid.JPEGLSLossless, "jpegls", {}),
        (uid.JPEG2000Lossless, "jpeg2k", {"codecformat": "j2k", "reversible": True}),
        (uid.HTJ2KLossless, "htj2k", {"reversible": True}),
    ],
)
def test_the_codecs_of_scanners_are_read(syntax, codec, options):
    assert near(read(compressed(syntax, getattr(imagecodecs, f"{codec}_encode")(CT, **options)))[..., 0], RAMP * 255)


def test_lossless_colour_keeps_its_colours_and_a_damaged_frame_is_named():
    frame = imagecodecs.jpeg8_encode(PHOTO, lossless=True, colorspace="RGB", outcolorspace="RGB")
    assert np.array_equal(read(compressed(uid.JPEGLosslessSV1, frame, PHOTO, "RGB")), PHOTO)
    with pytest.raises(BadPictureError, match="IM0001 is damaged"):
        read(compressed(uid.JPEGLosslessSV1, frame[:20] + bytes(40), PHOTO, "RGB"))


def test_burned_in_text_is_refused_until_it_is_masked_or_vouched_for():
    with pytest.raises(PpmlError, match="mask='top:12'"):
        grey(BurnedInAnnotation="YES")
    masked, whole = (read(FILE, Rendering.of(mask=mask)) for mask in ("bottom:20", "none"))
    assert not masked[25:].any()
    assert np.array_equal(masked[:25], whole[:25])
    with pytest.raises(PpmlError, match="burned"):
        read(FILE, Rendering.of(mask="none").for_query(Rendering()))


@pytest.mark.skipif(not CASES.is_dir(), reason="needs ../shared/cases")
@pytest.mark.parametrize("case", ["empty_rescale", "voi_table_of_bytes", "padding_range", "big_endian_palette"])
def test_files_after_public_bug_reports_are_shown_right(case):
    assert near(read(CASES / f"{case}.dcm"), np.asarray(Image.open(CASES / f"{case}.right.png").convert("RGB")))
