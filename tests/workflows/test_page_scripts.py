"""The page's JavaScript against Python, with no server: the same keys, the same pixels, and the cause of a refusal."""

import base64
import hashlib
import json
import warnings

import numpy as np
import pytest
from PIL import Image

from ppml_hf import Key, PpmlError
from ppml_hf.public.pictures.pixels import plain_pixels
from ppml_hf.workflows.space.markup import script
from ppml_hf.workflows.space.page import PICTURE_SCRIPTS
from tests.support import picture_files
from tests.support.browser import PROGRAMS, browsers
from tests.support.picture_files import saved
from tests.support.samples import STORED, photos

RESIZE_VECTORS = json.loads((STORED / "v2/resize/vectors.json").read_text())
READ = """async ([name, text, size, window]) => {
  const file = new File([Uint8Array.from(atob(text), (char) => char.charCodeAt(0))], name);
  return ppmlPictures.read(file, size, { window }).then(
    ({ pixels, faint }) => ({ faint, pixels: btoa(Array.from(pixels, (byte) => String.fromCharCode(byte)).join("")) }),
    (error) => ({ error: error.message }),
  );
}"""


@pytest.fixture(scope="module", params=PROGRAMS)
def page(request, tmp_path_factory):
    file = tmp_path_factory.mktemp("scripts") / "scripts.html"
    file.write_text(f"<meta charset=utf-8><script>{script('state', *PICTURE_SCRIPTS)}</script>", encoding="utf-8")
    with browsers() as browser:
        page = browser(request.param).new_page()
        page.goto(file.as_uri())
        yield page


def read(page, name, data, size, window=None):
    result = page.evaluate(READ, [name, base64.b64encode(data).decode(), size, window])
    if "pixels" in result:
        result["pixels"] = np.frombuffer(base64.b64decode(result["pixels"]), np.uint8).reshape(size, size, 3)
    return result


def distance(page, name, data, size, window=None):
    """The largest difference between a value of the page and Python's. Both must warn of lost contrast, or neither."""
    result = read(page, name, data, size, window)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        expected = plain_pixels(data, size, window=window)
    assert result.get("faint") == any("contrast" in str(own.message) for own in warned), (name, result.get("error"))
    return int(np.abs(result["pixels"].astype(int) - expected).max())


def test_the_cipher_passes_the_frozen_vectors(page):
    for vector in json.loads((STORED / "key_vectors.json").read_text()):
        key = page.evaluate("text => ppmlCipher.parseKey(text)", vector["key"])
        assert (key["id"], key["blockOrder"], key["valueOrder"]) == (vector["id"], vector["blocks"], vector["values"])


def test_the_page_and_pillow_both_resize_as_the_frozen_vectors_say(page):
    for vector in RESIZE_VECTORS:
        width, height, size = vector["width"], vector["height"], vector["size"]
        noise = Image.frombytes("RGB", (width, height), hashlib.shake_256(b"resize").digest(3 * width * height))
        data = saved(noise, "PNG")
        for pixels in (plain_pixels(data, size), read(page, "noise.png", data, size)["pixels"]):
            assert hashlib.sha256(pixels.tobytes()).hexdigest() == vector["sha256"], vector


def test_files_as_people_save_them_give_pythons_pixels(page):
    distances = {name: distance(page, name, data, 112) for name, data in picture_files.exact_files().items()}
    assert {name: far for name, far in distances.items() if far} == {}
    distances = {name: distance(page, name, data, 112) for name, data in picture_files.rounded_files().items()}
    assert distances.pop("turned.avif") <= 24  # Firefox enlarges its colour planes in another way
    assert max(distances.values()) <= 1, distances


@pytest.mark.parametrize("window", ["auto", "0:4095", "-1000.5:900", "0:1e+16"])
def test_a_scan_gets_the_models_window(page, window):
    files = picture_files.exact_files()
    assert [distance(page, name, files[name], 64, window) for name in ("scan.png", "deep-colour.png", "L.png")] == [
        0
    ] * 3


def test_a_refused_picture_is_told_its_cause_and_what_works(page):
    first, second = map(Image.fromarray, photos(2, 64))
    moving = {"save_all": True, "append_images": [second]}
    causes = [
        (saved(first, "TIFF"), "is a TIFF file. The page reads PNG, JPEG, WebP, GIF, BMP and AVIF. Convert it, or use"),
        (bytes(128) + b"DICM", "is a DICOM file"),
        (b"age,sex\n", "is not a picture that this page knows. The page reads PNG"),
        (b"", "is empty"),
        *((saved(first, format)[:-400], "cut short") for format in ("PNG", "JPEG")),
        *((saved(first, format, **moving), "several frames") for format in ("GIF", "PNG", "WEBP")),
        (saved(first, "PNG").replace(b"IHDR\0\0\0@\0\0\0@", b"IHDR\0\0@\0\0\0@\0"), "170,000,000 pixels"),
    ]
    for data, cause in causes:
        assert cause in read(page, "file", data, 32).get("error", "")


def test_a_refused_key_is_told_its_cause_and_never_repeated(page):
    key = Key.generate()
    text = key.to_text()
    causes = [
        *((text[:length], "cut short") for length in (10, 16, 60, len(text) - 1)),
        (f"{text[:60]}\r\n{text[60:]}", "wrapped over several lines"),
        (text.replace("key-1", "key-2"), "of version 2"),
        (text.replace(":120:", ":121:"), "checksum"),
        (text.encode("utf-16").decode(errors="replace"), "UTF-16"),
        *((other, "not a ppml-hf key") for other in ("", "ssh-ed25519 AAAA")),
    ]
    parse = "text => ppmlCipher.parseKey(text).then(({ id }) => id, ({ message }) => message)"
    for damaged, cause in causes:
        message = page.evaluate(parse, damaged)
        assert cause in message and key.secret.hex()[:8] not in message
        with pytest.raises(PpmlError):
            Key.parse(damaged)
    assert page.evaluate(parse, f"\ufeff {text}\r\n") == key.id
