import json
import stat

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from ppml_hf import Key, PpmlError
from ppml_hf.encrypted.descriptor import Descriptor, Geometry
from ppml_hf.encrypted.owner.cipher import decrypt_pixels, encrypt_pixels
from tests.support.samples import STORED, photos


@st.composite
def keys(draw):
    side, patch = draw(st.integers(1, 5)), draw(st.integers(1, 4))
    blocks, values = draw(st.integers(0, side**2)), draw(st.integers(0, 3 * patch**2))
    assume(blocks != side**2 - 1 and values != 3 * patch**2 - 1)
    return Key(draw(st.binary(min_size=32, max_size=32)), Geometry(side * patch, patch, blocks, values))


@given(keys())
def test_exactly_the_asked_positions_stay_fixed(key):
    for order, fixed in (key.block_order(), key.geometry.fixed_blocks), (key.value_order(), key.geometry.fixed_pixels):
        assert sorted(order) == list(range(len(order)))
        assert sum(source == place for place, source in enumerate(order)) == fixed


@given(keys())
def test_pictures_and_key_files_round_trip(key):
    pictures = photos(2, key.geometry.image_size)
    assert np.array_equal(decrypt_pixels(encrypt_pixels(pictures, key), Key.parse(key.to_text())), pictures)


def test_the_gather_equals_the_papers_matrix_products():
    key, picture = Key.generate(), photos(1, 224)[0]
    places = [np.s_[y : y + 16, x : x + 16] for y in range(0, 224, 16) for x in range(0, 224, 16)]
    blocks = np.array([picture[place].ravel() for place in places])
    expected = np.eye(196)[key.block_order()] @ blocks @ np.eye(768)[key.value_order()].T
    assert np.array_equal([encrypt_pixels(picture, key)[place].ravel() for place in places], expected)


@pytest.mark.parametrize("vector", json.loads((STORED / "key_vectors.json").read_text()), ids=lambda v: v["id"])
def test_frozen_vectors_hold(vector):
    key = Key.parse(vector["key"])
    assert (key.id, key.block_order(), key.value_order()) == (vector["id"], vector["blocks"], vector["values"])


@given(keys(), st.data())
def test_a_changed_character_is_refused_without_showing_the_secret(key, data):
    text = key.to_text()
    place = data.draw(st.integers(0, len(text) - 1))
    character = data.draw(st.characters().filter(lambda other: other != text[place]))
    with pytest.raises(PpmlError) as refusal:
        Key.parse(text[:place] + character + text[place + 1 :])
    assert key.secret.hex()[8:24] not in str(refusal.value)


@given(st.sampled_from(["version", "image_size", "patch_size", "fixed_blocks", "fixed_pixels", "key_id"]), st.data())
def test_a_changed_descriptor_is_read_as_written_or_refused(name, data):
    value = data.draw(st.none() | st.integers() | st.floats() | st.text() | st.lists(st.integers()))
    record = Descriptor(Geometry(32, 16, 2, 500), "0" * 16).to_dict() | {name: value}
    try:
        read = Descriptor.from_json(json.dumps(record))
    except PpmlError:
        return
    assert read.to_dict() == record


def test_keygen_writes_a_private_file_and_never_replaces_one(run, tmp_path):
    outcome, file = run("keygen", "a.key"), tmp_path / "a.key"
    key = Key.load(file)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600 and key.geometry == Geometry(224, 16, 120, 500)
    assert key.secret.hex() not in outcome.out + outcome.err + repr(key)
    run("keygen", "a.key", fails="already exists")
    assert Key.load(file) == key


def test_keygen_works_on_a_file_system_without_hard_links(run, tmp_path, monkeypatch):
    def link(*_):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr("os.link", link)
    run("keygen", "a.key")
    key = Key.load("a.key")
    run("keygen", "a.key", fails="already exists")
    assert Key.load("a.key") == key and [file.name for file in tmp_path.iterdir()] == ["a.key"]
    assert stat.S_IMODE((tmp_path / "a.key").stat().st_mode) == 0o600


def test_a_key_that_went_through_a_windows_editor_opens(tmp_path):
    key = Key.generate()
    (tmp_path / "k").write_bytes(b"\xef\xbb\xbf" + key.to_text().encode() + b" \r\n\r\n")
    assert Key.load(tmp_path / "k") == key


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--fixed-blocks", 195], "nowhere"), (["--fixed-pixels", 769], "0 to 768"), (["--image-size", 100], "multiple")],
)
def test_an_impossible_geometry_is_refused(run, flags, cause):
    run("keygen", "a.key", *flags, fails=cause)
