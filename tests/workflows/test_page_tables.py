"""The Predict, Study, Tables and Modes tabs, and whether every tab can be read."""

import json
import math
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from ppml_hf import PpmlError, TableModel
from ppml_hf.privacy import protection
from ppml_hf.privacy.owner.gaussian import DEFAULT_DELTA, rho_of
from ppml_hf.privacy.owner.ledger import Ledger
from ppml_hf.serving.owner.remote import Remote
from ppml_hf.workflows.forecast.dry_run import Trial
from ppml_hf.workflows.space import simulations
from ppml_hf.workflows.space.assets import render
from ppml_hf.workflows.space.page import MOST_SIMULATIONS, TABLE_SETTINGS, Simulator
from ppml_hf.workflows.space.runs import RUNS, Simulation
from ppml_hf.workflows.space.simulations import SCHEMA, compare, counting_round, simulate_study
from tests.support.browser import PROGRAMS, drop, open_tab, visiting
from tests.support.calculators import ROWS
from tests.support.samples import ROOT

pytestmark = pytest.mark.slow
LEGIBILITY = (ROOT / "tests/support/legibility.js").read_text()


@pytest.fixture
def page(request, browser, survival_url):
    with visiting(browser(getattr(request, "param", "chromium")), survival_url) as page:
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
    panel.get_by_label("Age").fill("75")
    panel.get_by_label("sex").select_option(label="female")
    panel.get_by_label("crp").fill("12,5")
    panel.get_by_label("ward").select_option("East")
    panel.get_by_label("Site").select_option("north")
    panel.get_by_label("Time").fill("365")
    risks = 1 - model.predict_survival(calculators / "rows.csv", 365, site="north")
    expect(panel.locator(".headline")).to_have_text(f"Risk of ill within 365 days: {risks[0]:.1%}")
    expect(panel.locator(".parts tbody tr").first).to_have_text(f"Age× {math.exp(0.04 * 20 - 0.0003 * 20**2):.2f}")
    expect(panel.locator(".whose")).to_contain_text("for a person")

    drop(panel.locator(".file"), "rows.csv", ROWS.encode())
    panel.get_by_role("button", name="Show row 2 in the form").click()
    expect(panel.locator(".headline")).to_contain_text(f"{risks[1]:.1%}")
    expect(panel.locator(".file-notes")).to_contain_text("No answer for rows 4, 5")
    expect(panel.get_by_role("button", name="Show row 5")).to_have_count(0)
    download = panel.get_by_role("button", name="Download the answers")
    answers = pd.read_csv(downloaded(page, download))
    assert answers.risk[:3].tolist() == pytest.approx(risks[:3], rel=1e-5) and "id" not in answers
    panel.get_by_label("Column to copy").select_option("id")
    assert pd.read_csv(downloaded(page, download)).id[1] == "'=P2"
    assert requests == [] and asked(page, "calculator") == [{}]


@pytest.mark.parametrize("name", PROGRAMS)
def test_on_a_phone_a_doubtful_or_impossible_value_is_marked_and_gets_no_answer(browser, survival_url, name):
    with visiting(browser(name), survival_url, viewport={"width": 320, "height": 300}) as page:
        panel = open_tab(page, "Predict")
        gist, time, crp = panel.locator(".gist"), panel.get_by_label("Time"), panel.get_by_label("crp")
        for field, text, cause in [
            (crp, "-5", "crp must lie from 0 to 200 mg/L"),
            (crp, "1,825", "Write 1825 or 1,8250"),
            (time, "1,825", "could be 1825 or 1.825"),
            (time, "1.825", "could be 1825 or 1.825"),
            (time, "", "must be a number from 0 to 1000"),
        ]:
            crp.fill("12")
            expect(gist).to_contain_text("Risk of ill within 1000 days")
            field.fill(text)
            field.scroll_into_view_if_needed()
            expect(gist).to_contain_text(cause)
            expect(gist).to_be_in_viewport(ratio=0.95)
            expect(field).to_have_attribute("aria-invalid", "true")
            expect(panel.locator(".parts")).to_be_hidden()
            panel.get_by_role("button", name="Clear the form").click()
            expect(time).to_have_value("1000")
        crp.fill("NA")
        expect(gist).to_have_text("No answer yet.")


