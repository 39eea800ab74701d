import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ppml_hf import PpmlError
from ppml_hf.owner.accounts import Charge
from ppml_hf.owner.ledger import Ledger
from tests.support.samples import SCHEMA, STORED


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
    assert "In the clear: marker, ward" in outcome.out and "(283%)" in outcome.out and not Path("a").exists()
    for epsilon in (0, -1, "nan", "inf"):
        sanitize("a", epsilon, fails="positive")
    Path("a").write_text("mine")
    sanitize("a", 1, fails="already exists")
    assert not Ledger().accounts()


def test_processes_that_charge_at_once_lose_no_charge_and_pass_no_budget():
    script = "from ppml_hf.owner.ledger import *\n"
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


def test_a_budget_binds_once_a_real_command_names_it_and_a_dry_run_stores_none(run, sanitize, world):
    assert "budget was not stored" in sanitize("a", 1, "--budget", 5, "--dry-run").out
    assert not Ledger().path.exists()
    run("seal", world / "plain", "out", "--epsilon", 4, "--budget", 2, fails="would pass the budget")
    sanitize("a", 3, fails="budget of 2")


def test_another_spelling_is_no_fresh_account(sanitize):
    sanitize("a", 1, "--account", "Ward A", "--budget", 1)
    sanitize("b", 1, "--account", " ward  a", fails="'Ward A' has spent ε = 1")


def test_a_column_that_leaves_noised_and_then_clear_is_warned_of_and_shown(run, sanitize, clinics):
    sanitize("a", 1)
    Path("s.yaml").write_text(SCHEMA.replace("age: {role: sensitive", "age: {role: clear"))
    second = "table", "sanitize", clinics / "clinic0.csv", "b", "--schema", "s.yaml", "--epsilon", 1
    assert "released age with noise before" in run(*second, "--dry-run").err
    assert run(*second).err.count("released age with noise before") == 1
    assert "released age in the clear before" in sanitize("c", 1).err
    assert "No ε covers what left in the clear: marker, ward, ill, age" in run("ledger").out
    account = json.loads(run("ledger", "--json").out)["accounts"]["default"]
    first = account["charges"][0]
    assert account["epsilon"] == 3 and "age" in account["clear"] and "age" in first["covered"]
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
    assert json.loads(ledger.path.read_text())["version"] == 2 and ledger.account() == after
    assert (after.charges[:-1], after.budget, after.total, after.delta) == (before.charges, 20, 13, 1e-6)


def test_version_1_accounts_that_differ_in_case_merge_under_the_smaller_budget():
    accounts = {name: {"budget": budget, "charges": [{"epsilon": 2}]} for name, budget in (("A", 5), ("a", None))}
    Path("ledger.json").write_text(json.dumps({"version": 1, "accounts": accounts}))
    (account,) = Ledger("ledger.json").accounts().values()
    assert (account.total, account.budget) == (4, 5)


def test_a_stored_version_2_ledger_opens():
    account = Ledger(STORED / "v2/ledger/ledger.json").account("trial")
    assert (account.total, account.delta, account.budget, account.clear) == (3, 1e-6, 8, ["ward", "ill"])
