import subprocess
import sys
from pathlib import Path

import pytest

from ppml_hf import PpmlError
from ppml_hf.owner.ledger import Ledger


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
    sanitize("a", 1, fails="--overwrite")
    assert not Ledger().accounts()


def test_processes_that_charge_at_once_lose_no_charge_and_pass_no_budget():
    script = "from ppml_hf.owner.ledger import Ledger\nfor _ in range(40): Ledger().charge(1, 'x', budget=100); print()"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    processes = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(4)]
    assert sum(len(process.communicate()[0].splitlines()) for process in processes) == 100 == Ledger().account().total


@pytest.mark.parametrize("text", ["", "[]", '{"version": 1}', '{"version": 1, "accounts": {"a": {"charges": [{}]}}}'])
def test_a_damaged_ledger_is_never_started_afresh(text):
    ledger = Ledger()
    ledger.charge(1, "x")
    ledger.path.write_text(text)
    with pytest.raises(PpmlError, match="damaged"):
        ledger.charge(1, "x")
    assert ledger.path.read_text() == text
