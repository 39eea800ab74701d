"""A study goes on without a site, from any round, and every site's promise holds among those who are left."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.lost_site import effects_after_losses
from ppml_hf import PpmlError, run_study, study_status
from ppml_hf.analyses.histograms.questions import Magnitudes
from ppml_hf.analyses.rounds import Loss, Total
from ppml_hf.analyses.sizes import Repeats, Sizes
from ppml_hf.privacy.owner.gaussian import ExactGaussian, rho_of
from ppml_hf.studies.provider.rescaling import rescaled
from tests.studies.hospitals import hospitals, patients
from tests.studies.test_secrecy import looks_uniform
from tests.studies.toy import NAMES, Above, Count, asking
from tests.support import cohorts

ROUNDS = [Count(share=0.2)], [Count(share=0.2), Above(1000, share=0.1)], [Count(share=0.25)], [Count(share=0.25)]
RHO, OTHERS = rho_of(4, 1e-6), (0, 2, 3)
pytestmark = pytest.mark.usefixtures("seeded")


@pytest.fixture
def trial(consortium):
    return consortium(NAMES, min_sites=3)


def until_north_is_lost(trial, lost, rounds=ROUNDS):
    """The others have answered the round `lost`."""
    for round in range(lost + 1):
        trial.provide(*rounds)
        trial.join_all(["north"] if round == lost else [])


@pytest.mark.parametrize("lost", [0, 1, 2, 3, 4])
def test_the_others_finish_within_their_epsilon_from_any_round(trial, lost):
    until_north_is_lost(trial, lost)
    totals = [found[0] for found in trial.complete(*ROUNDS, without=["north"])]
    answered = range(1, 4 if lost == 4 else 5)  # abandoning the last round leaves nothing to repeat it with
    assert [total.roster for total in totals] == [None if round < lost else OTHERS for round in answered]
    for total in totals:
        assert total.values.sum() == pytest.approx(160 if total.roster else 208, abs=8 * total.noise)
    assert trial.rho("east") <= RHO and study_status(trial.file, trial.exchange).without == ("north",)


def test_an_abandoned_round_stays_paid_for_and_the_later_shares_shrink_to_fit(trial):
    until_north_is_lost(trial, 1)
    totals = trial.complete(*ROUNDS, without=["north"])
    assert totals[-1][0].noise == pytest.approx(ExactGaussian(4).scale(1, 0.25 * 0.8) * math.sqrt(3 / 2), rel=1e-5)
    assert trial.rho("east") == pytest.approx(RHO)


def test_a_site_that_is_lost_after_its_answer_costs_no_round(trial):
    trial.join_all(), trial.provide(*ROUNDS), trial.join("north")
    totals = trial.complete(*ROUNDS, without=["north"])
    assert [found[0].roster for found in totals] == [None, OTHERS, OTHERS, OTHERS]
    assert study_status(trial.file, trial.exchange).round == 4


@pytest.mark.parametrize("lost", [None, 1, 2])
def test_a_round_that_takes_the_whole_budget_is_asked_in_halves_and_survives(trial, lost):
    whole = [Count(share=1)]
    if lost:
        until_north_is_lost(trial, lost, [whole])
    ((total,),) = trial.complete(whole, without=["north"] if lost else [])
    sites = 3 if lost == 1 else 4
    expected = ExactGaussian(4).scale(1, 0.5 if lost else 1) * math.sqrt(sites / (sites - 1))
    assert total.noise == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("lost", [0, 2])
def test_a_site_that_comes_back_too_late_answers_nothing_and_keeps_its_epsilon(trial, lost):
    until_north_is_lost(trial, lost)
    trial.provide(*ROUNDS, without=["north"])
    status = trial.join("north")
    assert status.ended and status.without == ("north",) and not trial.path(lost, "north").exists()
    assert trial.rho("north") == pytest.approx(0.2 * RHO if lost else 0) and not trial.account("north").reservations


def test_the_exchange_remembers_who_was_left_out_even_if_the_answer_comes_after_all(trial, tmp_path):
    until_north_is_lost(trial, 1)
    trial.join("north")
    trial.path(1, "north").rename(tmp_path / "late")
    trial.provide(*ROUNDS, without=["north"])
    (tmp_path / "late").rename(trial.path(1, "north"))
    first, again = trial.complete(*ROUNDS), trial.provide(*ROUNDS)
    assert first[0][0].roster == OTHERS and np.array_equal(first[-1][0].values, again[-1][0].values)


def test_the_provider_is_told_of_an_unknown_site_and_of_too_few(trial):
    with pytest.raises(PpmlError, match="has no site nord"):
        trial.provide(*ROUNDS, without=["nord"])
    until_north_is_lost(trial, 1)
    trial.provide(*ROUNDS, without=["north"])
    before = set(trial.exchange.iterdir())
    for without in (["north", "west"], ["west"]):
        with pytest.raises(PpmlError, match=r"leave 2 of the sites.*at least 3"):
            trial.provide(*ROUNDS, without=without)
    assert set(trial.exchange.iterdir()) == before


@pytest.mark.parametrize("roster", [(0, 2), (0, 0, 2), (0, 3, 2), (0, 2, 7), (-1, 0, 2), (0, 1, 2, 3)])
def test_a_roster_that_is_too_small_padded_or_grows_again_gets_no_answer(trial, roster):
    trial.join_all(), trial.ask(1, ROUNDS[0]), trial.ask(2, ROUNDS[0], roster=OTHERS)
    trial.ask(3, ROUNDS[0], roster=roster)
    with pytest.raises(PpmlError, match="round 3 are refused: their roster"):
        trial.join("east")
    assert trial.rho("east") == pytest.approx(0.4 * RHO)


def test_nothing_of_an_abandoned_round_is_unmasked_and_the_roster_adds_the_whole_noise(trial):
    wide = [Count(bins=4000, share=0.5)]
    trial.data = dict.fromkeys(NAMES, ())
    trial.join_all(), trial.ask(1, wide), trial.ask(2, wide, roster=OTHERS), trial.join_all(["north"])
    abandoned, repeated = ([trial.words(round, site) for site in trial.study.named(OTHERS)] for round in (1, 2))
    assert looks_uniform(sum(abandoned)) and looks_uniform(sum(abandoned) - sum(repeated))
    assert looks_uniform(sum(repeated[:2]))
    honest = sum(repeated).view("<i8").std() * math.sqrt(2 / 3)  # one of the three may collude
    assert honest == pytest.approx(ExactGaussian(4).scale(2**16, 0.5), rel=0.04)


def test_totals_over_fewer_people_are_scaled_up_class_by_class():
    planner = rescaled(asking([Sizes(share=0.1)], [Repeats(share=0.1), Magnitudes(share=0.1, column="age")]))
    next(planner), planner.send([Total(np.array([1000.0, 1000.0]), 1.0)])
    loss = Loss(0.1, Total(np.array([1000.0, 500.0]), 1.0))  # the lost site was large, and held one class
    with pytest.raises(StopIteration) as end:
        planner.send([Total(np.full((2, 3), 30.0), 1.0, OTHERS, loss), Total(np.full(2, 30.0), 1.0, OTHERS, loss)])
    by_class, together = end.value.value[1]
    assert np.allclose(by_class.values, [[30] * 3, [60] * 3], rtol=0.01) and np.allclose(together.values, 40, rtol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "side"), [("histograms", "training"), ("regression", "training"), (None, "held out")]
)
def test_a_table_study_gives_a_validated_model_that_says_whose_people_it_covers(tmp_path, run, model, side):
    trial = hospitals(tmp_path, model, NAMES[:3], people=700, holdout=0.3, min_sites=2)

    def is_lost():
        latest = max(trial.exchange.glob("*-asked.msg"))
        return b'"held_out":true' in latest.read_bytes() if side == "held out" else latest == trial.path(2)

    while not run_study(trial.file, trial.exchange, "model", once=True) and not is_lost():
        trial.join_all()
    run("study", "run", trial.file, "--exchange", trial.exchange, "--out", "model", "--once", "--without", "north")
    while not (made := run_study(trial.file, trial.exchange, "model", once=True)):
        trial.join_all(["north"])
    test = patients(2000, seed=99, ill=0.5)
    assert np.mean(made.predict(test) == test.ill) > 0.8 and "validation.json" in made.files
    assert list(json.loads(made.files["study.json"])["without"]) == ["north"]
    covered = "validation's scores do not" if side == "held out" else "Its people are in the totals up to round 1"
    assert covered in Path("model/README.md").read_text().replace("\\", "")
    assert "went on without north" in Path("model/report.html").read_text()
    assert trial.join("east").ended and trial.account("east").total <= 4


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["number", "survival"])
def test_effects_hold_the_plain_fit_whichever_round_loses_a_site_unlike_the_others(kind):
    """The site that is lost is the sickest and treats most, and only there does the treatment harm."""
    cohort = cohorts.hospitals(
        kind, confounding=1, effect=lambda rows: 2.0 * (rows.site == 9) * (rows.treated == "yes")
    )
    by_round = pd.DataFrame(effects_after_losses(cohort, 4, seed=0)).groupby("lost")
    assert len(by_round) >= 9 and by_round.undetermined.mean().max() < 0.2
    assert by_round.held.mean().mean() >= 0.95 and by_round.held.mean().min() > 0.8
