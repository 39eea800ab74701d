import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ppml_hf import Key
from ppml_hf.auditing import encrypted as audit
from ppml_hf.auditing.attacks.ciphertext import guess_from_ciphertext
from ppml_hf.auditing.attacks.guess import Guess
from ppml_hf.auditing.attacks.known_pair import guess_from_pair
from ppml_hf.auditing.recognition import agreement, ssim, upright
from ppml_hf.encrypted.descriptor import Geometry
from ppml_hf.encrypted.owner.cipher import encrypt_pixels
from tests.support.samples import SCHEMA, class_folders, photos, python


def report(folder="report"):
    return json.loads(Path(folder, "report.json").read_text()), Path(folder, "report.html").read_text()


@pytest.mark.parametrize("fixed", [(0, 0), (120, 500), (196, 0), (0, 768)])
def test_photographs_are_rebuilt_from_ciphertext_alone(fixed):
    key, plain = Key(bytes(32), Geometry.scaled(112, 8, *fixed)), photos(32, 112)
    encrypted = encrypt_pixels(plain, key)
    rebuilt = upright(guess_from_ciphertext(encrypted, key.geometry).decrypt(encrypted), plain)
    assert ssim(rebuilt, plain) > 0.95 > 0.6 > ssim(encrypted, plain)


def test_one_known_pair_gives_the_key():
    key, (plain,) = Key.generate(0, 0), photos(1, 224)
    assert audit.key_share(guess_from_pair(plain, encrypt_pixels(plain, key), 16), key) >= 0.99


def test_the_reconstruction_cannot_reach_the_key(run):
    script = "import sys, ppml_hf.auditing.attacks.ciphertext; print([m for m in sys.modules if '.owner' in m])"
    assert python("-c", script).strip() == "[]"
    run("keygen", "k", "--image-size", 32, "--patch-size", 8)
    run("encrypt", class_folders(Path("plain")), "data", "--key", "k")
    run("audit", "data", "--out", "scored", "--key", "k")
    run("audit", "data", "--out", "blind")
    (scored, page), (blind, blind_page) = report("scored"), report("blind")
    assert scored["ciphertext_only"]["ssim"] > 0.9 > scored["ciphertext_only"]["ssim_before"]
    assert blind["ciphertext_only"]["ssim"] is None and "rebuilt without the key" in blind_page
    with_key, without = (np.asarray(Image.open(f"{folder}/rebuilt/3.png")) for folder in ("scored", "blind"))
    assert np.array_equal(upright(without[None], with_key[None])[0], with_key)
    assert "holds plain data" in page and "http" not in page.replace("http-equiv", "").split("base64")[0]
    run("push", "scored", "owner/never", fails="audit report")


def test_noise_is_reported_as_proving_nothing_and_only_a_sample_is_read(run, monkeypatch):
    monkeypatch.setattr(audit, "COUNTS", (1, 16))
    Path("noise").mkdir()
    for row, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (40, 32, 32, 3), np.uint8)):
        Image.fromarray(pixels).save(f"noise/{row}.png")
    run("keygen", "k", "--image-size", 32, "--patch-size", 8)
    run("encrypt", "noise", "data", "--key", "k")
    for flags in ([], ["--key", "k"]):
        assert (
            "rebuilt nothing, and that proves nothing"
            in run("audit", "data", "--out", "report", "--overwrite", *flags).out
        )
    assert report()[0]["ciphertext_only"]["pictures"] == 16


def test_an_adapted_model_gives_the_whole_key(run, world, monkeypatch):
    monkeypatch.setattr(audit, "COUNTS", (4,))
    run("adapt", world / "tiny", "adapted", "--key", world / "owner.key")
    flags = "--key", world / "owner.key", "--model", "adapted", "--base-model", world / "tiny"
    run("audit", world / "encrypted", "--out", "report", *flags)
    assert report()[0]["model"]["key_recovered"] == 1


def test_recognition_is_set_against_the_answers_of_other_pictures():
    truth = ["cat", "dog", "ship", "frog"]
    assert agreement(truth, [[label] for label in truth]) == {"recognised": 1, "chance": 0}
    assert agreement(truth, [["cat", "quilt"]] * 4) == {"recognised": 0.25, "chance": 0.25}
    assert agreement(["cat"], [["quilt"]]) == {"recognised": 0, "chance": None}


def test_a_model_of_another_size_is_asked_about_encrypted_and_rebuilt_pictures(run, world, monkeypatch):
    def fingerprints(vit, pictures, top):
        assert {pixels.shape for pixels in pictures} == {(vit.image_size, vit.image_size, 3)}
        return [[{"label": str(hash(pixels.tobytes()))}] for pixels in pictures]

    key = Key.generate(0, 0, 48, 8)
    key.save("k")
    monkeypatch.setattr(audit, "COUNTS", (16,))
    monkeypatch.setattr(audit, "guess_from_ciphertext", lambda *_: Guess(key.block_order(), key.value_order()))
    monkeypatch.setattr("ppml_hf.models.pictures.vit.Vit.classify", fingerprints)
    run("encrypt", class_folders(Path("plain")), "data", "--key", "k")
    flags = "data", "--out", "report", "--recognise", "--base-model", world / "tiny"
    run("audit", *flags, fails="needs --key")
    assert "0% of the encrypted pictures (chance gives 0%), and 100% of" in run("audit", *flags, "--key", "k").out
    figures, page = report()
    assert figures["stock_model"]["rebuilt"]["recognised"] == 1 and "What a stock ViT recognises" in page


def test_a_table_audit_counts_and_guesses_without_charging(run, clinics):
    name = "<script>alert(1)</script>"
    Path("t.csv").write_text((clinics / "clinic0.csv").read_text().replace("age", name))
    Path("s.yaml").write_text(SCHEMA.replace("age", name))
    run("table", "sanitize", "t.csv", "data", "--schema", "s.yaml", "--epsilon", 8)
    run("audit", "data", "--out", "report", "--plain", "t.csv")
    figures, page = report()
    assert figures["epsilon"] == 8 and figures["singled_out"]["share"] > 0.7 and "<script>" not in page
    assert figures["inference"]["sex"]["error"] < figures["inference"]["sex"]["baseline_error"] / 2
    assert "ε = 8 in total" in run("ledger").out
