"""The picture tabs in real browsers: what is on screen belongs together, and a message names its cause."""

import base64
import json
import re
from pathlib import Path

import httpx
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from ppml_hf import Key
from ppml_hf.data.pictures.pixels import plain_pixels
from ppml_hf.encrypted.owner.cipher import encrypt_pixels
from ppml_hf.workflows.space.assets import EXAMPLES, PRESETS, asset
from ppml_hf.workflows.space.demo_key import DEMO_KEY_ID, DEMO_KEY_TEXT
from ppml_hf.workflows.table1.rows import ROWS
from tests.support.app import serving
from tests.support.browser import PLAIN_HOST, PROGRAMS, drop, open_tab, sent_pictures, shown_pixels, sign_in, visiting
from tests.support.samples import ROOT, SIZE, photos

DEMO_KEY = Key.parse(DEMO_KEY_TEXT)
# A picture that is called slow.png stays half read until `finishReading()`.
SLOW_READING = """() => {
  const slice = File.prototype.slice;
  File.prototype.slice = function (...range) {
    const part = slice.apply(this, range);
    const late = () => new Promise((resume) => (window.finishReading = () => part.arrayBuffer().then(resume)));
    return this.name === "slow.png" ? { arrayBuffer: late } : part;
  };
}"""
FINISH_READING = "() => finishReading().then(() => new Promise((resume) => setTimeout(resume, 500)))"


def example(number, size):
    return plain_pixels(asset(f"photographs/{EXAMPLES[number].file}"), size)


def photo(name="photo.png", size=90):
    Image.fromarray(photos(2, size)[1]).save(name)
    return Path(name)


class Query:
    def __init__(self, page):
        self.page, self.panel = page, page.locator(".panel.query")
        self.picture_status, self.key_status, self.answer_status, self.ranking = (
            self.panel.locator(part) for part in (".picture-status", ".key-name", ".answer-status", ".ranking li")
        )
        expect(self.key_status).not_to_be_empty()

    def choose(self, what, file):
        self.panel.locator(f"input.{what}").set_input_files(file)

    def shown(self, side):
        return shown_pixels(self.panel.locator(f"canvas.{side}"))

    def answer(self):
        expect(self.answer_status).to_contain_text("Answered")
        return [" ".join(row.split()) for row in self.ranking.all_inner_texts()]

    def refused(self, status, cause):
        expect(status).to_contain_text(cause)
        expect(status).to_contain_class("failed")
        expect(self.ranking).to_have_count(0)


@pytest.fixture
def key(world):
    return Key.load(world / "owner.key")


@pytest.fixture
def query(request, browser, url, world):
    """The Query tab, with the model's key loaded."""
    with visiting(browser(getattr(request, "param", "chromium")), url) as page:
        query = Query(page)
        query.choose("key", world / "owner.key")
        expect(query.key_status).to_contain_text("Key ")
        yield query


@pytest.mark.slow
@pytest.mark.network
def test_the_stock_model_gets_every_example_right_and_only_ciphertext_leaves(browser, outside_env):
    assert Key.load(ROOT / "space/demo.key") == DEMO_KEY and DEMO_KEY.id == DEMO_KEY_ID
    with serving(ROOT / "space/app.py", env=outside_env) as url, visiting(browser("chromium"), "about:blank") as page:
        sent = []
        page.on("request", lambda request: sent.append((request.url, request.post_data_buffer or b"")))
        page.goto(url)
        query, answers = Query(page), []
        for button in query.panel.locator(".example").all():
            button.click()
            answers.append(query.answer()[0].rpartition(" ")[0])
        assert answers == ["espresso", "Egyptian cat", "palace"]
        other = Key.generate()
        other.save("other.key")
        query.choose("key", "other.key")
        expect(query.key_status).to_contain_text(f"takes key {DEMO_KEY_ID}. Still in use: Demo key")
        expect(open_tab(page, "Explore")).to_contain_text("This server's key is (0, 0)")
        expect(open_tab(page, "Predict").locator(".epsilon")).to_contain_text("ε = ")
    bodies = [json.loads(body)["data"] for _, body in sent if body]
    ciphertexts = (base64.b64encode(encrypt_pixels(example(n, 224), DEMO_KEY)).decode() for n in range(len(EXAMPLES)))
    assert [body for body in bodies if body != [{}]] == [
        [{"key_id": DEMO_KEY_ID, "pixels": pixels, "top": 5}] for pixels in ciphertexts
    ]
    addresses = [address for address, _ in sent if not address.startswith(("data:", "blob:"))]
    assert all(address.startswith(url) and other.secret.hex() not in address for address in addresses)


