"""The Predict, Study, Tables and Modes tabs, and whether every tab can be read."""

import json
import math
import shutil
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from ppml_hf import PpmlError, TableModel
from ppml_hf.owner.ledger import Ledger
from ppml_hf.owner.remote import Remote
from ppml_hf.public import protection
from ppml_hf.workflows.space.assets import render
from ppml_hf.workflows.space.page import MOST_SIMULATIONS
from ppml_hf.workflows.space.simulations import SCHEMA, compare, counting_round
from tests.support.browser import drop, open_tab, visiting
from tests.support.calculators import ROWS
from tests.support.samples import ROOT

pytestmark = pytest.mark.slow
LEGIBILITY = (ROOT / "tests/support/legibility.js").read_text()


@pytest.fixture
def page(browser, survival_url):
    with visiting(browser("chromium"), survival_url) as page:
        yield page


def asked(page, route):
    return [json.loads(call["body"])["data"][0] for call in page.evaluate("calls") if call["route"] == route]


def downloaded(page, control):
    with page.expect_download() as download:
        control.click()
    download.value.save_as(download.value.suggested_filename)
    return download.value.suggested_filename


def test_a_form_and_a_file_are_answered_in_the_browser_and_no_request_carries_a_value(page, calculators):
    panel, model = open_tab(page, "Predict"), TableModel.from_pretrained(calculators / "survival")
    page.wait_for_load_state("networkidle")
    requests = []
    page.on("request", lambda request: request.url.startswith("blob:") or requests.append(request.url))
    panel.get_by_label("born").fill("75")
    panel.get_by_label("sex").select_option("F")
    panel.get_by_label("crp").fill("12,5")
    panel.get_by_label("ward").select_option("East")
    panel.get_by_label("Site").select_option("north")
    panel.get_by_label("Time").fill("365")
    risks = 1 - model.predict_survival(calculators / "rows.csv", 365, site="north")
    expect(panel.locator(".headline")).to_have_text(f"Risk of ill by 365: {risks[0]:.1%}")
    expect(panel.locator(".parts tbody tr").first).to_have_text(f"born× {math.exp(0.04 * 20):.2f}")
    panel.get_by_label("crp").fill("5000")
    expect(panel.locator(".person-status.failed")).to_contain_text("Check the unit")
    expect(panel.locator(".headline")).to_be_empty()

    drop(panel.locator(".file"), "rows.csv", ROWS.encode())
    panel.get_by_role("button", name="Show row 2 in the form").click()
    expect(panel.locator(".headline")).to_contain_text(f"{risks[1]:.1%}")
    answers = pd.read_csv(downloaded(page, panel.get_by_role("button", name="Download the answers")))
    assert answers.risk.tolist() == pytest.approx(risks, rel=1e-5) and answers.id[1] == "'=P2"
    assert requests == [] and asked(page, "calculator") == [{}]


def test_the_card_shows_epsilon_and_the_validated_score_and_the_model_can_be_downloaded(page, calculators):
    card = open_tab(page, "Predict").locator(".served")
    expect(card.locator(".epsilon")).to_contain_text("ε = 1.5")
    expect(card.locator(".score")).to_contain_text("balanced accuracy 71")
    shutil.unpack_archive(downloaded(page, card.get_by_role("button", name="Download the model")), "model")
    models = map(TableModel.from_pretrained, ("model", calculators / "survival"))
    assert np.array_equal(*(model.predict_survival(calculators / "rows.csv", 99) for model in models))


def test_a_model_of_rows_stays_on_the_server_and_its_schema_serves_for_a_query(browser, run, url, clinics):
    with visiting(browser("chromium"), url) as page, Remote.connect(url) as remote:
        card = open_tab(page, "Predict").locator(".served")
        expect(card).to_contain_text("cannot be handed out")
        assert remote.ask("calculator", {}, str) == "{}"
        downloaded(page, card.get_by_role("link", name="Download its schema"))
        command = card.locator(".command").inner_text()
    Path("rows.csv").write_bytes((clinics / "clinic0.csv").read_bytes())
    assert len(run(*command.split()[1:]).out.split()) == 120