def test_the_decimal_mark_of_one_file_does_not_hold_for_the_next(page):
    panel, european = open_tab(page, "Predict"), b"born;seen;sex;crp;ward\n1970-01-01;2026-01-01;F;9,504;East\n"
    for _ in range(2):
        drop(panel.locator(".file"), "rows.csv", european)
        expect(panel.locator(".file-status.failed")).to_contain_text("could be 9504 or 9.504")
        panel.get_by_label("decimal mark").select_option(",")
        expect(panel.locator(".file-status")).to_contain_text("1 of 1 rows answered")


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
    tables = render("predict", model=model, calculator={"digest": "0"}, score=name, epsilon=name, whose="")
    facts = {"window": f"'{name}", "adapted": False, "findings": False}
    pictures = render("query", model=facts, classes=[name], demo_key="", examples=(), rebuilt="")
    assert "<img" not in tables + pictures and tables.count("&lt;img") == 8


def test_the_study_tab_scores_the_visitors_settings(page):
    panel = open_tab(page, "Study")
    expect(panel.locator(".scores")).to_contain_text("10 sites of 50 people, at ε = 1")
    expect(panel.locator(".ranking li")).to_have_count(3)
    panel.get_by_label("Sites", exact=True).fill("2")
    expect(panel.locator(".scores")).to_contain_text("2 sites of 50 people")
    expect(panel.locator(".words td")).to_have_count(2)
    expect(panel.locator(".colluder")).to_contain_text("saves no noise")
    for text in ("1", "31"):
        panel.get_by_label("Sites", exact=True).fill(text)
        expect(panel.locator(".result-status")).to_have_text("No result. Sites must be a whole number from 2 to 30.")
    assert not Ledger().account().charges


def test_a_simulated_study_of_two_sites_adds_all_the_noise_that_its_epsilon_needs(monkeypatch):
    scales, noise_of = [], Trial.noise

    def watched(trial, shared=True):
        scales.append((noise := noise_of(trial, shared)).scale(1, 1))
        assert [len(site) for site in trial.sites] == [50, 50]
        return noise

    monkeypatch.setattr(Trial, "noise", watched)
    simulate_study(2, 50, 1).advance()
    needed = 1 / math.sqrt(2 * rho_of(1, DEFAULT_DELTA))
    assert scales == pytest.approx([math.sqrt(2) * needed, needed, needed])


def test_among_ten_sites_a_study_does_better_than_separate_summaries():
    simulation = simulate_study(10, 50, 1)
    for _ in range(3):
        simulation.advance()
    plain, study, separate = (scores.mean for scores in simulation.scores.values())
    assert plain + 0.02 > study > separate + 0.03


def test_chance_is_not_shown_as_a_lesson():
    simulation = simulate_study(2, 20, 1)
    while not simulation.is_finished:
        simulation.advance()
    assert len(set(simulation.scores["No privacy"].runs)) == RUNS
    assert "40 people are too few" in simulation.shown()["html"]


def test_a_request_costs_one_run_and_a_finished_simulation_waits_for_nobody(monkeypatch):
    runs, started, may_end = [], threading.Event(), threading.Event()

    def run(epsilon):
        runs.append(epsilon)
        if epsilon == 2:
            started.set()
            assert may_end.wait(60)
        return {"A summary": 0.9}

    def simulation(epsilon, spend):
        example = {"comparison": compare(epsilon, spend), "schema": SCHEMA}
        return Simulation("comparison", example, lambda generator: run(epsilon))

    def ask(epsilon):
        return simulator.answer("compare_tables", TABLE_SETTINGS, {"epsilon": epsilon, "spend": "one"})

    monkeypatch.setattr(simulations, "compare_tables", simulation)
    simulator = Simulator()
    assert [ask(1)["finished"] for _ in range(RUNS)][-2:] == [False, True]
    with ThreadPoolExecutor() as visitors:
        slow = visitors.submit(ask, 2)
        assert started.wait(60) and ask(1)["finished"] and not slow.done()
        may_end.set()
    assert runs == [1] * RUNS + [2]


