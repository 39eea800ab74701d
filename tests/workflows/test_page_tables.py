"""The Tables and Modes tabs, and whether every tab can be read."""

import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from ppml_hf import PpmlError, Schema
from ppml_hf.owner.ledger import Ledger
from ppml_hf.owner.remote import Remote
from ppml_hf.public import protection
from ppml_hf.workflows.space.comparison import SCHEMA, compare
from ppml_hf.workflows.space.markup import render
from tests.support.browser import open_tab, visiting
from tests.support.samples import ROOT

LEGIBILITY = (ROOT / "tests/support/legibility.js").read_text()


@pytest.fixture
def page(browser, url):
    with visiting(browser("chromium"), url) as page:
        yield page


def asked(page):
    return [json.loads(call["body"])["data"][0] for call in page.evaluate("calls")]


def test_the_comparison_is_computed_and_charges_nothing():
    weak, strong = compare(16, "split"), compare(0.1, "one")
    assert weak.scores["No privacy"].mean > 0.9 and weak.scores["A summary"].mean > 0.85
    assert strong.scores["Noised rows"].mean < weak.scores["Noised rows"].mean
    for plain, noised in zip(strong.plain, strong.noised, strict=True):
        assert sum(noised[column.name] is not None for column in SCHEMA.sensitive) == 1
        assert all(noised[name] == plain[name] for name in ("mean texture", "diagnosis"))
    noisy, exact = (np.array([getattr(own, side) for own in weak.bins]) for side in ("noisy", "exact"))
    assert exact.sum(0).tolist() == [212, 357] and 0 < np.abs(noisy - exact).max() < 30
    assert Ledger().account().total == 0


def test_epsilon_may_be_typed_and_the_comparison_always_belongs_to_it(page):
    panel = open_tab(page, "Tables")
    box, scores, error = panel.get_by_label("ε per row"), panel.locator(".scores"), panel.locator(".failed")
    expect(scores).to_contain_text("ε = 1")
    box.fill("")
    for keystroke in "0.5":
        expect(panel.locator(".busy")).to_have_count(0)
        assert error.count() == 0 and scores.count() == 0
        box.press(keystroke)
    expect(scores).to_contain_text("ε = 0.5")
    assert [request["epsilon"] for request in asked(page)] == [1, 0.5] and scores.locator("li").count() == 4
    # Three columns share ε, and Laplace noise of scale b has the deviation √2·b.
    expect(panel.locator(".noise")).to_contain_text(f"({math.sqrt(2) * 3 / 0.5:.0%})")

    panel.get_by_role("radio", name="one:").check()
    expect(panel.get_by_role("cell", name="blank")).to_have_count(12)
    expect(panel).to_contain_text("The blanks are on purpose")
    for text in ("", "many", "17"):
        box.fill(text)
        box.press("Enter")
        expect(error).to_contain_text("from 0.1 to 16")
        assert scores.count() == 0
    box.fill("0,5")
    expect(scores).to_contain_text("ε = 0.5")
    assert error.count() == 0 and not page.get_by_text("Rebuilt without the key").is_visible()


def test_the_demo_refuses_what_its_page_never_sends(url):
    with Remote.connect(url) as remote:
        for request in (None, {}, {"epsilon": "1", "spend": "one"}, {"epsilon": 1, "spend": []}, {"epsilon": 1e9}):
            with pytest.raises(PpmlError, match=r"from 0\.1 to 16"):
                remote.ask("compare_tables", request, str)


def test_a_served_table_model_is_described_and_its_schema_serves_for_a_query(page, run, url, clinics):
    open_tab(page, "Tables")
    served = page.locator(".served")
    expect(served).to_contain_text("It predicts ill, as one of these classes: No; Yes")
    assert served.locator("td:first-child").all_inner_texts() == ["age", "sex", "marker", "ward"]
    with page.expect_download() as download:
        served.get_by_role("link", name="Download its schema").click()
    download.value.save_as(download.value.suggested_filename)
    Path("rows.csv").write_bytes((clinics / "clinic0.csv").read_bytes())
    command = served.locator("code").last.inner_text().replace("URL", url)
    assert len(run(*command.split()[1:]).out.split()) == 120


def test_a_models_names_stay_text(clinics):
    name, schema = '<img src=x>"', Schema.load(clinics / "schema.yaml").published()
    columns = (replace(schema.columns[1], name=f"{name} column", values=(name, "b")),)
    tables = render("table_model", schema=Schema(name, (name, "b"), columns), protects=name)
    pictures = render(
        "query", model={"window": f"'{name}", "adapted": False}, classes=[name], demo_key="", examples=(), rebuilt=""
    )
    assert "<img" not in tables + pictures and tables.count("&lt;img") == 5


def test_one_tab_compares_all_modes_in_the_shared_words(page):
    wordings = open_tab(page, "Modes").locator(".protects").all_inner_texts()
    assert wordings == [protection.SUMMARY, protection.TABLES, protection.SEALED, protection.PICTURES]


@pytest.mark.parametrize(("width", "theme"), [(320, "light"), (320, "dark"), (800, "light")])
def test_every_tab_can_be_read(browser, url, guarded_url, world, width, theme):
    looks = {"viewport": {"width": width, "height": 700}, "color_scheme": theme, "reduced_motion": "reduce"}
    with visiting(browser("chromium"), guarded_url, **looks) as page:

        def check(ready):
            expect(ready).to_be_visible()
            assert page.evaluate("document.body.classList.contains('dark')") == (theme == "dark")
            page.evaluate("document.getAnimations().forEach((animation) => animation.cancel())")
            assert page.evaluate(LEGIBILITY) == []

        check(page.get_by_label("password"))
        page.goto(url)
        query = open_tab(page, "Query")
        ranking = [{"label": "Pneumonoultramicroscopicsilicovolcanoconiosis, <b>late</b> stage", "score": 0.6}]
        page.evaluate("text => (replies.classify_picture = [text])", json.dumps({"data": [{"answer": ranking}]}))
        query.locator("input.key").set_input_files(world / "owner.key")
        query.locator(".example").first.click()
        check(query.get_by_text(ranking[0]["label"]))
        query.locator("input.key").set_input_files(world / "model/config.json")
        check(query.locator(".failed"))
        explore = open_tab(page, "Explore")
        explore.get_by_role("button", name="plain").click()
        check(explore.locator(".warning"))
        tables = open_tab(page, "Tables")
        tables.get_by_label("ε per row").fill("0.1")  # the widest numbers
        check(tables.get_by_text("at ε = 0.1").first)
        check(open_tab(page, "Modes"))
