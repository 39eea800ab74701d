"""Pictures as cameras and scanners save them."""

import io
import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pillow_heif
import pydicom
import pytest
import tifffile
from datasets import Dataset
from datasets import Image as ImageFeature
from PIL import Image

from ppml_hf import Decrypt, Encrypt, Key, PpmlError, encrypt_dataset
from ppml_hf.public.encrypted.descriptor import Descriptor, single_descriptor
from ppml_hf.public.errors import BadPictureError, PpmlWarning
from ppml_hf.public.pictures.pixels import embedded_descriptor, plain_image, plain_pixels
from ppml_hf.public.pictures.sources import open_splits
from ppml_hf.public.pictures.window import as_window, window_for
from tests.support.samples import SIZE, STORED, all_bytes, class_folders, photos
from tests.support.scans import CT, RAMP, write_dicom

pytestmark = pytest.mark.filterwarnings("error::ppml_hf.public.errors.PpmlWarning")
KEY, PHOTO = Key.generate(image_size=SIZE), photos(1)[0]


def grey(picture, window=None):
    return plain_pixels(picture, SIZE, window=window)[..., 0].astype(int)


def between(values, low, high):
    return np.rint(np.clip((values.astype(float) - low) / (high - low), 0, 1) * 255)


def near(found, expected):
    return np.abs(found - expected).max() <= 1


def saved(name, pixels, **options):
    Image.fromarray(pixels).save(name, **options)
    return Path(name)


def tiff(values, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, values, **options)
    return buffer.getvalue()