def test_a_sites_message_looks_random_and_the_masks_cancel_in_the_sum():
    first, second = (counting_round(10, 50, 1e4) for _ in range(2))
    assert first.total == pytest.approx(first.truth, abs=1) and sum(first.truth) == 500
    assert first.exact == second.exact and len({word[:12] for word in first.words + second.words}) == 4


def test_the_comparison_is_computed_and_charges_nothing():
    weak, strong = compare(16, "split"), compare(0.1, "one")
    scores = simulations.compare_tables(16, "split").run(np.random.default_rng(0))
    assert scores["No privacy"] > 0.9 and scores["A summary"] > 0.85
    for plain, noised in zip(strong.plain, strong.noised, strict=True):
        assert sum(noised[column.name] is not None for column in SCHEMA.sensitive) == 1
        assert all(noised[name] == plain[name] for name in ("mean texture", "diagnosis"))
    noisy, exact = (np.array([getattr(counts, side) for counts in weak.bins]) for side in ("noisy", "exact"))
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
    assert {request["epsilon"] for request in asked(page, "compare_tables")} == {1, 0.5}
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


def test_the_way_of_spending_changes_only_when_the_visitor_chooses(page):
    panel = open_tab(page, "Tables")
    for epsilon, default in ((9.7, "one"), (9.8, "split")):
        panel.get_by_label("ε per row").fill(str(epsilon))
        expect(panel.locator(".spending")).to_contain_text(f"that is --spend {default}")
        expect(panel.locator(".scores")).to_contain_text(f"ε = {epsilon}")
        expect(panel.locator(".noise")).to_contain_text(f"({math.sqrt(2) / epsilon:.0%})")
    panel.get_by_label("Noised rows spend it").select_option("split")
    expect(panel.locator(".noise")).to_contain_text(f"({3 * math.sqrt(2) / 9.8:.0%})")


def test_abandoned_requests_leave_the_line(page, survival_url):
    panel = open_tab(page, "Study")
    box = panel.get_by_label("ε per person")
    for step in range(3 * MOST_SIMULATIONS):
        box.fill(f"{2 + step / 10:g}")
        with page.expect_request("**/simulate_study"):
            box.press("Enter")
    request = {"epsilon": 3, "spend": "one"}
    other = httpx.post(f"{survival_url}gradio_api/run/compare_tables", json={"data": [request]}, timeout=60)
    assert "answer" in other.json()["data"][0]
    expect(panel.locator(".scores")).to_contain_text(f"ε = {2 + step / 10:g}")


def test_the_demos_refuse_what_their_page_never_sends(survival_url):
    with Remote.connect(survival_url) as remote:
        for request in (None, {}, {"epsilon": "1"}, {"epsilon": True}, {"epsilon": 1e9}):
            with pytest.raises(PpmlError, match=r"from 0\.1 to 16"):
                remote.ask("compare_tables", request, str)
        with pytest.raises(PpmlError, match="`spend`, one of one, split"):
            remote.ask("compare_tables", {"epsilon": 1, "spend": ["one"]}, str)
        with pytest.raises(PpmlError, match="`sites`"):
            remote.ask("simulate_study", {"sites": 2.5, "people": 50, "epsilon": 1}, str)


def test_one_tab_compares_all_modes_in_the_shared_words(page):
    panel = open_tab(page, "Modes")
    wordings = panel.locator(".protects").all_inner_texts()
    assert wordings == [protection.STUDY, protection.SUMMARY, protection.TABLES, protection.PICTURES]
    expect(panel.locator(".queries dt")).to_have_count(3)
    expect(panel.locator(".advice dt")).to_contain_text(["One hospital", "Two hospitals", "validate"])
    expect(panel.locator(".hospital code")).to_contain_text(["by_site: true", "min_sites"])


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
