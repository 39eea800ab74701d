"""The picture tabs in real browsers: what is on screen belongs together, and a message names its cause."""

import base64
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from ppml_hf import Key
from ppml_hf.owner.encrypted.cipher import encrypt_pixels
from ppml_hf.public.pictures.pixels import plain_pixels
from ppml_hf.workflows.space.demo_key import DEMO_KEY_ID
from ppml_hf.workflows.space.demo_model import DEMO_KEY
from ppml_hf.workflows.space.examples import EXAMPLES
from ppml_hf.workflows.space.markup import asset
from ppml_hf.workflows.space.presets import PRESETS
from ppml_hf.workflows.table1.rows import ROWS
from tests.support.app import serving
from tests.support.browser import PLAIN_HOST, PROGRAMS, open_tab, sent_pictures, shown_pixels, visiting
from tests.support.samples import ROOT, SIZE, photos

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
        query.choose("picture", photo())
        query.refused(query.key_status, f"is key {other.id}, but the model takes key {DEMO_KEY_ID}")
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
    assert [own.input_value() for own in query.panel.locator("input[type=file]").all()] == ["", ""]

    page.evaluate("held.push('classify_picture')")
    query.choose("picture", "photo.png")
    page.wait_for_function("calls.filter(({ route }) => route === 'classify_picture').length === 2")
    Path("cut.key").write_text((world / "owner.key").read_text()[:50])
    query.choose("key", "cut.key")
    query.refused(query.key_status, "cut short")
    page.evaluate("() => { release(); return new Promise((resume) => setTimeout(resume, 500)); }")
    query.refused(query.key_status, "cut short")
    assert query.shown("encrypted") is None

    query.choose("key", world / "owner.key")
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
    page.get_by_role("button", name="Try again").click()
    assert len(query.answer()) == 2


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
    query.page.get_by_role("button", name="Reload").click()
    expect(query.key_status).to_contain_text("No key yet")


def test_a_login_can_be_ended_and_its_end_is_named(browser, guarded_url, world):
    def sign_in(page):
        page.get_by_label("username").fill("ward")
        page.get_by_label("password").fill("open sesame")
        page.get_by_role("button", name="Login").click()
        query = Query(page)
        query.choose("key", world / "owner.key")
        return query

    with visiting(browser("chromium"), guarded_url) as page, visiting(browser("chromium"), guarded_url) as colleague:
        query, other = sign_in(page), sign_in(colleague)
        cookies = page.context.cookies()
        with page.context.new_page() as second_tab:
            second_tab.goto(guarded_url)
            second_tab.get_by_role("link", name="Sign out").click()
            expect(second_tab.get_by_label("password")).to_be_visible()
        page.context.add_cookies(cookies)  # the server has forgotten them too
        query.choose("picture", photo())
        other.choose("picture", "photo.png")
        query.refused(query.answer_status, "Your login has ended")
        assert len(other.answer()) == 2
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
        expect(explore.locator(".setting.warning")).to_contain_text("Nothing moves")
        assert moved_blocks() == 0
        explore.locator("input.blocks").fill("195")
        expect(explore.locator(".setting.warning")).to_contain_text("195 of 196 blocks leaves one")
        assert moved_blocks() is None
        explore.locator("input.blocks").fill("120")
        assert moved_blocks() == 76 and page.evaluate("calls") == []


def test_the_presets_are_the_experiments_rows_and_results():
    rows = [row for row in ROWS if row.paper]
    results = (json.loads(row.result_files(ROOT / "benchmarks/table1")[0].read_text()) for row in rows)
    assert list(PRESETS) == [
        (row.title, row.fixed_blocks, row.fixed_pixels, pytest.approx(result["accuracy"], abs=5e-4), row.paper)
        for row, result in zip(rows, results, strict=True)
    ]