def test_without_a_window_the_old_rule_holds_and_lost_contrast_is_pointed_out():
    stuck = CT.copy()
    stuck[0, 0] = 65535
    for name, values in [("ct.png", CT), ("stuck.png", stuck), ("bytes.tif", (RAMP * 255).astype(np.int32))]:
        with pytest.warns(PpmlWarning, match=f"{name} has lost most of its contrast.*window="):
            assert np.array_equal(grey(saved(name, values)), (values.astype(int) + 128) // 257)
    every = np.arange(65536, dtype=np.uint16).reshape(256, 256)
    assert np.array_equal(np.asarray(plain_image(every))[..., 0], (every.astype(int) + 128) // 257)
    assert grey(saved("dim.png", (RAMP * 20).astype(np.uint16) * 257)).max() == 20  # dark, but nothing was lost


def test_a_window_gives_the_contrast_back_and_leaves_8_bit_pictures_alone():
    scan = saved("ct.png", CT)
    assert near(grey(scan, "0:4095"), between(CT, 0, 4095)) and near(grey(scan, (500, 900)), between(CT, 500, 900))
    assert near(grey(scan, "auto"), RAMP * 255)
    assert np.array_equal(plain_pixels(saved("photo.png", PHOTO), SIZE, window="auto"), PHOTO)
    with pytest.warns(PpmlWarning, match="contrast"):
        assert not grey(scan, "3000:4000").any()


def test_a_window_has_one_spelling_and_a_query_gets_the_recorded_one():
    assert {as_window(text) for text in ("-1000:400", " -1e3 , 400.0", (-1000, 400))} == {"-1000:400"}
    for wrong in ("", "5", "9:1", "1:1", "0:inf", "nan:1", "0:1:2", 7):
        with pytest.raises(PpmlError, match="LOW:HIGH"):
            as_window(wrong)
    assert (window_for(None, "0:9"), window_for("Auto", None), window_for((0, 9), "0:9")) == ("0:9", "auto", "0:9")
    with pytest.raises(PpmlError, match="0:9"):
        window_for("auto", "0:9")


@pytest.mark.parametrize("kind", ["i1", "i2", ">i2", "i4", "f2", "f4", "f8"])
def test_signed_and_float_tiffs_need_a_window_and_follow_it(kind):
    values = np.rint(RAMP * 200 - 100).astype(kind)
    with pytest.raises(BadPictureError, match="window='auto'"):
        grey(tiff(values))
    assert near(grey(tiff(values), "auto"), between(values, -100, 100))


def test_floats_from_0_to_1_need_no_window_and_a_gap_is_black():
    values = RAMP.astype(np.float32)
    values[0, 0] = np.nan
    assert near(grey(tiff(values)), RAMP * 255)
    assert np.array_equal(plain_pixels(tiff(PHOTO / 255, photometric="rgb"), SIZE), PHOTO)


@pytest.mark.parametrize("options", [{}, {"byteorder": ">"}, {"compression": "zlib"}])
def test_12_bit_colour_keeps_all_its_bits_under_a_window(options):
    data = tiff(PHOTO.astype(np.uint16) * 16, photometric="rgb", **options)
    assert np.array_equal(plain_pixels(data, SIZE, window=(0, 255 * 16)), PHOTO)
    with pytest.warns(PpmlWarning, match="contrast"):
        assert np.array_equal(plain_pixels(data, SIZE), PHOTO // 16)


def test_dicom_is_rescaled_windowed_and_inverted(tmp_path):
    units, file = CT * 2.0 - 1024, tmp_path / "IM0001"
    tags = {"RescaleSlope": 2, "RescaleIntercept": -1024, "WindowCenter": [40, 600], "WindowWidth": [400, 90]}
    assert near(grey(write_dicom(file, **tags)), between(units, -160, 239))
    assert near(grey(file, "-1000:1000"), between(units, -1000, 1000))
    assert near(grey(write_dicom(file, look="MONOCHROME1", **tags)), 255 - between(units, -160, 239))
    assert near(grey(write_dicom(file, preamble=b"II*\0".ljust(128, b"\0"))), RAMP * 255)
    padded = CT.astype(np.int16)
    padded[0, 0] = -2000
    assert near(grey(write_dicom(file, padded, PixelPaddingValue=-2000)), RAMP * 255)
    assert np.array_equal(plain_pixels(write_dicom(file, PHOTO, "RGB"), SIZE), PHOTO)
    assert embedded_descriptor(file) is None


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
def test_a_dicom_window_is_the_one_that_pydicom_computes(tmp_path, function):
    file = write_dicom(tmp_path / "a.dcm", WindowCenter=900, WindowWidth=700, VOILUTFunction=function)
    assert near(grey(file), pydicom.pixels.apply_windowing(CT, pydicom.dcmread(file)) / 257)


def test_no_dicom_tag_reaches_the_output_and_burned_in_text_is_pointed_out(run, tmp_path):
    KEY.save("owner.key")
    for name in ("ill/IM0001", "ill/1.2.840.7", "well/a.DCM"):
        write_dicom(tmp_path / "scans" / name, BurnedInAnnotation="YES")
    outcome = run("encrypt", "scans", "out", "--key", "owner.key")
    assert "3 train" in outcome.out and outcome.err.count("often names the patient") == 1
    assert not any(text in all_bytes(tmp_path / "out") for text in (b"Hollis", b"MRN-4471", b"DICM", b"IM0001"))


def test_heic_is_read_upright():
    exif, picture = Image.Exif(), Image.fromarray(photos(1, 128)[0, :64])
    exif[274] = 6
    pillow_heif.from_pillow(picture.rotate(90, expand=True)).save("phone.heic", quality=95, exif=exif.tobytes())
    assert np.abs(np.asarray(plain_image(Path("phone.heic")), int) - np.asarray(picture)).mean() < 4


def test_a_missing_decoder_names_its_extra(tmp_path, monkeypatch):
    pillow_heif.from_pillow(Image.fromarray(PHOTO)).save("phone.heic")
    cases = [("pydicom", write_dicom(tmp_path / "a.dcm"), "dicom"), ("pillow_heif", Path("phone.heic"), "heic")]
    for module, file, extra in cases:
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(PpmlError, match=rf"ppml-hf\[{extra}\]"):
            grey(file)


def test_several_frames_are_refused_and_a_preview_is_no_frame(tmp_path):
    more = {"save_all": True, "append_images": [Image.fromarray(255 - PHOTO)]}
    stacks = [saved(f"two.{suffix}", PHOTO, **more) for suffix in ("tif", "gif", "png", "webp")]
    stacks += [
        write_dicom(tmp_path / "cine.dcm", np.stack([CT, CT])),
        tiff(np.stack([RAMP] * 2)),
        Image.open("two.tif"),
    ]
    for stack in stacks:
        with pytest.raises(BadPictureError, match="2 pages or frames"):
            grey(stack)
    with tifffile.TiffWriter("preview.tif") as writer:
        writer.write(PHOTO)
        writer.write(PHOTO[::4, ::4], subfiletype=1)
    assert np.array_equal(plain_pixels(Path("preview.tif"), SIZE), PHOTO)
    assert np.array_equal(grey(saved("phone.jpg", PHOTO, format="MPO", **more)), grey(saved("one.jpg", PHOTO)))


def test_malformed_exif_refuses_no_picture():
    file = saved("x.jpg", PHOTO, exif=b"Exif\0\0not a tiff header", dpi=(72, 72))
    expected = np.asarray(Image.open(saved("clean.jpg", PHOTO)))
    assert np.array_equal(plain_pixels(file, SIZE), expected)
    rows = Dataset.from_dict({"image": [str(file)]}).cast_column("image", ImageFeature())
    assert np.array_equal(rows.map(Encrypt(KEY)).map(Decrypt(KEY))[0]["image"], expected)


def test_a_picture_that_runs_out_of_memory_is_never_skipped(run, tmp_path, monkeypatch):
    KEY.save("owner.key")
    class_folders(tmp_path / "scans", 2)

    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr(Image.Image, "resize", exhausted)
    run("encrypt", "scans", "out", "--key", "owner.key", "--skip-bad", fails="not enough memory")


def test_the_window_travels_with_the_pictures_and_is_never_mixed(run, tmp_path):
    KEY.save("owner.key")
    (tmp_path / "scans/ill").mkdir(parents=True)
    files = [str(saved(f"scans/ill/{number}.png", CT)) for number in range(3)]
    warned = run("encrypt", "scans", "old", "--key", "owner.key").err
    assert warned.count("0.png has lost") == 1 and "1.png" not in warned and "Each of 3" in warned
    assert "contrast" not in run("encrypt", "scans", "new", "--key", "owner.key", "--window", "-10:2200").err
    run("encrypt", files[0], "one.png", "--key", "owner.key", "--window", "auto")
    assert embedded_descriptor(Path("one.png")).window == "auto"
    old, new = (next(iter(open_splits(name)["train"])) for name in ("old", "new"))
    assert json.loads(old["ppml"]) == KEY.descriptor.to_dict() and json.loads(new["ppml"])["version"] == 2
    assert near(np.asarray(Decrypt(KEY)(dict(new))["image"])[..., 0], between(CT, -10, 2200))
    rows = Dataset.from_dict({"image": files}).cast_column("image", ImageFeature())
    assert encrypt_dataset(rows, KEY, window=(-10, 2200))[0]["ppml"] == new["ppml"]
    with pytest.raises(PpmlError, match="-10:2200"):
        single_descriptor([old["ppml"], new["ppml"]])
    with warnings.catch_warnings(record=True, action="always") as caught:
        rows.map(Encrypt(KEY))
    assert sum("contrast" in str(warning.message) for warning in caught) == 1


def test_the_stored_windowed_picture_opens():
    folder = STORED / "v2" / "window"
    descriptor = embedded_descriptor(folder / "encrypted.png")
    assert descriptor.window == "0:4095" and Descriptor.from_dict(descriptor.to_dict()).window == "0:4095"
    plain = Decrypt(Key(bytes(range(32)), descriptor.geometry))(folder / "encrypted.png")
    assert np.array_equal(np.asarray(plain)[..., 0], between(CT, 0, 4095))
