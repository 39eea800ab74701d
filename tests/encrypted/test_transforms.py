import io

import numpy as np
import pytest
from datasets import ClassLabel, Dataset, DatasetDict, Features, Value, load_from_disk
from datasets import Image as ImageFeature
from datasets.fingerprint import Hasher
from PIL import Image

from ppml_hf import Decrypt, Encrypt, Key, PpmlError, encrypt_dataset, internals
from ppml_hf.data.pictures.pixels import embedded_descriptor, encode, plain_pixels
from ppml_hf.data.pictures.sources import open_splits
from ppml_hf.encrypted.owner.cipher import encrypt_pixels
from ppml_hf.errors import PpmlWarning
from tests.support.samples import SIZE, all_bytes, photos

KEY, PLAIN = Key.generate(image_size=SIZE), photos(6)


@pytest.fixture
def source(tmp_path):
    files = [str(tmp_path / f"Hollis_{row}.png") for row in range(len(PLAIN))]
    for pixels, file in zip(PLAIN, files, strict=True):
        Image.fromarray(pixels).save(file)
    features = Features({"scan": ImageFeature(), "label": ClassLabel(names=["a", "b"]), "name": Value("string")})
    return Dataset.from_dict({"scan": files, "label": [0, 1] * 3, "name": ["Hollis"] * 6}, features)


def stack(dataset):
    return np.stack([np.asarray(row["scan"]) for row in dataset])


@pytest.mark.parametrize("options", [{}, {"batched": True}, {"batched": True, "num_proc": 2}])
def test_map_encrypts_and_decrypts(source, options):
    encrypted = DatasetDict(train=source).map(Encrypt(KEY), **options)["train"]
    assert np.array_equal(stack(encrypted), encrypt_pixels(PLAIN, KEY))
    decrypted = encrypted.map(Decrypt(KEY), **options)
    assert np.array_equal(stack(decrypted), PLAIN) and "ppml" not in decrypted.column_names


@pytest.mark.parametrize("batched", [False, True])
def test_a_stream_encrypts_and_decrypts(source, batched):
    encrypted = source.to_iterable_dataset().map(Encrypt(KEY), batched=batched)
    assert np.array_equal(stack(encrypted), encrypt_pixels(PLAIN, KEY))
    assert np.array_equal(stack(encrypted.map(Decrypt(KEY), batched=batched)), PLAIN)


@pytest.mark.parametrize("batched", [False, True])
def test_map_makes_no_array_of_more_bytes_than_arrow_holds(source, monkeypatch, batched):
    monkeypatch.setattr(internals, "MOST_BATCH_BYTES", 3 * PLAIN[0].nbytes - 1)
    encrypted = source.map(Encrypt(KEY), batched=batched)
    assert [len(part) for part in encrypted.data["scan"].chunks] == [2, 2, 2]
    assert np.array_equal(stack(encrypted), encrypt_pixels(PLAIN, KEY)) and list(encrypted["label"]) == [0, 1] * 3


def test_the_recipe_takes_a_stream(source):
    encrypted = encrypt_dataset(source.to_iterable_dataset(), KEY)
    assert np.array_equal(stack(encrypted), encrypt_pixels(PLAIN, KEY))
    assert set(next(iter(encrypted))) == {"scan", "label", "ppml"}


def test_the_recipe_saves_no_name_file_or_secret(source, tmp_path):
    encrypt_dataset(source, KEY).save_to_disk(tmp_path / "out")
    saved = all_bytes(tmp_path / "out")
    for text in (b"Hollis", KEY.secret, KEY.secret.hex().encode(), str(tmp_path).encode(), b"IDAT"):
        assert text not in saved


def test_a_second_key_never_gets_the_first_keys_cache(source, tmp_path):
    source.save_to_disk(tmp_path / "plain")
    for key in (KEY, Key.generate(image_size=SIZE)):
        encrypted = load_from_disk(tmp_path / "plain").map(Encrypt(key), batched=True)
        assert np.array_equal(stack(encrypted), encrypt_pixels(PLAIN, key))


