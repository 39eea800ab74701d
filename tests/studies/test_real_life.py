"""Sites that come late, are killed, leave, or hold the wrong data or study file."""

import itertools
import shutil
import stat
import threading

import numpy as np
import pytest

from ppml_hf import PpmlError
from ppml_hf.owner.gaussian import rho_of
from ppml_hf.owner.ledger import Ledger
from ppml_hf.owner.studies import joining
from ppml_hf.owner.studies.state import Journal
from ppml_hf.public.rounds import OutOfRounds
from ppml_hf.public.studies import messages
from ppml_hf.public.studies.exchange import Exchange
from ppml_hf.public.studies.mailbox import study_status
from ppml_hf.public.studies.signing import study_keygen
from tests.studies.toy import Above, Consortium, Count

ROUNDS = [Count(share=0.2)], [Count(share=0.2), Above(100, share=0.1)], [Count(share=0.5)]
RHO = rho_of(4, 1e-6)


@pytest.fixture(autouse=True)
def said(caplog):
    caplog.set_level("INFO", "ppml_hf")
    return caplog


def test_everyone_sees_who_is_awaited_whoever_starts_first(consortium):
    trial = consortium()
    assert trial.join("south").awaited == trial.provide(*ROUNDS).awaited == ("east", "north")
    assert str(trial.join_all()[-1]) == "The study trial is in round 0, and waits for the provider."
    trial.provide(*ROUNDS)
    status = trial.join("north")
    assert status == trial.provide(*ROUNDS) == study_status(trial.file, trial.exchange)
    assert (status.round, status.awaited) == (1, ("east", "south"))
    trial.complete(*ROUNDS)
    assert trial.join("east").ended and study_status(trial.file, trial.exchange).ended
    assert len(trial.account("east").charges) == 1 and trial.account("east").total == 4


def test_a_site_shows_the_terms_and_sends_nothing_in_a_dry_run(consortium, said):
    trial = consortium()
    trial.join("east", dry_run=True)
    assert all(part in said.text for part in ("east, north, south", "ε = 4", "1 colluding", trial.study.digest[:16]))
    assert not trial.exchange.exists() and not trial.account("east").charges


class Killed(BaseException):
    pass


@pytest.mark.slow
def test_no_kill_leaves_a_message_uncharged_or_a_round_answered_twice(consortium, tmp_path):
    """The site is killed before and after each thing that it writes, in turn."""
    rounds = [Count(share=0.5)], [Count(share=0.4), Above(100, share=0.1)]
    for moment in itertools.count():
        (root := tmp_path / str(moment)).mkdir()
        trial, writes, sent = Consortium(root, ["east", "west"]), itertools.count(), {}

        def killing(write, moment=moment, writes=writes):
            def killed(*arguments):
                if next(writes) == moment:
                    raise Killed
                result = write(*arguments)
                if next(writes) == moment:
                    raise Killed
                return result

            return killed

        while not isinstance(totals := trial.provide(*rounds), list):
            trial.join("west")
            with pytest.MonkeyPatch.context() as patch:
                for kind, name in ((Ledger, "charge"), (Journal, "_write"), (Exchange, "write")):
                    patch.setattr(kind, name, killing(getattr(kind, name)))
                try:
                    trial.join("east")
                except Killed:
                    lost = True
                else:
                    lost = False
            for round, share in enumerate((0, 0.5, 1)):
                if (path := trial.path(round, "east")).exists():
                    assert sent.setdefault(round, path.read_bytes()) == path.read_bytes()
                    assert trial.rho("east") >= share * RHO * (1 - 1e-12)
                    if lost:  # a provider that has the answer can still claim that it never came
                        path.unlink()
        assert trial.rho("east") == pytest.approx(RHO) and totals[-1][0].values.sum() == pytest.approx(88, abs=40)
        if next(writes) <= moment:
            break
    assert moment > 25


