"""Sites that come late, are killed, leave, or hold the wrong data or study file."""

import errno
import itertools
import os
import shutil
import stat
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

from ppml_hf import PpmlError
from ppml_hf.analyses.regression.owner import cohort as table_cohort
from ppml_hf.analyses.rounds import OutOfRounds
from ppml_hf.privacy.owner.accounts import Charge
from ppml_hf.privacy.owner.gaussian import rho_of
from ppml_hf.privacy.owner.ledger import Ledger
from ppml_hf.studies import messages
from ppml_hf.studies.exchange import Exchange
from ppml_hf.studies.mailbox import Mailbox, study_status
from ppml_hf.studies.owner.state import Journal
from ppml_hf.studies.provider.coordinator import Coordinator
from ppml_hf.studies.signing import study_keygen
from tests.studies.toy import Above, Consortium, Count, asking
from tests.support.samples import ROOT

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
    trial, opened, read = consortium(["east"]), [], table_cohort.open_cohort

    def counted(study, data, seat):
        (seat.folder / "batch").write_bytes(b"features")
        opened.append(seat.folder)
        return read(study, data, seat)

    monkeypatch.setattr(table_cohort, "open_cohort", counted)
    waiting = threading.Thread(target=trial.join, args=["east"], kwargs={"once": False}, daemon=True)
    waiting.start()
    while waiting.is_alive():
        trial.provide(*ROUNDS), waiting.join(0.02)
    assert len(opened) == 1 and not opened[0].exists() and trial.rho("east") == pytest.approx(RHO)


def test_a_key_answers_a_study_once_although_its_home_and_the_exchange_are_wiped(consortium):
    trial = consortium()
    trial.join_all(), trial.provide(*ROUNDS), trial.join("east")
    shutil.rmtree(trial.home("east")), shutil.rmtree(trial.exchange)
    for dry_run in (True, False):
        with pytest.raises(PpmlError, match="has already answered the study trial"):
            trial.join("east", dry_run=dry_run)
    assert not trial.exchange.exists()
    assert trial.join("east", trial.copy(name="second")).round == 0


def test_two_homes_that_share_a_key_do_not_both_answer(consortium, tmp_path):
    trial, aside = consortium(["east"]), tmp_path / "aside"
    trial.join("east"), trial.ask(1, ROUNDS[0])
    trial.home("east").rename("first"), trial.exchange.rename(aside)
    trial.join("east"), trial.ask(1, ROUNDS[0]), trial.join("east")
    shutil.rmtree(trial.home("east")), (tmp_path / "first").rename(trial.home("east"))
    with pytest.raises(PpmlError, match="has already answered"):
        trial.join("east", exchange=aside)
    assert not trial.path(1, "east", aside).exists()


def test_a_key_that_is_mounted_without_its_folder_does_not_join(consortium, tmp_path, monkeypatch):
    trial = consortium()
    (tmp_path / "mounts").write_text(f"36 35 98:0 /site.key {trial.key('east').resolve()} ro - ext4 /dev/sda ro\n")
    monkeypatch.setattr("ppml_hf.studies.owner.state.MOUNTS", tmp_path / "mounts")
    with pytest.raises(PpmlError, match="mount that whole folder"):
        trial.join("east")
    assert trial.join("north").round == 0


def test_a_second_study_cannot_take_the_epsilon_that_the_first_will_need(consortium):
    trial = consortium()
    trial.join_all(budget=5), trial.provide(*ROUNDS), trial.join_all()
    second = trial.copy(name="second")
    with pytest.raises(PpmlError, match=r"reserved for the study trial.*--give-up"):
        trial.join("east", second)
    with pytest.raises(PpmlError, match="reserved for the study trial"):
        Ledger(trial.home("east") / "ledger.json").charge(Charge(2))
    assert len(trial.complete(*ROUNDS)) == 3


def test_what_a_study_has_not_spent_is_freed_when_it_ends(consortium):
    trial = consortium()
    trial.join_all(budget=5), trial.complete(ROUNDS[0])
    assert trial.join("east").ended and not trial.account("east").reservations
    assert trial.join("east", trial.copy(name="second")).round == 0


def test_a_study_that_is_given_up_frees_its_epsilon_and_needs_it_back_to_go_on(consortium, run, monkeypatch):
    trial = consortium()
    trial.join_all(budget=5), trial.provide(*ROUNDS), trial.join_all(), trial.provide(*ROUNDS)
    monkeypatch.setenv("PPML_HF_HOME", str(trial.home("east")))
    assert "reserved for the study trial, that is 4" in run("ledger").out
    run("ledger", "--give-up", "trail", fails="under way: trial")
    assert "reserved" not in run("ledger", "--give-up", "trial").out
    trial.join("east", trial.copy(name="second"))
    with pytest.raises(PpmlError, match="reserved for the study second"):
        trial.join("east")
    assert trial.rho("east") == pytest.approx(0.2 * RHO)
    Ledger().give_up("second")
    assert len(trial.complete(*ROUNDS)) == 3