@pytest.mark.parametrize("query", PROGRAMS, indirect=True)
def test_the_page_answers_as_predict_does_for_a_plain_and_an_encrypted_picture(query, run, world, key):
    flags = "--key", world / "owner.key"
    (ranking,) = json.loads(run("predict", photo(), *flags, "--model", world / "model", "--json").out)
    run("encrypt", "photo.png", "encrypted.png", *flags)
    for name in ("photo.png", "encrypted.png"):
        query.choose("picture", name)
        expect(query.picture_status).to_contain_text(name)
        assert query.answer() == [f"{entry['label']} {entry['score']:.1%}" for entry in ranking]
        assert np.array_equal(query.shown("plain"), plain_pixels(Path("photo.png"), SIZE))
    assert sent_pictures(query.page) == [np.asarray(Image.open("encrypted.png")).tobytes()] * 2
    run("keygen", "other.key", "--image-size", SIZE)
    run("encrypt", "photo.png", "foreign.png", "--key", "other.key")
    query.choose("picture", "foreign.png")
    query.refused(query.picture_status, f"already encrypted, under key {Key.load('other.key').id}")
    assert len(sent_pictures(query.page)) == 2


def test_an_abandoned_picture_is_neither_shown_nor_sent(query, key):
    page = query.page
    page.evaluate(SLOW_READING)
    for name, size in (("Query", SIZE), ("Explore", 224)):
        panel = open_tab(page, name)
        panel.locator("input.picture").set_input_files(photo("slow.png"))
        expect(panel.locator(".picture-status.busy")).to_be_visible()
        assert shown_pixels(panel.locator("canvas.plain")) is None
        panel.locator(".example").first.click()
        expect(panel.locator(".picture-status")).to_contain_text(EXAMPLES[0].title)
        page.evaluate(FINISH_READING)
        assert np.array_equal(shown_pixels(panel.locator("canvas.plain")), example(0, size))
    query.answer()
    assert sent_pictures(page) == [encrypt_pixels(example(0, SIZE), key).tobytes()]


def test_an_error_clears_what_it_replaces_and_the_same_file_may_be_chosen_again(query, world):
    page = query.page
    query.choose("picture", photo())
    answer = query.answer()
    query.choose("picture", photo("scan.tiff"))
    query.refused(query.picture_status, "TIFF")
    assert query.shown("plain") is None and query.shown("encrypted") is None
    # A browser reports a choice only if it differs from what the input holds.
    assert [box.input_value() for box in query.panel.locator("input[type=file]").all()] == ["", ""]

    page.evaluate("held.push('classify_picture')")
    query.choose("picture", "photo.png")
    page.wait_for_function("calls.filter(({ route }) => route === 'classify_picture').length === 2")
    Path("cut.key").write_text((world / "owner.key").read_text()[:50])
    query.choose("key", "cut.key")
    expect(query.key_status).to_contain_text("cut short")
    page.evaluate("release()")
    assert query.answer() == answer  # a wrong key leaves the right one in use

    query.choose("key", world / "owner.key")
    expect(query.key_status).not_to_contain_class("failed")
    assert query.answer() == answer
    for what in ("key", "picture"):
        query.choose(what, [])
    assert query.answer() == answer


def test_a_failing_server_is_named_and_can_be_asked_again(query):
    page = query.page
    page.clock.install()
    page.evaluate("held.push('describe')")
    query.choose("picture", photo())
    expect(query.answer_status).to_contain_class("busy")
    page.clock.fast_forward(31_000)
    query.refused(query.answer_status, "did not answer within 30 seconds")
    page.evaluate("release()")
    replies = {
        "HTTP 502": ["<h1>Bad gateway</h1>", {"status": 502}],
        "The server is busy": ['{"data": [{"error": "The server is busy."}]}'],
    }
    for cause, reply in replies.items():
        page.evaluate("reply => (replies.classify_picture = reply)", reply)
        page.get_by_role("button", name="Try again").click()
        query.refused(query.answer_status, cause)
    page.evaluate("delete replies.classify_picture")
    page.context.set_offline(True)
    page.get_by_role("button", name="Try again").click()
    query.refused(query.answer_status, "cannot be reached")
    page.context.set_offline(False)
    expect(page.get_by_role("button", name="Try again")).to_be_focused()
    page.keyboard.press("Enter")
    assert len(query.answer()) == 2
    expect(query.answer_status).to_be_focused()


def test_a_page_that_outlived_its_model_asks_for_a_reload(query):
    newer = Key.generate(image_size=SIZE)
    newer.save("newer.key")
    facts = {"data": [{"answer": {"pictures": newer.descriptor.to_dict() | {"adapted": False}}}]}
    query.page.evaluate("text => (replies.describe = [text])", json.dumps(facts))
    query.choose("picture", photo())
    query.refused(query.answer_status, "another model")
    query.choose("key", "newer.key")
    query.refused(query.key_status, "another model")
    assert sent_pictures(query.page) == []
    query.page.get_by_role("button", name="Reload").first.click()
    expect(query.key_status).to_contain_text("No key yet")


def test_a_key_and_a_picture_may_be_dropped_and_on_a_phone_the_answer_is_in_view(browser, url, world):
    with visiting(browser("chromium"), url, viewport={"width": 375, "height": 600}) as page:
        query = Query(page)
        drop(query.panel.locator("canvas.plain"), "owner.key", (world / "owner.key").read_bytes())
        drop(query.panel.locator("canvas.plain"), "photo.png", photo().read_bytes())
        query.answer()
        expect(query.ranking.first).to_be_in_viewport(ratio=1)
        expect(query.panel.locator(".command").first).to_contain_text(f"--server {url.rstrip('/')}")


