"""Pictures as cameras and scanners save them."""

import io
import sys
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
import tifffile
from datasets import Dataset
from datasets import Image as ImageFeature
from PIL import Image

from ppml_hf import Decrypt, Encrypt, Key, PpmlError, encrypt_dataset
from ppml_hf.data.pictures.decoding import rendering_of
from ppml_hf.data.pictures.pixels import embedded_descriptor, plain_image, plain_pixels
from ppml_hf.data.pictures.rendering import ORDINARY, Rendering, as_window, common
from ppml_hf.data.pictures.sources import open_splits
from ppml_hf.encrypted.descriptor import Descriptor
from ppml_hf.errors import BadPictureError
from tests.support.picture_files import handmade_png
from tests.support.samples import SIZE, STORED, class_folders, photos
from tests.support.scans import CT, RAMP, between, near, write_dicom

KEY, PHOTO = Key.generate(image_size=SIZE), photos(1)[0]


def pixels(picture, window=None):
    return plain_pixels(picture, SIZE, rendering=Rendering.of(window))


def grey(picture, window=None):
    return pixels(picture, window)[..., 0].astype(int)


def saved(name, pixels, **options):
    Image.fromarray(pixels).save(name, **options)
    return Path(name)


def tiff(values, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, values, **options)
    return buffer.getvalue()


def test_a_12_bit_scan_in_a_16_bit_file_is_read_as_its_8_bit_twin():
    twelve = np.rint(PHOTO * (4095 / 255)).astype(np.uint16)
    with_alpha = np.stack([twelve[..., 0], np.full_like(twelve[..., 0], 65535)], axis=-1)
    for data in (twelve[..., 0], saved("scan.png", twelve[..., 0]), tiff(twelve[..., 0]), handmade_png(with_alpha, 4)):
        assert np.array_equal(grey(data), PHOTO[..., 0])
    assert np.array_equal(pixels(handmade_png(twelve, 2)), PHOTO)
    assert np.array_equal(pixels(handmade_png(PHOTO.astype(np.uint16) * 257, 2)), PHOTO)


