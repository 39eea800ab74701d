"""An output destroys nothing but an earlier output of its own kind."""

import errno
import fcntl
import itertools
import os
import shutil
import signal
import stat
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from ppml_hf import Key, PpmlError
from ppml_hf.models.tables import model as table_model
from ppml_hf.storage import layouts
from ppml_hf.storage.locks import locked
from ppml_hf.storage.outputs import check_free, staged
from ppml_hf.storage.room import writing
from tests.support.samples import STORED, all_bytes

V1 = STORED / "v1"
KINDS = {
    "encrypted": layouts.ENCRYPTED_DATASET,
    "release": layouts.release_of("table"),
    "sealed": layouts.release_of("sealed"),
    "adapted": layouts.PICTURE_MODEL,
    "schema.yaml": layouts.SCHEMA,
    "encrypted.png": layouts.ENCRYPTED_PICTURE,
}
OTHERS = [layouts.DECRYPTED_DATASET, layouts.AUDIT_REPORT, layouts.SPACE, layouts.SHEET, table_model.LAYOUT]
OWN_FILES = ["plain", "backbone", "home", "home/ledger.json", "table.csv", "owner.key"]


def copy(name, to="out"):
    return Path(shutil.copytree(V1 / name, to))


def test_each_kind_replaces_its_own_earlier_output_and_nothing_else():
    for name, layout in itertools.product([*KINDS, *OWN_FILES], [*KINDS.values(), *OTHERS]):
        if KINDS.get(name) is layout:
            check_free(V1 / name, layout, True)
            with pytest.raises(PpmlError, match="overwrite=True"):
                check_free(V1 / name, layout, False)
            continue
        for overwrite in (False, True):
            with pytest.raises(PpmlError) as refusal:
                check_free(V1 / name, layout, overwrite)
            assert "overwrite" not in str(refusal.value)


def test_a_users_file_in_an_earlier_output_keeps_it_but_a_file_browsers_does_not():
    out = copy("encrypted")
    (out / "data/.DS_Store").touch()
    next(out.glob("data/*.parquet")).write_bytes(b"damaged")
    check_free(out, layouts.ENCRYPTED_DATASET, True)
    (out / "data/notes.txt").write_text("mine")
    with pytest.raises(PpmlError, match=r"data/notes\.txt"):
        check_free(out, layouts.ENCRYPTED_DATASET, True)


def test_no_input_is_replaced_or_written_into():
    out = copy("adapted")
    Path("link").symlink_to(out)
    for source in (out, "link", out / "config.json"):
        with pytest.raises(PpmlError, match="in use"):
            check_free(out, layouts.PICTURE_MODEL, True, [None, source])
    with pytest.raises(PpmlError, match="inside"):
        check_free(copy("plain", "photos") / "report", layouts.AUDIT_REPORT, False, ["photos"])
    check_free(out / "report", layouts.AUDIT_REPORT, False, [out])


@pytest.mark.parametrize("earlier", [False, True])
def test_what_arrives_during_the_work_survives_and_so_does_the_work(earlier):
    out, key = copy("encrypted") if earlier else Path("out"), Key.generate()
    with pytest.raises(PpmlError, match="out-2"), staged(out, layouts.ENCRYPTED_DATASET, earlier) as folder:
        copy("encrypted", folder)
        key.save(out / "second.key")
    assert Key.load(out / "second.key") == key and all_bytes(Path("out-2")) == all_bytes(V1 / "encrypted")


def test_an_earlier_output_returns_when_the_last_rename_fails():
    out = copy("encrypted")
    with pytest.raises(FileNotFoundError), staged(out, layouts.ENCRYPTED_DATASET, True):
        pass
    assert all_bytes(out) == all_bytes(V1 / "encrypted") and list(Path().iterdir()) == [out]


def test_one_command_at_a_time_writes_an_output():
    out = Path("out")
    for first in (locked(out), staged(out, layouts.RELEASE)):
        with pytest.raises(PpmlError, match="Another command"), first, staged(out, layouts.RELEASE):
            pass
        assert not list(Path().iterdir())


def test_a_lock_that_changes_hands_while_a_command_reaches_for_it_has_one_holder(monkeypatch):
    folder, flock = Path("journal"), fcntl.flock
    folder.mkdir()
    with ExitStack() as first, ExitStack() as third:
        first.enter_context(locked(folder))

        def late_flock(descriptor, operation):  # the second command has opened the lock's file, and was held up
            monkeypatch.setattr(fcntl, "flock", flock)
            first.close()
            third.enter_context(locked(folder))
            flock(descriptor, operation)

        monkeypatch.setattr(fcntl, "flock", late_flock)
        with pytest.raises(PpmlError, match="Another command"), locked(folder):
            pass


@pytest.mark.parametrize(
    "fault",
    [OSError(errno.EDQUOT, os.strerror(errno.EDQUOT)), RuntimeError("[enforce fail at inline_container.cc:659]")],
)
def test_a_full_disk_is_named_by_the_output(fault):
    with pytest.raises(PpmlError, match="no room to write shelf/out "), staged(Path("shelf/out"), layouts.RELEASE):
        raise fault


def test_a_bad_place_is_named_in_one_line(run, monkeypatch):
    command = "encrypt", V1 / "plain", "--key", V1 / "owner.key"
    Path("loop").symlink_to("loop")
    run(*command, "loop", fails="back to itself")
    run("decrypt", "loop", "out", "--key", V1 / "owner.key", fails="back to itself")
    run(*command, os.fsdecode(b"caf\xe9"), fails="not valid UTF-8")
    Path("shelf/empty").mkdir(parents=True)

    def read_only(*_, **__):  # permissions do not bind root, who runs the tests in a container
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "mkdir", read_only)
    assert run(*command, "shelf/empty", fails="shelf: Permission denied").err.count("\n") == 1


WRITER = """
import sys, time
from pathlib import Path
from ppml_hf.cli.program import flags, program
from ppml_hf.storage import layouts, outputs

with program(flags()), outputs.staged(Path("back"), layouts.DECRYPTED_DATASET) as folder:
    folder.mkdir()
    (folder / "plain.bmp").write_text("a patient")
    print(flush=True)
    time.sleep(60)
"""


def test_plain_data_is_staged_for_its_owner_alone_and_removed_on_sigterm():
    with subprocess.Popen([sys.executable, "-c", WRITER], stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        (stage,) = Path().iterdir()
        assert list(stage.rglob("plain.bmp")) and stat.S_IMODE(stage.stat().st_mode) == 0o700
        writer.terminate()
    assert writer.returncode == -signal.SIGTERM and not list(Path().iterdir())


def test_a_full_disk_is_named_though_the_file_fails_again_as_it_is_closed(run, monkeypatch):
    def fail():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def save(*_):
        with ExitStack() as closing, writing("/data/working"):
            closing.callback(fail)
            fail()

    monkeypatch.setattr(Key, "save", save)
    run("keygen", "new.key", fails="no room to write /data/working")