def test_a_reload_keeps_the_tab_and_arrow_keys_change_it(browser, url):
    with visiting(browser("chromium"), url) as page:
        open_tab(page, "Modes")
        page.reload()
        expect(page.locator(".panel.modes")).to_be_visible()
        page.get_by_role("tab", selected=True).press("ArrowRight")
        expect(page.locator(".panel.query")).to_be_visible()


def test_the_login_form_names_the_product_and_each_failure(browser, guarded_url):
    with visiting(browser("chromium"), guarded_url) as page:
        expect(page.get_by_role("heading")).to_have_text("ppml-hf")
        sign_in(page, "wrong")
        expect(page.get_by_role("alert")).to_contain_text("password is wrong")
        page.context.set_offline(True)
        sign_in(page)
        expect(page.get_by_role("alert")).to_contain_text("cannot be reached")


def test_signing_out_on_plain_http_ends_that_login_alone(browser, guarded_url):
    address = guarded_url.replace("127.0.0.1", PLAIN_HOST)

    def status(cookies):
        jar = {cookie["name"]: cookie["value"] for cookie in cookies}
        return httpx.post(f"{guarded_url}gradio_api/run/describe", json={"data": [{}]}, cookies=jar).status_code

    with visiting(browser("chromium"), address) as page, visiting(browser("chromium"), address) as colleague:
        expect(page.get_by_text("This address is plain http")).to_be_visible()
        for visitor in (page, colleague):
            sign_in(visitor)
            Query(visitor)
        cookies = page.context.cookies()
        assert status(cookies) == 200
        page.get_by_role("link", name="Sign out").click()
        expect(page.get_by_label("password")).to_be_visible()
        assert (status(cookies), status(colleague.context.cookies())) == (401, 200)


def test_after_signing_out_neither_back_nor_another_window_shows_the_last_picture(browser, guarded_url, world):
    def ask(page):
        query = Query(page)
        query.choose("key", world / "owner.key")
        query.choose("picture", photo())
        query.answer()

    with visiting(browser("chromium"), f"{guarded_url}?__theme=dark") as page, page.context.new_page() as second:
        sign_in(page)
        ask(page)
        second.goto(guarded_url)
        ask(second)
        page.get_by_role("link", name="Sign out").click()
        expect(page).to_have_url(guarded_url)
        page.evaluate("history.back()")
        expect(page).to_have_url(re.compile("__theme=dark"))
        expect(page.get_by_label("password")).to_be_visible()
        for window in (page, second):
            expect(window.locator("canvas, .ranking")).to_have_count(0)


def test_the_end_of_a_login_is_named(browser, guarded_url, world):
    with visiting(browser("chromium"), guarded_url) as page:
        sign_in(page)
        query = Query(page)
        query.choose("key", world / "owner.key")
        page.context.clear_cookies()
        query.choose("picture", photo())
        query.refused(query.answer_status, "Your login has ended")
        page.get_by_role("button", name="Sign in again").click()
        expect(page.get_by_label("password")).to_be_visible()


def test_on_plain_http_query_keeps_its_advice_and_explore_works(browser, url, world):
    with visiting(browser("chromium"), url.replace("127.0.0.1", PLAIN_HOST)) as page:
        assert not page.evaluate("isSecureContext")
        query = Query(page)
        query.panel.locator(".example").first.click()
        expect(query.picture_status).to_contain_text(EXAMPLES[0].title)
        query.refused(query.key_status, "only on https or localhost")
        query.choose("key", world / "owner.key")
        query.refused(query.key_status, "only on https or localhost")

        explore = open_tab(page, "Explore")
        expect(explore.locator(".picture-status")).to_contain_text(EXAMPLES[-1].title)

        def moved_blocks():
            plain, encrypted = (shown_pixels(explore.locator(f"canvas.{side}")) for side in ("plain", "encrypted"))
            return None if encrypted is None else (plain != encrypted).reshape(14, 16, 14, 48).any((1, 3)).sum()

        explore.get_by_role("button", name="plain").click()
        expect(explore.locator(".effect.warning")).to_contain_text("Nothing moves")
        assert moved_blocks() == 0
        explore.locator("input.blocks").fill("195")
        expect(explore.locator(".effect.warning")).to_contain_text("195 of 196 blocks leaves one")
        assert moved_blocks() is None
        explore.locator("input.blocks").fill("120")
        assert moved_blocks() == 76 and sent_pictures(page) == []


def test_the_presets_are_the_experiments_rows_and_results():
    rows = [row for row in ROWS if row.paper]
    results = (json.loads(row.result_files(ROOT / "benchmarks/table1")[0].read_text()) for row in rows)
    assert list(PRESETS) == [
        (row.title, row.fixed_blocks, row.fixed_pixels, pytest.approx(result["accuracy"], abs=5e-4), row.paper)
        for row, result in zip(rows, results, strict=True)
    ]