def test_the_fingerprint_sees_the_key_id_and_not_the_secret():
    twin = Key(bytes(32), KEY.geometry)
    vars(twin)["id"] = KEY.id
    assert Hasher.hash(Encrypt(twin)) == Hasher.hash(Encrypt(KEY))


def test_a_wrong_key_and_a_second_encryption_are_refused(source):
    encrypted = source.map(Encrypt(KEY))
    with pytest.raises(PpmlError, match=KEY.id):
        encrypted.map(Decrypt(Key.generate(image_size=SIZE)))
    with pytest.raises(PpmlError, match="already encrypted"):
        encrypted.map(Encrypt(KEY))


@pytest.mark.parametrize("geometry", [(32, 16), (224, 16), (30, 6), (2048, 16)])
def test_the_one_pass_encoder_writes_the_bytes_of_the_plain_one(geometry):
    key = Key.generate(image_size=geometry[0], patch_size=geometry[1])
    for picture in (Image.fromarray(PLAIN[0]), Image.fromarray(PLAIN[1]).convert("L")):
        expected = encode(encrypt_pixels(plain_pixels(picture, geometry[0]), key))
        assert Encrypt(key).stored(picture, None)["bytes"] == expected


def test_with_transform_is_refused_before_it_can_publish_plain_pictures(source):
    for setting in (source.with_transform, source.set_transform, DatasetDict(train=source).with_transform):
        with pytest.raises(PpmlError, match=r"Use dataset\.map"):
            setting(Encrypt(KEY))
    with pytest.raises(PpmlError, match=r"Use dataset\.map"):
        source.with_transform(lambda batch: Encrypt(KEY)(batch))[0]
    assert set(source.map(Encrypt(KEY)).with_transform(Decrypt(KEY))[0]) == {"scan", "label"}


@pytest.mark.parametrize("batched", [False, True])
def test_map_lets_out_only_the_label_and_the_named_columns(source, batched):
    source = source.add_column("age", range(40, 46))
    for rows in (source, source.to_iterable_dataset(), source.with_transform(dict), source.with_format("numpy")):
        with pytest.warns(PpmlWarning, match="drops these columns: name"):
            row = next(iter(rows.map(Encrypt(KEY, "scan", keep=["age"]), batched=batched).with_format(None)))
        assert (row["label"], row["age"], row.get("name")) == (0, 40, None)
        assert "name" not in next(iter(rows.map(Encrypt(KEY, "scan"), batched=batched, remove_columns=["name"])))
    assert source.map(Encrypt(KEY), batched=batched).column_names == ["scan", "label", "ppml"]


def blank_out(batch):
    for picture in batch["scan"]:
        picture.paste(0, (0, 0, 16, 16))  # in place, which `datasets` would save as the original file
    return batch


BLANKED = PLAIN.copy()
BLANKED[:, :16, :16] = 0


def test_what_is_encrypted_is_what_the_owner_sees(source):
    stream = source.to_iterable_dataset()
    masked = [
        source.with_transform(blank_out),
        stream.map(blank_out, batched=True),
        stream.map(blank_out, batched=True, features=source.features),
    ]
    for rows in masked:
        encrypted = encrypt_dataset(rows, KEY)
        assert np.array_equal(stack(encrypted), encrypt_pixels(BLANKED, KEY))
        assert rows.features is None or encrypted.features["label"].num_classes == 2
        opened = open_splits(rows)["train"].cast_column("scan", ImageFeature(decode=False))
        assert np.array_equal([plain_pixels(row["scan"], SIZE) for row in opened], BLANKED)
    wrapped = source.map(lambda batch: Encrypt(KEY)(blank_out(batch)), batched=True)
    assert np.array_equal(stack(wrapped), encrypt_pixels(BLANKED, KEY))


