"""A release that was paid for is not paid for again."""

import errno
import resource
from pathlib import Path

import pytest
from datasets import load_from_disk

from ppml_hf import PpmlError, sanitize_dataset, save_release
from ppml_hf.data.tables.source import open_table
from ppml_hf.privacy.owner.ledger import Ledger, home
from ppml_hf.summaries.release import Release
from tests.support.samples import SCHEMA, STORED

V1 = STORED / "v1"
SANITIZE = "table", "sanitize", V1 / "table.csv", "out", "--schema", "schema.yaml", "--epsilon", 1, "--budget", 1


@pytest.fixture(autouse=True)
def schema(own_folders):
    Path("schema.yaml").write_text(SCHEMA)


def test_a_full_disk_is_found_before_the_charge(run):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]))  # room for the ledger, and none for the release
    try:
        run(*SANITIZE, fails="no ε was spent")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert Ledger().account().total == 0
    run(*SANITIZE)
    assert Ledger().account().total == 1


@pytest.mark.parametrize("failures", [1, 2])
def test_a_disk_that_fills_after_the_charge_leaves_the_release_aside_or_says_what_was_spent(run, monkeypatch, failures):
    write, attempts = Release.write, []

    def failing(release, folder):
        attempts.append(write(release, folder))
        if len(attempts) <= failures:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Release, "write", failing)
    message = run(*SANITIZE, fails="ε = 1 was spent").err
    (charge,) = Ledger().account().charges
    kept = home() / "unsaved" / charge.id
    assert not Path("out").exists() and "run the command again" not in message
    assert kept.exists() == (str(kept) in message) == (failures == 1)
    if kept.exists():
        assert Release.open(kept.rename("out")).record["id"] == charge.id


def test_the_ledger_and_a_release_of_another_kind_are_kept_and_nothing_is_charged(run):
    Release.open(V1 / "sealed").write(Path("out"))
    run(*SANITIZE, "--overwrite", fails="not a table release")
    run(*(home() if word == "out" else word for word in SANITIZE), "--overwrite", fails="in use")
    assert Release.open("out").record["kind"] == "sealed" and not Ledger().account().charges


def test_a_release_is_saved_after_whatever_keeps_its_rows_and_after_nothing_else():
    release = sanitize_dataset(open_table(V1 / "table.csv").table.to_pandas(), "schema.yaml", 1)
    release.shuffle().save_to_disk("stored")
    Path("stored").rename("a::b [1]")
    release.shuffle().save_to_disk("stored")
    first, *others = release.column_names
    same = [
        release.shuffle(),
        release.with_format("pandas"),
        release.with_format("numpy", columns=[first]),
        release.with_transform(lambda rows: {}),
        release.select_columns([*others, first]),
        load_from_disk("stored"),
        "a::b [1]",
    ]
    for dataset in same:
        save_release(dataset, "out", overwrite=True)
        saved = Release.open("out")
        assert sorted(map(str, saved.table.to_pylist())) == sorted(map(str, release)) and "contents" not in saved.record
    changed = [
        release.select(range(5)),
        release.select([0, *range(len(release) - 1)]),
        release.add_column("name", ["Hollis"] * len(release)),
        release.map(lambda row: {first: release[0][first]}),
    ]
    for dataset in changed:
        with pytest.raises(PpmlError, match="have changed"):
            save_release(dataset, "never")
    assert Ledger().account().total == 1


def test_a_stored_datasets_checksum_still_fits_its_rows():
    stored, original = Release.open(STORED / "v2/storage/release"), Release.open(V1 / "release")
    assert (stored.table, stored.record) == (original.table, original.record)
