import json
import math
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from scipy.special import ndtr

from ppml_hf import PpmlError
from ppml_hf.privacy.owner.accounts import Charge
from ppml_hf.privacy.owner.ledger import Ledger, Spending
from tests.support.samples import STORED


@pytest.fixture
def sanitize(run, clinics):
    def sanitize(out, epsilon, *flags, **options):
        schema = "--schema", clinics / "schema.yaml"
        return run("table", "sanitize", clinics / "clinic0.csv", out, *schema, "--epsilon", epsilon, *flags, **options)

    return sanitize


def test_the_budget_is_remembered_and_never_passed(run, sanitize):
    sanitize("a", 0.1, "--budget", 0.3)
    sanitize("b", 0.1)
    assert "ε = 0.3 in total" in sanitize("c", 0.1).out
    sanitize("d", 0.1, fails="budget")
    assert not Path("d").exists()
    sanitize("d", 5, "--account", "other people")
    assert "0.3 in total of a budget of 0.3" in run("ledger").out


def test_a_dry_run_and_a_refused_command_spend_nothing(sanitize):
    outcome = sanitize("a", 1, "--dry-run")
    assert "with no noise: marker, ward" in outcome.out and "(141%)" in outcome.out and not Path("a").exists()
    for epsilon in (0, -1, "nan", "inf"):
        sanitize("a", epsilon, fails="positive")
    Path("a").write_text("mine")
    sanitize("a", 1, fails="already exists")
    assert not Ledger().accounts()


@pytest.mark.slow
def test_processes_that_charge_at_once_lose_no_charge_and_pass_no_budget():
    script = "from ppml_hf.privacy.owner.ledger import *\n"
    script += "for _ in range(40): Spending(budget=100).charge(Charge(1, 'x')); print()"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    processes = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(4)]
    assert sum(len(process.communicate()[0].splitlines()) for process in processes) == 100 == Ledger().account().total


@pytest.mark.parametrize("text", ["", "[]", '{"version": 1}', '{"version": 1, "accounts": {"a": {"charges": [{}]}}}'])
def test_a_damaged_ledger_is_never_started_afresh(text):
    ledger = Ledger()
    ledger.charge(Charge(1, "x"))
    ledger.path.write_text(text)
    with pytest.raises(PpmlError, match="damaged"):
        ledger.charge(Charge(1, "x"))
    assert ledger.path.read_text() == text


def test_a_budget_binds_once_a_real_command_names_it_and_a_dry_run_stores_none(sanitize):
    assert "budget was not stored" in sanitize("a", 1, "--budget", 5, "--dry-run").out
    assert not Ledger().path.exists()
    sanitize("a", 4, "--budget", 2, fails="would pass the budget")
    sanitize("a", 3, fails="budget of 2")


def test_another_spelling_is_no_fresh_account(sanitize):
    sanitize("a", 1, "--account", "Ward A", "--budget", 1)
    sanitize("b", 1, "--account", " ward  a", fails="'Ward A' has spent ε = 1")


def test_a_column_that_left_with_noise_is_refused_in_the_clear():
    Spending().charge(Charge(1, covered=("age",), clear=("ill",)))
    with pytest.raises(PpmlError, match="released Age with noise before"):
        Spending().check(Charge(1, clear=("Age", "ill")))


def test_the_ledger_shows_what_left_in_the_clear(run, sanitize):
    sanitize("a", 3)
    assert "No ε covers what left in the clear: marker, ward, ill" in run("ledger").out
    account = json.loads(run("ledger", "--json").out)["accounts"]["default"]
    first = account["charges"][0]
    assert account["epsilon"] == 3 and "ward" in account["clear"] and "age" in first["covered"]
    assert (first["kind"], first["unit"], first["delta"]) == ("table", "row", 0)
    assert first["id"] == json.loads(Path("a/release.json").read_text())["id"]
    run("ledger", "--account", "nobody", fails="default")


def test_a_version_1_ledger_is_read_unchanged_and_migrates_whole():
    ledger = Ledger(shutil.copy(STORED / "v1/home/ledger.json", "ledger.json"))
    stored, before = ledger.path.read_bytes(), ledger.account()
    assert [(c.epsilon, c.what, c.time) for c in before.charges] == [
        (c["epsilon"], c["what"], c["time"]) for c in json.loads(stored)["accounts"]["default"]["charges"]
    ]
    assert {(c.kind, c.unit) for c in before.charges} == {("table", "row"), ("sealed", "picture")}
    assert "do not record which columns" in str(before) and ledger.path.read_bytes() == stored
    after = ledger.charge(Charge(1, "a summary", 1e-6, "person"))
    assert json.loads(ledger.path.read_text())["version"] == 3 and ledger.account() == after
    assert (after.charges[:-1], after.budget, after.total, after.delta) == (before.charges, 20, 13, 1e-6)