def test_a_transform_that_gives_no_pictures_is_refused(source):
    tensors = source.with_transform(lambda batch: {"scan": [np.zeros((3, 8, 8), np.float32)] * len(batch["scan"])})
    with pytest.raises(PpmlError, match="gives no pictures"):
        encrypt_dataset(tensors, KEY)


def test_a_grey_column_never_ruins_the_ciphertext(source):
    grey = source.cast_column("scan", ImageFeature(mode="L"))
    expected = encrypt_pixels(np.repeat(stack(grey)[..., None], 3, -1), KEY)
    stream = grey.to_iterable_dataset()
    for rows in (encrypt_dataset(grey, KEY), encrypt_dataset(stream, KEY), stream.map(Encrypt(KEY))):
        assert np.array_equal(stack(rows), expected)
    with pytest.raises(PpmlError, match="cast_column"):
        grey.map(Encrypt(KEY))


def test_one_picture_or_array_is_encrypted_too(source, tmp_path):
    expected = encrypt_pixels(PLAIN[0], KEY)
    assert np.array_equal(Encrypt(KEY)(PLAIN[0]), expected) and np.array_equal(Decrypt(KEY)(expected), PLAIN[0])
    picture = Encrypt(KEY)(Image.fromarray(PLAIN[0]))
    assert np.array_equal(picture, expected) and np.array_equal(Decrypt(KEY)(picture), PLAIN[0])
    picture.save("one.png")
    assert embedded_descriptor(tmp_path / "one.png") == KEY.descriptor
    with pytest.raises(PpmlError, match="already encrypted"):
        Encrypt(KEY)(picture)
    arrays = source.with_format("numpy").map(Encrypt(KEY, "scan"), batched=True)
    assert np.array_equal(stack(arrays), encrypt_pixels(PLAIN, KEY))


def test_an_encrypted_picture_that_is_edited_afterwards_is_saved_as_edited(source):
    edited = source.map(lambda batch: blank_out(Encrypt(KEY)(batch)), batched=True)
    assert not stack(edited)[:, :16, :16].any()


@pytest.mark.parametrize("streaming", [False, True])
def test_a_bad_row_is_named_by_its_number_or_skipped(source, tmp_path, streaming):
    (tmp_path / "Hollis_4.png").write_bytes(b"torn")
    rows = source.to_iterable_dataset() if streaming else source
    with pytest.raises(PpmlError, match=r"Row 4 of the train split.*Hollis_4.png.*skip_bad=True"):
        list(encrypt_dataset(rows, KEY))
    with pytest.warns(PpmlWarning, match="Row 4"):
        kept = list(encrypt_dataset(rows, KEY, skip_bad=True))
    assert np.array_equal(stack(kept), encrypt_pixels(np.delete(PLAIN, 4, 0), KEY))
    assert [row["label"] for row in kept] == [0, 1, 0, 1, 1]


def saved(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def test_pixels_are_those_of_the_models_own_processor():
    from transformers import ViTImageProcessorPil

    image = Image.fromarray(photos(1, 300)[0, :180])
    expected = ViTImageProcessorPil(do_rescale=False, do_normalize=False)(image)["pixel_values"][0]
    assert np.array_equal(plain_pixels(image, 224), np.asarray(expected).transpose(1, 2, 0))


def test_pictures_as_people_save_them_give_the_clean_pixels():
    image, exif = Image.fromarray(PLAIN[0]), Image.Exif()
    grey, palette, exif[274] = image.convert("L"), image.convert("P"), 6
    cases = [
        (saved(grey), grey),
        (saved(Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)), grey),
        (saved(palette), palette),
        (saved(image.convert("CMYK"), "TIFF"), image),
        (saved(image.rotate(90), exif=exif), image),
        (saved(Image.new("RGBA", (9, 5), (1, 2, 3, 0))), Image.new("RGB", (SIZE, SIZE), "white")),
    ]
    for data, expected in cases:
        assert np.array_equal(plain_pixels(data, SIZE), expected.convert("RGB"))
