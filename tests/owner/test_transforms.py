import io

import numpy as np
import pytest
from datasets import ClassLabel, Dataset, DatasetDict, Features, Value, load_from_disk
from datasets import Image as ImageFeature
from datasets.fingerprint import Hasher
from PIL import Image

from ppml_hf import Decrypt, Encrypt, Key, PpmlError, encrypt_dataset
from ppml_hf.owner.encrypted.cipher import encrypt_pixels
from ppml_hf.public.pictures.pixels import plain_pixels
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