def test_a_site_whose_data_has_changed_does_not_go_on(consortium):
    trial = consortium()
    trial.join_all(), trial.provide(*ROUNDS)
    trial.data["east"].append(1)  # before the first answer it may
    trial.join_all(), trial.provide(*ROUNDS)
    trial.data["east"].append(1)
    with pytest.raises(PpmlError, match="has changed since east first answered"):
        trial.join("east")
    assert not trial.path(2, "east").exists() and trial.rho("east") == pytest.approx(0.2 * RHO)
    trial.data["east"].pop()
    assert len(trial.complete(*ROUNDS)) == 3


def test_a_lost_exchange_is_filled_again_at_no_cost_but_never_for_new_data(consortium):
    trial = consortium()
    first = trial.complete(*ROUNDS)
    shutil.rmtree(trial.exchange)
    assert np.array_equal(trial.complete(*ROUNDS)[-1][0].values, first[-1][0].values)
    assert trial.rho("east") == pytest.approx(RHO)
    shutil.rmtree(trial.exchange)
    trial.data["east"].append(1)
    with pytest.raises(PpmlError, match="new `name`"):
        trial.join("east")


def test_a_lost_state_can_join_again_only_before_the_first_round(consortium):
    trial = consortium()
    trial.join("east")
    shutil.rmtree(trial.home("east"))
    trial.join_all(), trial.provide(*ROUNDS), trial.join_all()
    hello = trial.path(0, "east").read_bytes()
    shutil.rmtree(trial.home("east"))
    with pytest.raises(PpmlError, match="no record of joining"):
        trial.join("east")
    assert trial.path(0, "east").read_bytes() == hello


def test_a_lost_answer_is_not_made_again(consortium):
    trial = consortium()
    trial.join_all(), trial.provide(*ROUNDS), trial.join("east")
    trial.path(1, "east").unlink(), next(trial.home("east").rglob("01.msg")).unlink()
    with pytest.raises(PpmlError, match="never answered twice"):
        trial.join("east")


def test_the_state_is_the_owners_alone_and_one_process_uses_it(consortium, monkeypatch):
    trial = consortium()
    trial.complete(*ROUNDS)
    kept = [trial.key("east"), trial.home("east") / "studies", *(trial.home("east") / "studies").rglob("*")]
    assert len(kept) > 8 and not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in kept)
    monkeypatch.setenv("PPML_HF_HOME", str(trial.home("east")))
    with Journal.of(trial.study, "east"), pytest.raises(PpmlError, match="Another command"):
        trial.join("east")


def test_a_site_without_the_budget_or_a_listed_key_does_not_join(consortium):
    trial = consortium()
    with pytest.raises(PpmlError, match="would pass the budget"):
        trial.join("east", budget=3)
    trial.key("north").unlink(), study_keygen(trial.key("north"))
    with pytest.raises(PpmlError, match="key of no site"):
        trial.join("north")
    assert not trial.exchange.exists()


def test_a_restart_cannot_charge_a_second_account(consortium):
    trial = consortium()
    trial.join_all(), trial.provide(*ROUNDS), trial.join_all(account="lungs"), trial.provide(*ROUNDS)
    with pytest.raises(PpmlError, match="account='lungs'"):
        trial.join("east")


def test_a_different_copy_of_the_study_is_named_on_both_sides(consortium, said):
    trial = consortium()
    trial.join("east", trial.copy(epsilon=2)), trial.join("north"), trial.join("south")
    assert trial.provide(*ROUNDS).awaited == ("east",)
    assert "00-from-east.msg: it is for a different copy" in said.text
    with pytest.raises(PpmlError, match="differs from the provider's in `epsilon`"):
        trial.join("east", trial.copy(epsilon=2))
    assert len(trial.complete(*ROUNDS)) == 3


@pytest.mark.parametrize("damage", ["half", "empty", "flipped", "foreign", "oversized"])
def test_a_bad_answer_is_passed_over_by_name_and_sent_again(consortium, said, damage):
    trial = consortium()
    trial.join_all(), trial.provide(*ROUNDS), trial.join_all()
    path, other = trial.path(1, "north"), trial.path(1, "south").read_bytes()
    whole = path.read_bytes()
    flipped = whole[:-70] + bytes([whole[-70] ^ 1]) + whole[-69:]
    path.write_bytes({"half": whole[:99], "flipped": flipped, "foreign": other}.get(damage, b""))
    if damage == "oversized":
        with path.open("wb") as file:
            file.truncate(2**36)
    (trial.exchange / "notes.txt").write_text("Lunch is at one.")
    assert trial.provide(*ROUNDS).awaited == study_status(trial.file, trial.exchange).awaited == ("north",)
    assert f"Passed over {path.name}" in said.text
    trial.join("north")
    assert path.read_bytes() == whole


