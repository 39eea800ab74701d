"""The page in Chromium, with the stock model."""

import base64
import json
import shutil
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from sklearn.datasets import load_sample_image

from ppml_hf import Key
from ppml_hf.owner.encrypted.cipher import encrypt_pixels
from ppml_hf.workflows.space.launch import DEMO_KEY
from tests.support.app import serving
from tests.support.samples import ROOT, STORED

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
expect.set_options(timeout=90_000)


@pytest.fixture(scope="module")
def url(outside_env):
    with serving(ROOT / "space/app.py", env=outside_env) as url:
        yield url


@pytest.fixture
def page(url):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.sent = []
        page.on("request", lambda request: page.sent.append((request.url, request.post_data_buffer or b"")))
        page.goto(url)
        expect(page.locator(".key-name")).to_contain_text("public")
        yield page


def test_a_photograph_is_classified_and_only_its_ciphertext_leaves(page, url):
    plain = load_sample_image("flower.jpg")[100:324, 200:424]
    Image.fromarray(plain).save("photo.png")
    Key.generate().save("other.key")
    page.set_input_files("input.key", "other.key")
    page.locator("input.picture").first.set_input_files("photo.png")
    expect(page.locator(".status").first).to_contain_text("Nothing was sent")
    page.set_input_files("input.key", ROOT / "space/demo.key")
    expect(page.locator(".ranking")).to_contain_text("daisy")

    (query,) = (json.loads(body)["data"] for _, body in page.sent if len(body) > 2000)
    assert query.keys() == {"key_id", "pixels", "top"}
    assert base64.b64decode(query["pixels"]) == encrypt_pixels(plain, DEMO_KEY).tobytes()
    everything = b"".join(address.encode() + body for address, body in page.sent)
    secrets = [key.secret.hex().encode() for key in (DEMO_KEY, Key.load("other.key"))]
    for data in (plain.tobytes()[:48], Path("photo.png").read_bytes()[48:96]):
        secrets += [data, base64.b64encode(data)]
    assert not any(secret in everything for secret in secrets)
    assert [address for address, _ in page.sent if not address.startswith((url, "data:", "blob:"))] == []


def test_the_javascript_passes_the_frozen_vectors(page):
    script = (ROOT / "ppml_hf/workflows/space/cipher.js").read_text()
    for vector in json.loads((STORED / "key_vectors.json").read_text()):
        key = page.evaluate(f"text => {{ {script}\n return ppmlCipher.parseKey(text); }}", vector["key"])
        assert (key["id"], key["blockOrder"], key["valueOrder"]) == (vector["id"], vector["blocks"], vector["values"])


def test_presets_redraw_the_picture_and_epsilon_redraws_the_rows(page):
    page.get_by_role("tab", name="Explore").click()
    same = "() => new Set([...document.querySelectorAll('canvas')].slice(2, 4).map(c => c.toDataURL())).size == 1"
    page.wait_for_function(f"!({same})()")
    page.get_by_role("button", name="plain").click()
    page.wait_for_function(same)
    page.get_by_role("tab", name="Tables").click()
    expect(page.get_by_text("Noise:")).to_contain_text("(71%)")
    page.get_by_label("number input for ε per row").fill("8")
    expect(page.get_by_text("Noise:")).to_contain_text("(35%)")