def test_a_planner_that_gives_up_ends_the_study_each_time_and_the_sites_keep_the_rest(consortium):
    def hopeless():
        yield [Count(share=0.1)]
        raise PpmlError("Too few people.")

    def provide():
        coordinator = Coordinator(mailbox := Mailbox(trial.study, trial.exchange), finish=False)
        mailbox.follow(itertools.chain(coordinator.open(), coordinator.ask(hopeless())), once=True)

    trial = consortium()
    trial.join_all(), provide(), trial.join_all()
    for _ in range(2):
        with pytest.raises(PpmlError, match="Too few people"):
            provide()
    assert trial.join("east").ended and not trial.account("east").reservations
    assert trial.rho("east") == pytest.approx(0.1 * RHO)


def fill_with_zeros(path):
    whole = path.read_bytes()
    path.write_bytes(bytes(len(whole)))
    return whole


def test_an_earlier_answer_that_was_filled_with_zeros_is_sent_again(consortium):
    trial = consortium()
    trial.join_all()
    for _ in range(2):
        trial.provide(*ROUNDS), trial.join_all()
    fill_with_zeros(trial.path(1, "north"))
    assert len(trial.complete(*ROUNDS)) == 3 and trial.rho("north") == pytest.approx(RHO)


def test_parties_that_keep_running_mend_their_own_files(consortium, monkeypatch):
    trial = consortium()
    trial.join_all()
    for _ in range(2):
        trial.provide(*ROUNDS), trial.join_all()

    def mended(path, wait_for_ever):
        looks, whole = itertools.count(), path.read_bytes()

        def wait(_):
            if (look := next(looks)) == 0:
                fill_with_zeros(path)
            if look > 10:
                raise Killed

        monkeypatch.setattr(Exchange, "wait", wait)
        with pytest.raises(Killed):
            wait_for_ever()
        return path.read_bytes() == whole

    assert mended(trial.path(1, "north"), lambda: trial.join("north", once=False))
    trial.provide(*ROUNDS)
    coordinator = Coordinator(mailbox := Mailbox(trial.study, trial.exchange), finish=False)
    steps = itertools.chain(coordinator.open(), coordinator.ask(asking(*ROUNDS)))
    assert mended(trial.path(3), lambda: mailbox.follow(steps, once=False))


def test_a_finished_study_refuses_new_data_and_names_the_remedy(consortium):
    trial = consortium()
    trial.complete(*ROUNDS)
    assert trial.join("east").ended
    trial.data["east"].append(1)
    with pytest.raises(PpmlError, match=r"has ended.*not this.*new `name`"):
        trial.join("east")


def test_a_dry_run_notices_an_exchange_that_cannot_be_written(consortium, monkeypatch):
    def refuse(_):
        raise PpmlError("The exchange is read-only.")

    monkeypatch.setattr(Exchange, "check_writable", refuse)
    trial = consortium()
    for dry_run in (True, False):
        with pytest.raises(PpmlError, match="read-only"):
            trial.join("east", dry_run=dry_run)
    assert not trial.account("east").reservations


@pytest.mark.parametrize(("full_from", "place"), [(0, "ledger.json"), (2, "00.msg"), (4, "state.json")])
def test_a_full_disk_is_named_and_the_study_goes_on_afterwards(consortium, full_from, place):
    trial, syncs = consortium(), itertools.count()

    def fsync(_):
        if next(syncs) >= full_from:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.MonkeyPatch.context() as patch, pytest.raises(PpmlError, match=f"no room to write .*site0.*{place}"):
        patch.setattr(os, "fsync", fsync)
        trial.join("east")
    assert len(trial.complete(*ROUNDS)) == 3


SITE = """
import sys
from ppml_hf import join_study
from ppml_hf.analyses.regression.owner import cohort as table_cohort
from tests.studies.toy import open_cohort

table_cohort.open_cohort = open_cohort
join_study(sys.argv[1], range(40), sys.argv[2], sys.argv[3])
"""


@pytest.mark.slow
def test_a_study_outlasts_one_process_that_is_killed_and_restarted_and_one_that_stays_dead(consortium):
    trial, processes = consortium(["east", "north", "south"], min_sites=2), []
    rounds = [[Count(share=0.2)]] * 5

    def start(site):
        homes = {"PPML_HF_HOME": str(trial.home(site)), "PYTHONPATH": str(ROOT)}
        command = [sys.executable, "-c", SITE, trial.file, trial.key(site), trial.exchange]
        processes.append(subprocess.Popen(command, env=os.environ | homes))

    def provide_until(is_done, **options):
        deadline = time.monotonic() + 300
        while not is_done(status := trial.provide(*rounds, **options)):
            assert time.monotonic() < deadline and processes[-1].poll() is None
            trial.join("south"), time.sleep(0.05)
        return status

    try:
        start("north"), start("east")
        provide_until(lambda status: status.round == 2)
        for process in processes:
            process.kill(), process.wait()
        start("east")
        totals = provide_until(lambda status: isinstance(status, list), without=["north"])
        assert processes[-1].wait(120) == 0
    finally:
        for process in processes:
            process.kill()
    assert totals[0][0].roster is None and totals[-1][0].roster == (0, 2)
    assert totals[-1][0].values.sum() == pytest.approx(40 + 56, abs=12 * totals[-1][0].noise)
    assert trial.rho("east") == pytest.approx(RHO) and trial.rho("north") <= 0.4 * RHO * (1 + 1e-9)
