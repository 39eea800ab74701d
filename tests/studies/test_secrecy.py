"""What the provider can learn from the messages, alone or with colluders, whatever it asks."""

import itertools
import math
import shutil

import msgspec
import numpy as np
import pytest
from scipy import stats

from ppml_hf import PpmlError
from ppml_hf.privacy.owner import gaussian
from ppml_hf.privacy.owner.gaussian import ExactGaussian, SharedGaussian, rho_of
from ppml_hf.storage.records import checked
from ppml_hf.studies import messages
from ppml_hf.studies.owner import masking, member
from ppml_hf.studies.owner.cohort import holding_out
from ppml_hf.studies.owner.state import State
from ppml_hf.studies.signing import signing_key, study_keygen
from tests.studies.toy import NAMES, UNIT, Above, Count, Numbers

WIDE = [Count(bins=1000, share=0.5)]


def looks_uniform(words):
    """Each of a word's eight bytes takes all values alike. Uniform words fail this once in 10⁹ times."""
    columns = np.ascontiguousarray(words).view(np.uint8).reshape(-1, 8).T
    return all(stats.chisquare(np.bincount(column // 16, minlength=16)).pvalue > 1e-10 for column in columns)


def state_of(trial, site):
    return checked(next(trial.home(site).rglob("state.json")).read_bytes(), State, "state")


def test_the_sum_is_the_total_with_the_noise_that_was_told(consortium):
    trial = consortium()
    ((total,),) = trial.complete(WIDE)
    errors = total.values - np.bincount(np.concatenate(list(trial.data.values())), minlength=1000)
    assert total.noise == pytest.approx(ExactGaussian(4).scale(1, 0.5) * math.sqrt(3 / 2), rel=1e-6)
    assert errors.std() == pytest.approx(total.noise, rel=0.15) and abs(errors.mean()) < 0.2 * total.noise


def test_any_proper_subset_of_the_messages_looks_uniform(consortium):
    trial = consortium(NAMES)
    trial.complete(WIDE)
    words = [trial.words(1, site) for site in NAMES]
    subsets = [subset for size in (1, 2, 3) for subset in itertools.combinations(words, size)]
    assert all(looks_uniform(sum(subset)) for subset in subsets)
    assert all(looks_uniform(first - second) for first, second in itertools.combinations(words, 2))
    assert not looks_uniform(sum(words))


def test_no_mask_is_used_in_two_rounds_or_two_runs(consortium):
    trial = consortium()
    trial.complete(WIDE, WIDE)
    first, second = trial.words(1, "east"), trial.words(2, "east")
    for folder in (trial.exchange, *trial.root.glob("site*/studies"), *trial.root.glob("*.joined")):
        shutil.rmtree(folder)
    trial.complete(WIDE)
    assert looks_uniform(first - second) and looks_uniform(first - trial.words(1, "east"))
    assert trial.rho("east") == pytest.approx(1.5 * rho_of(4, 1e-6))  # a lost state pays again


def honest_noise(trial, question):
    """The sum, less the exact total and all that the colluders know of their own, as a multiple of σ."""
    ((total,),) = trial.complete([question])
    left = total.values * UNIT
    for place, site in enumerate(trial.names):
        if place < trial.study.colluders:
            state, (part,) = state_of(trial, site), messages_of(trial, site).parts
            secrets = masking.pair_secrets(state.secret, state.agreed.keys)
            mask = masking.masked(np.zeros(part.size, np.int64), place, secrets, state.turns[1].asked, [part])
            left -= (trial.words(1, site) - np.frombuffer(mask, "<u8")).view("<i8")
        else:
            left -= Numbers(np.array(trial.data[site])).answer([question])[0].values
    return left.std() / ExactGaussian(4).scale(UNIT, question.share)


def messages_of(trial, site):
    key = signing_key(trial.key(site)).public_key()
    return messages.opened(trial.path(1, site).read_bytes(), messages.Reply, key)[0]


@pytest.mark.parametrize("colluders", [0, 1, 3])
def test_the_noise_less_the_colluders_own_is_the_full_sigma(consortium, colluders):
    found = honest_noise(consortium(NAMES, colluders=colluders), Count(bins=4000, share=1))
    assert found == pytest.approx(1, abs=0.07)  # six standard errors


def test_a_share_that_forgets_the_colluders_would_be_caught(consortium, monkeypatch):
    monkeypatch.setattr(member, "SharedGaussian", lambda *terms: SharedGaussian(*terms[:3], colluders=0))
    assert honest_noise(consortium(NAMES, colluders=2), Count(bins=4000, share=1)) < 0.93


def test_the_distance_from_one_discrete_gaussian_is_counted(monkeypatch):
    zeros = np.zeros(4, np.int64)
    assert SharedGaussian(400, 1e-6, 100, 1).scale(1, 1) == 3 * 10  # no share is too coarse
    monkeypatch.setattr(gaussian, "LEAST_SHARE_SCALE", 0.5)
    SharedGaussian(1, 1e-6, 1, 0).add(zeros, 0.2, 1)
    with pytest.raises(RuntimeError, match="overspend"):
        SharedGaussian(1, 1e-6, 10, 1).add(zeros, 0.6, 1)


def test_nothing_but_the_words_depends_on_the_data(consortium):
    trial = consortium()
    trial.data = {"east": [], "north": [0] * 20, "south": list(range(5000))}
    trial.complete([Count(share=0.5), Above(10**6, share=0.1)])
    assert len({messages_of(trial, site).parts for site in trial.names}) == 1
    assert len({trial.path(1, site).stat().st_size - len(site) for site in trial.names}) == 1


def test_sites_that_are_shown_different_questions_give_nothing_that_sums(consortium, tmp_path):
    trial = consortium()
    trial.join_all()
    shutil.copytree(trial.exchange, aside := tmp_path / "aside")
    trial.ask(1, WIDE)
    trial.ask(1, [Count(bins=1000, share=0.5 + 1e-15)], aside)  # the same noise, and the same shape
    trial.join("east", exchange=aside), trial.join("north"), trial.join("south")
    assert looks_uniform(trial.words(1, "east", aside) + trial.words(1, "north") + trial.words(1, "south"))

    trial.ask(2, WIDE)
    shutil.copy(trial.path(2), aside)  # the same questions now, after different ones
    with pytest.raises(PpmlError, match="do not follow"):
        trial.join("east", exchange=aside)


def test_sites_that_add_different_noise_give_nothing_that_sums():
    keys = [bytes([number]) * 32 for number in (1, 2)]
    secrets = [masking.pair_secrets(own, list(map(masking.exchange_key, keys))) for own in keys]
    zeros, parts = np.zeros(1000, np.int64), [messages.Part((1000,), noise, 1.0) for noise in (5.0, 4.0)]
    sent = [masking.masked(zeros, place, secrets[place], "00" * 32, [parts[place]]) for place in (0, 1)]
    assert looks_uniform(sum(np.frombuffer(words, "<u8") for words in sent))


def rewritten_hello(trial, site, signer=None, **changes):
    key = signing_key(trial.key(site))
    hello = messages.opened(trial.path(0, site).read_bytes(), messages.Hello, key.public_key())[0]
    return messages.sealed(msgspec.structs.replace(hello, **changes), signing_key(signer) if signer else key)


def test_a_colluder_who_copies_a_key_cancels_no_mask(consortium):
    trial = consortium()
    trial.join_all()
    copied = masking.exchange_key(state_of(trial, "east").secret)
    trial.path(0, "south").write_bytes(rewritten_hello(trial, "south", key=copied))
    trial.ask(1, WIDE)
    trial.join("north")  # between the two, so it adds the one mask and subtracts the other
    assert looks_uniform(trial.words(1, "north"))


@pytest.mark.parametrize(
    "roster", ["short", "invented", "repeated", "other study", "other rho", "tiny rho", "weak key", "own old"]
)
def test_a_roster_that_the_sites_did_not_sign_gets_no_answer(consortium, roster):
    trial = consortium()
    trial.join_all()
    east, north, south = (trial.path(0, site).read_bytes() for site in trial.names)
    study_keygen("provider.key")
    hellos = {
        "short": (east, north),
        "invented": (east, north, rewritten_hello(trial, "south", "provider.key")),
        "repeated": (east, north, north),
        "other study": (east, north, rewritten_hello(trial, "south", after="00" * 32)),
        "other rho": (east, north, rewritten_hello(trial, "south", rho=100.0)),
        "tiny rho": (east, north, rewritten_hello(trial, "south", rho=0.999 * rho_of(4, 1e-6))),
        "weak key": (east, north, rewritten_hello(trial, "south", key=bytes(32))),
        "own old": (rewritten_hello(trial, "east", key=masking.exchange_key(bytes(range(32)))), north, south),
    }
    trial.ask(1, WIDE, hellos=hellos[roster])
    with pytest.raises(PpmlError, match="round 1 are refused"):
        trial.join("east")
    assert not trial.path(1, "east").exists() and not trial.account("east").charges


def test_a_replayed_question_gets_the_same_bytes_or_nothing(consortium):
    trial = consortium()
    trial.join_all(), trial.ask(1, WIDE), trial.join("east")
    answer, paid = trial.path(1, "east").read_bytes(), trial.rho("east")
    trial.path(1, "east").unlink()
    trial.join("east")
    assert trial.path(1, "east").read_bytes() == answer

    shutil.copy(trial.path(1), trial.path(2))
    with pytest.raises(PpmlError, match="do not follow"):
        trial.join("east")
    trial.path(1, "east").unlink()
    trial.ask(1, [Count(share=0.1)])
    with pytest.raises(PpmlError, match="never answered twice"):
        trial.join("east")
    assert not list(trial.exchange.glob("*.0[12]-from-*")) and trial.rho("east") == paid


def test_a_replayed_answer_is_not_summed(consortium, caplog):
    trial = consortium()
    trial.join_all(), trial.provide(WIDE, WIDE), trial.join_all(), trial.provide(WIDE, WIDE), trial.join_all()
    shutil.copy(trial.path(1, "north"), trial.path(2, "north"))
    with caplog.at_level("INFO", "ppml_hf"):
        assert trial.provide(WIDE, WIDE).awaited == ("north",)
    assert "02-from-north.msg: it answers other questions" in caplog.text


@pytest.mark.parametrize(
    ("questions", "changes", "reason"),
    [
        ([Count(share=0.3), Count(share=0.3)], {}, "pass the study's ε"),
        ([Above(3, share=0.6)], {}, "pass the study's ε"),
        ([], {}, "here are none"),
        ([{"ask": "count", "share": -0.5}], {}, "share"),
        ([{"ask": "rows", "share": 0.1}], {}, "rows"),
        ([Count(bins=2**22 + 1, share=0.1)], {}, "too large"),
        ([Count(share=0.1)], {"held_out": True}, "no such round"),
    ],
)
def test_questions_past_the_budget_or_the_study_get_no_answer(consortium, questions, changes, reason):
    trial = consortium()
    trial.join_all(), trial.ask(1, [Count(share=0.5)]), trial.join("east")
    trial.ask(2, questions, **changes)
    with pytest.raises(PpmlError, match=reason):
        trial.join("east")
    assert not trial.path(2, "east").exists() and trial.rho("east") == pytest.approx(rho_of(4, 1e-6) / 2)


def test_held_out_people_answer_one_last_round_at_no_further_cost(consortium):
    trial = consortium(["east"], holdout=0.25)
    trial.data["east"] = [0] * 2000
    trial.join_all()
    for round, held_out in ((1, False), (2, True)):
        trial.ask(round, [Count(bins=1, share=1)], held_out=held_out)
        trial.join("east")
    training, validating = (trial.words(round, "east").view("<i8")[0] / UNIT for round in (1, 2))
    assert training + validating == pytest.approx(2000, abs=12) and validating == pytest.approx(500, abs=130)
    assert trial.rho("east") == rho_of(4, 1e-6) and trial.account("east").total == 4
    for held_out in (True, False):
        trial.ask(3, [Count(share=1e-9)], held_out=held_out)
        with pytest.raises(PpmlError, match="no such round"):
            trial.join("east")


def test_whether_a_person_is_held_out_depends_on_nobody_else():
    held_out, people = holding_out(0.2, bytes(32)), [f"P{number}" for number in range(5000)]
    sides = held_out(people)
    assert sides.mean() == pytest.approx(0.2, abs=0.02)
    assert list(held_out(["new", *people[::-3], "P0"])[1:]) == [*sides[::-3], sides[0]]
    assert (holding_out(0.2, b"another" * 4)(people) != sides).mean() > 0.25


def test_a_site_stops_on_a_noisy_vote_and_not_on_the_exact_one(consortium):
    """A provider can put the exact vote just at the limit. One person must not then decide whether the site stops."""
    study, check = consortium(epsilon=1).study, Above(0, share=0.05)
    limit = member.DEVIATIONS * math.hypot(ExactGaussian(1).scale(1, 0.05), member.CHANCE)
    for people in (math.floor(limit), math.ceil(limit)):
        (answer,) = Numbers(np.ones(people)).answer([check])
        assert 0.25 < np.mean([bool(member.fault_of(study, check, answer)) for _ in range(200)]) < 0.75


def test_sites_whose_rho_differs_in_the_sixth_digit_all_use_the_least(consortium):
    trial, least = consortium(), rho_of(4, 1e-6) * (1 - 1e-5)
    trial.join_all()
    trial.path(0, "south").write_bytes(rewritten_hello(trial, "south", rho=least))
    trial.ask(1, WIDE), trial.join_all()
    assert not looks_uniform(sum(trial.words(1, site) for site in trial.names))
    assert trial.rho("east") == least / 2


def test_the_held_out_rounds_share_one_budget_and_nothing_follows_them(consortium):
    trial = consortium(["east"], holdout=0.25)
    trial.join_all(), trial.ask(1, [Count(share=0.6)], held_out=True), trial.join("east")
    for held_out, share, reason in ((True, 0.5, "pass the study's ε"), (False, 0.1, "no such round")):
        trial.ask(2, [Count(share=share)], held_out=held_out)
        with pytest.raises(PpmlError, match=reason):
            trial.join("east")
    trial.ask(2, [Count(share=0.4)], held_out=True)
    assert trial.join("east").round == 2


class Fragile:
    """A score that fails for one person's data, as that of a model with huge coefficients can."""

    def __init__(self, numbers):
        self.numbers, self.person_numbers = numbers, np.arange(len(numbers))
        self.time = None

    @property
    def scores(self):
        if 351 in self.numbers:
            raise ValueError("Input contains NaN.")
        return {"auc": 0.75}


@pytest.mark.parametrize("number", [100, 351])
def test_a_sites_own_score_waits_for_the_end_and_changes_nothing_that_shows(consortium, monkeypatch, caplog, number):
    caplog.set_level("INFO", "ppml_hf")
    monkeypatch.setattr(Numbers, "exact", property(lambda site: Fragile(site.numbers)))
    trial = consortium(["east"], holdout=0.5)
    trial.data["east"] = [number] * 60
    trial.join_all(), trial.ask(1, [Count(share=1)], held_out=True)
    for _ in range(2):
        assert trial.join("east").round == 1 and "score" not in caplog.text
        trial.path(1, "east").unlink()
    trial.path(None).write_bytes(messages.sealed(messages.Ending(trial.study.digest, 1)))
    assert trial.join("east").ended
    assert ("exact score on your own held-out people" if number == 100 else "gives no score") in caplog.text