def test_questions_that_are_half_written_or_a_strangers_are_replaced(consortium, said):
    trial = consortium()
    trial.join_all(), trial.provide(*ROUNDS)
    whole = trial.path(1).read_bytes()
    trial.path(1).write_bytes(whole[:-9])
    assert trial.join("east").round == 0 and "01-asked.msg: it is half-written" in said.text
    trial.provide(*ROUNDS), trial.ask(1, [Count(share=1)]), trial.provide(*ROUNDS)
    assert trial.path(1).read_bytes() == whole


def test_a_provider_resumes_despite_rounding_but_not_with_other_questions(consortium):
    trial = consortium()
    trial.join_all(), trial.provide(*ROUNDS), trial.join_all()
    assert trial.provide([Count(share=0.2 + 1e-12)], *ROUNDS[1:]).round == 2
    with pytest.raises(PpmlError, match="not what this program would ask"):
        trial.provide([Count(share=0.3)])


def test_a_link_in_a_shared_folder_is_not_written_through(consortium, tmp_path):
    trial = consortium()
    trial.exchange.mkdir(), (own := tmp_path / "own.txt").write_text("mine")
    trial.path(0, "east").symlink_to(own)
    trial.join("east")
    assert own.read_text() == "mine" and trial.path(0, "east").read_bytes().startswith(messages.MAGIC)


def test_when_a_site_leaves_the_others_have_paid_only_for_what_they_answered(consortium):
    trial = consortium()
    trial.join_all(), trial.provide(*ROUNDS)
    with pytest.raises(OutOfRounds):
        trial.provide(*ROUNDS, finish=True)
    trial.join_all(), trial.provide(*ROUNDS), trial.join("east")
    assert len(trial.provide(*ROUNDS, finish=True)) == len(trial.provide(*ROUNDS)) == 1
    assert trial.join("north").ended
    assert [trial.rho(site) / RHO for site in trial.names] == pytest.approx([0.5, 0.2, 0.2])


def test_a_site_far_from_the_pool_stops_and_tells_only_its_operator(consortium):
    trial = consortium()
    trial.data["east"] = [18 * 90] * 200
    trial.join_all(), trial.provide(*ROUNDS), trial.join_all(), trial.provide(*ROUNDS)
    before = set(trial.exchange.iterdir())
    for _ in range(2):
        with pytest.raises(PpmlError, match="east stops here, because its numbers are too large"):
            trial.join("east")
    assert set(trial.exchange.iterdir()) == before and trial.rho("east") == pytest.approx(0.3 * RHO)

    asked = trial.path(2).read_bytes()
    trial.ask(2, [Above(2000, share=0.1)])  # a second look at the data, under the same round's number
    with pytest.raises(PpmlError, match="never answered twice"):
        trial.join("east")
    trial.path(2).write_bytes(asked)
    trial.join("east", accept_outlier=True)
    assert len(trial.complete(*ROUNDS)) == 3 and trial.rho("east") == pytest.approx(RHO)


def test_a_waiting_site_reads_its_data_once_and_clears_its_features(consortium, monkeypatch):
    trial, opened, read = consortium(["east"]), [], joining.open_cohort

    def counted(study, data, seat):
        (seat.folder / "batch").write_bytes(b"features")
        opened.append(seat.folder)
        return read(study, data, seat)

    monkeypatch.setattr(joining, "open_cohort", counted)
    waiting = threading.Thread(target=trial.join, args=["east"], kwargs={"once": False}, daemon=True)
    waiting.start()
    while waiting.is_alive():
        trial.provide(*ROUNDS), waiting.join(0.02)
    assert len(opened) == 1 and not opened[0].exists() and trial.rho("east") == pytest.approx(RHO)