def test_a_models_names_stay_text(calculators):
    name, model = '<img src=x>"', TableModel.from_pretrained(calculators / "histograms")
    columns = (replace(model.schema.columns[1], name=f"{name} column", values=(name, "b")),)
    model = replace(
        model, schema=replace(model.schema, label=name, classes=(name, "b"), positive=None, columns=columns)
    )
    tables = render("predict", model=model, digest="0", score=name, epsilon=name)
    facts = {"window": f"'{name}", "adapted": False, "findings": False}
    pictures = render("query", model=facts, classes=[name], demo_key="", examples=(), rebuilt="")
    assert "<img" not in tables + pictures and tables.count("&lt;img") == 8


def test_the_study_tab_scores_the_visitors_settings(page):
    panel = open_tab(page, "Study")
    expect(panel.locator(".scores")).to_contain_text("10 sites of 50 people, at ε = 1")
    plain, study, separate = (int(text.partition("%")[0]) for text in panel.locator(".ranking b").all_inner_texts())
    assert plain + 2 >= study > separate + 3
    panel.get_by_label("Sites", exact=True).fill("2")
    expect(panel.locator(".scores")).to_contain_text("2 sites of 50 people")
    expect(panel.locator(".words td")).to_have_count(2)
    assert not Ledger().account().charges


def test_a_sites_message_looks_random_and_the_masks_cancel_in_the_sum():
    first, second = (counting_round(10, 50, 1e4) for _ in range(2))
    assert first.total == pytest.approx(first.truth, abs=1) and sum(first.truth) == 500
    assert first.exact == second.exact and len({word[:12] for word in first.words + second.words}) == 4


def test_the_comparison_is_computed_and_charges_nothing():
    weak, strong = compare(16), compare(0.1)
    assert weak.scores["No privacy"].mean > 0.9 and weak.scores["A summary"].mean > 0.85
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
    assert [request["epsilon"] for request in asked(page, "compare_tables")] == [1, 0.5]
    # One column gets all of ε, and Laplace noise of scale b has the deviation √2·b.
    expect(panel.locator(".noise")).to_contain_text(f"({math.sqrt(2) / 0.5:.0%})")
    expect(panel).to_contain_text("The blanks are on purpose")
    for text in ("", "many", "17"):
        box.fill(text)
        box.press("Enter")
        expect(error).to_contain_text("from 0.1 to 16")
        assert scores.count() == 0
    box.fill("0,5")
    expect(scores).to_contain_text("ε = 0.5")


def test_abandoned_requests_leave_the_line(page, survival_url):
    panel = open_tab(page, "Study")
    box = panel.get_by_label("ε per person")
    for step in range(3 * MOST_SIMULATIONS):
        box.fill(f"{2 + step / 10:g}")
        with page.expect_request("**/simulate_study"):
            box.press("Enter")
    other = httpx.post(f"{survival_url}gradio_api/run/compare_tables", json={"data": [{"epsilon": 1}]}, timeout=60)
    assert "answer" in other.json()["data"][0]
    expect(panel.locator(".scores")).to_contain_text(f"ε = {2 + step / 10:g}")


def test_the_demos_refuse_what_their_page_never_sends(survival_url):
    with Remote.connect(survival_url) as remote:
        for request in (None, {}, {"epsilon": "1"}, {"epsilon": True}, {"epsilon": 1e9}):
            with pytest.raises(PpmlError, match=r"from 0\.1 to 16"):
                remote.ask("compare_tables", request, str)
        with pytest.raises(PpmlError, match="`sites`"):
            remote.ask("simulate_study", {"sites": 2.5, "people": 50, "epsilon": 1}, str)


def test_one_tab_compares_all_modes_in_the_shared_words(page):
    panel = open_tab(page, "Modes")
    wordings = panel.locator(".protects").all_inner_texts()
    assert wordings == [protection.STUDY, protection.SUMMARY, protection.TABLES, protection.PICTURES]
    expect(panel.locator(".queries dt")).to_have_count(3)


@pytest.mark.parametrize(("width", "theme"), [(320, "dark"), (800, "light")])
def test_every_tab_can_be_read_and_touched(browser, url, guarded_url, survival_url, world, width, theme):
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
        check(open_tab(page, "Predict"))

        page.goto(survival_url)
        predict = open_tab(page, "Predict")
        drop(predict.locator(".file"), "rows.csv", ROWS.encode())
        predict.get_by_role("button", name="Show row 2").click()
        check(predict.locator(".parts"))
        check(open_tab(page, "Study").locator(".words"))
        tables = open_tab(page, "Tables")
        tables.get_by_label("ε per row").fill("0.1")  # the widest numbers
        check(tables.get_by_text("at ε = 0.1").first)
        check(open_tab(page, "Modes"))