def test_version_1_accounts_that_differ_in_case_merge_under_the_smaller_budget():
    accounts = {name: {"budget": budget, "charges": [{"epsilon": 2}]} for name, budget in (("A", 5), ("a", None))}
    Path("ledger.json").write_text(json.dumps({"version": 1, "accounts": accounts}))
    (account,) = Ledger("ledger.json").accounts().values()
    assert (account.total, account.budget) == (4, 5)


def test_a_stored_version_2_ledger_opens():
    account = Ledger(STORED / "v2/ledger/ledger.json").account("trial")
    assert (account.total, account.delta, account.budget, account.clear) == (3, 1e-6, 8, ["ward", "ill"])


SUMMARY = Charge(1, "a summary", 1e-6, "person")


def test_summaries_add_up_by_rho_so_a_budget_of_4_holds_twelve():
    spending = Spending(budget=4)
    totals = [float(spending.charge(SUMMARY).total) for _ in range(12)]
    assert (totals[0], totals[3]) == (1, pytest.approx(2.11, abs=0.01))
    with pytest.raises(PpmlError, match="would pass the budget"):
        spending.charge(SUMMARY)


def test_the_total_is_never_below_the_true_loss_of_that_much_gaussian_noise():
    for _ in range(5):
        account = Ledger().charge(SUMMARY)
    epsilon, shift = float(account.total), math.sqrt(2 * sum(charge.rho for charge in account.charges))
    delta = ndtr(shift / 2 - epsilon / shift) - math.exp(epsilon) * ndtr(-shift / 2 - epsilon / shift)
    assert account.delta / 20 < delta <= account.delta


def test_an_account_has_a_budget_and_a_cap_on_delta_before_anyone_sets_them(run):
    for charge, cause in ((Charge(8.1), "budget of 8"), (Charge(1, delta=1e-3), "above the cap")):
        with pytest.raises(PpmlError, match=cause):
            Spending().charge(charge)
    run("ledger", "--delta-cap", 1e-3)
    assert Spending().charge(Charge(1, delta=1e-3)).delta == 1e-3


def test_only_the_ledger_command_raises_a_budget(run, sanitize):
    sanitize("a", 1, "--budget", 1)
    sanitize("b", 1, "--budget", 2, fails="ppml-hf ledger --budget")
    with pytest.raises(PpmlError, match="would raise"):
        Ledger().set_budget(2)
    assert "of a budget of 2" in run("ledger", "--budget", 2).out
    sanitize("b", 1)


def test_a_stored_charge_with_a_lax_delta_counts_for_more_not_less():
    accounts = {"default": {"budget": None, "charges": [{"epsilon": 1, "what": "a summary", "delta": 0.01}]}}
    Path("ledger.json").write_text(json.dumps({"version": 2, "accounts": accounts}))
    account = Ledger("ledger.json").account()
    assert account.delta == 1e-5 and account.total > 1.9


def test_a_study_pays_once_for_the_rounds_that_it_has_answered():
    for share in (0.25, 1, 1, 0.25):
        account = Ledger().charge(replace(SUMMARY, id="run", rho=SUMMARY.rho * share))
    assert (len(account.charges), account.total) == (1, 1)


def test_two_homes_that_link_to_one_ledger_share_its_budget():
    Ledger("shared.json").set_budget(1)
    for name in "ab":
        Path(name).mkdir()
        Path(name, "ledger.json").symlink_to("../shared.json")
    Ledger("a/ledger.json").charge(Charge(1))
    with pytest.raises(PpmlError, match="would pass the budget"):
        Ledger("b/ledger.json").charge(Charge(1))


def test_a_link_that_a_charge_would_cut_or_that_leads_nowhere_is_refused():
    Ledger("shared.json").set_budget(1)
    Path("hard.json").hardlink_to("shared.json")
    Path("soft.json").symlink_to("unmounted/ledger.json")
    for name, cause in (("hard.json", "hard link"), ("soft.json", "not there")):
        with pytest.raises(PpmlError, match=cause):
            Ledger(name).charge(Charge(1))


def test_a_tilde_is_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    Ledger("~/ledger.json").charge(Charge(1))
    assert [file.parent.name for file in tmp_path.rglob("ledger.json")] == ["me"]


def test_a_stored_version_3_ledger_opens():
    account = Ledger(STORED / "v3/ledger/ledger.json").account()
    assert (account.total, account.limit, account.charges[0].kind) == (4, 8, "study")