def test_a_scan_whose_depth_is_in_doubt_is_refused():
    stuck = CT.copy()
    stuck[0, 0] = 65535
    for values in (stuck, CT * 4, CT // 4, CT + 32768, (RAMP * 255).astype(np.uint16)):
        with pytest.raises(BadPictureError, match=r"scan.png would lose most of its contrast.*window="):
            grey(saved("scan.png", values))
    assert grey(saved("dim.png", (RAMP * 20).astype(np.uint16) * 257)).max() == 20  # dark, but nothing was lost


def test_a_stored_model_keeps_the_reading_that_it_was_trained_on():
    def read(values, window=None):
        return plain_pixels(values, SIZE, rendering=Rendering.read(None).for_query(Rendering.of(window)))[..., 0]

    deep = (RAMP * 65535).astype(np.uint16)
    assert np.array_equal(read(deep), (deep.astype(int) + 128) // 257)
    assert np.array_equal(read(CT, "0:65535"), (CT + 128) // 257)


def test_a_stored_model_refuses_a_crushed_scan_as_it_may_have_been_trained_on_8_bits():
    with pytest.raises(BadPictureError, match=r"contrast.*0:65535.*8-bit.*0:4095"):
        plain_pixels(CT, SIZE, rendering=Rendering.read(None))


def test_a_window_gives_the_contrast_back_and_leaves_8_bit_pictures_alone():
    scan = saved("ct.png", CT)
    assert near(grey(scan, "0:4095"), between(CT, 0, 4095)) and near(grey(scan, (500, 900)), between(CT, 500, 900))
    assert near(grey(scan, "auto"), RAMP * 255)
    assert np.array_equal(pixels(saved("photo.png", PHOTO), "auto"), PHOTO)
    with pytest.raises(BadPictureError, match="contrast"):
        grey(scan, "3000:4000")


def test_a_window_has_one_spelling_and_a_query_gets_the_recorded_one():
    assert {as_window(text) for text in ("-1000:400", " -1e3 , 400.0", (-1000, 400))} == {"-1000:400"}
    for wrong in ("", "5", "9:1", "1:1", "0:inf", "nan:1", "0:1:2", 7):
        with pytest.raises(PpmlError, match="LOW:HIGH"):
            as_window(wrong)
    for recorded, given, used in [("0:9", None, "0:9"), (None, "Auto", "auto"), ("0:9", (0, 9), "0:9")]:
        assert Rendering.of(recorded).for_query(Rendering.of(given)).window == used
    with pytest.raises(PpmlError, match="0:9"):
        Rendering.of("0:9").for_query(Rendering.of("auto"))


def test_a_mask_has_one_spelling_and_leaves_the_callers_picture_alone():
    assert len({Rendering.of(mask=mask) for mask in ("top:25", "Top:25%", (0, 0, 100, 25), ["0,0,100,25"] * 2)}) == 1
    for wrong in ("top", "0,0,1,0.1", "top:0", "top:101", "5,5,4,9", (1, 2, 3), 7):
        with pytest.raises(PpmlError, match="percent"):
            Rendering.of(mask=wrong)
    picture = Image.fromarray(PHOTO)
    masked = np.asarray(
        plain_image(picture, rendering=Rendering.of(mask="top:25").for_query(Rendering.of(mask="left:50")))
    )
    assert not (masked[:8].any() or masked[:, :16].any())
    assert np.array_equal(masked[8:, 16:], PHOTO[8:, 16:])
    assert np.array_equal(picture, PHOTO)


def test_renderings_go_together_only_where_a_picture_looks_the_same_in_each():
    old, new = Rendering.read(None), Rendering()
    photograph, scan = (rendering_of(picture, new) for picture in (tiff(PHOTO), saved("ct.png", CT)))
    assert (photograph, scan) == (ORDINARY, new)
    assert (common([old, photograph], ""), common([photograph, scan], "")) == (old, new)
    assert common([Rendering.read("0:9"), Rendering.of("0:9")], "") == Rendering.of("0:9")
    for other, reason in [(old, "0.2"), (Rendering.of("lung"), "window="), (Rendering.of(mask="top:9"), "mask=")]:
        with pytest.raises(PpmlError, match=reason):
            common([scan, other], "Two sites")


@pytest.mark.parametrize("record", [{"edition": 3}, {"window": "9:1"}, {"mask": [[0, 0, 101, 5]]}, {"crop": 1}, 7])
def test_a_damaged_or_later_record_is_refused(record):
    with pytest.raises(PpmlError, match="how pictures were read"):
        Rendering.read(record)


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
def test_12_bit_colour_keeps_all_its_bits(options):
    data = tiff(PHOTO.astype(np.uint16) * 16, photometric="rgb", **options)
    assert np.array_equal(pixels(data, (0, 255 * 16)), PHOTO)
    assert near(pixels(data).astype(int), PHOTO)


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


def test_several_frames_are_not_one_picture_and_a_preview_is_no_frame(tmp_path):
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


def test_the_window_and_the_mask_travel_with_the_pictures(run, tmp_path):
    KEY.save("owner.key")
    (tmp_path / "scans/ill").mkdir(parents=True)
    file, rendering = saved("scans/ill/0.png", CT), Rendering.of((-10, 2200), "top:25")
    flags = "--key", "owner.key", "--window", "-10:2200", "--mask", "top:25"
    run("encrypt", "scans", "out", *flags)
    run("encrypt", file, "one.png", *flags)
    row = next(iter(open_splits("out")["train"]))
    assert embedded_descriptor(Path("one.png")).rendering == Descriptor.from_json(row["ppml"]).rendering == rendering
    assert near(np.asarray(Decrypt(KEY)(dict(row))["image"])[..., 0], between(CT, -10, 2200) * (RAMP > 0.25))
    rows = Dataset.from_dict({"image": [str(file)]}).cast_column("image", ImageFeature())
    assert encrypt_dataset(rows, KEY, window=(-10, 2200), mask="top:25")[0]["ppml"] == row["ppml"]


def test_the_stored_windowed_picture_opens():
    folder = STORED / "v2" / "window"
    descriptor = embedded_descriptor(folder / "encrypted.png")
    assert descriptor.rendering == Descriptor.from_dict(descriptor.to_dict()).rendering == Rendering.read("0:4095")
    plain = Decrypt(Key(bytes(range(32)), descriptor.geometry))(folder / "encrypted.png")
    assert np.array_equal(np.asarray(plain)[..., 0], between(CT, 0, 4095))
