import json
from pathlib import Path

import pytest

import ppml_hf
from ppml_hf import PpmlError
from tests.support import samples


@pytest.fixture
def summarize(run):
    Path("s.yaml").write_text(samples.BOUNDED_SCHEMA)
    samples.write_csv(Path("t.csv"), samples.clinic_rows())
    return lambda out, *flags: run("table", "summarize", "t.csv", out, "--schema", "s.yaml", "--epsilon", 2, *flags)


def test_two_releases_of_one_account_are_not_two_hospitals(run, summarize):
    summarize("a"), summarize("b"), summarize("c", "--account", "others")
    run("pool", "b", "a", "--out", "m", fails="a and the later b are from one ledger account")
    assert "Pooled 2" in run("pool", "a", "c", "--out", "m").out
    assert "Pooled 2" in run("pool", "a", "b", "--out", "n", "--different-people").out


def test_a_later_release_of_a_site_replaces_an_earlier_one_of_that_period(run, summarize):
    for out, site, period in (("a", "North", "2025"), ("b", "north", "2025"), ("c", "North", "2026")):
        summarize(out, "--site", site, "--period", period)
    said = run("pool", "b", "c", "a", "--out", "m").out
    assert "b replaces a" in said and "Pooled 2" in said
    summarize("d", "--site", "North")
    run("pool", "c", "d", "--out", "n", fails="from one site")


@pytest.mark.parametrize(
    "edit",
    [
        lambda record: record["schema"]["classes"].reverse(),
        lambda record: record.update(epsilon=0.1),
        lambda record: (record.update(epsilon=0.1), record.pop("checksum")),
    ],
)
def test_an_edited_record_is_refused_everywhere(run, summarize, hub, edit):
    summarize("a")
    record = json.loads(Path("a/release.json").read_text())
    edit(record)
    Path("a/release.json").write_text(json.dumps(record))
    for command in (("pool", "a", "--out", "m"), ("audit", "a", "--out", "r"), ("push", "a", "owner/a")):
        run(*command, fails="record was edited")


def test_an_edited_description_is_refused(summarize):
    summary = ppml_hf.summarize_table("t.csv", "s.yaml", 2)
    summary.info.description = summary.info.description.replace('"epsilon": 2.0', '"epsilon": 1.0')
    with pytest.raises(PpmlError, match="record was edited"):
        ppml_hf.pool([summary])
