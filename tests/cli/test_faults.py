"""Each writing command meets a user's own files, is killed early, midway and late, and finds the disk full."""

import io
import json
import os
import re
import resource
import shutil
import signal
import sys
import tempfile
import traceback
from pathlib import Path

import numpy as np
import pytest

from ppml_hf.privacy.owner.gaussian import ExactGaussian
from ppml_hf.privacy.owner.ledger import Ledger
from tests.conftest import run_main
from tests.support.guides import with_few_repeats
from tests.support.samples import SCHEMA, all_bytes, class_folders
from tests.support.training import without_curves

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*fork")]
COMMANDS = [
    "app keygen out",
    "app encrypt {world}/plain out --key {world}/owner.key",
    "app encrypt {world}/plain/test/temple/Hollis_000.png out.png --key {world}/owner.key",
    "app decrypt {world}/encrypted out --key {world}/owner.key",
    "app adapt {world}/tiny out --key {world}/owner.key",
    "app table plan {clinics}/clinic0.csv out --label ill",
    "app table sanitize {clinics}/clinic0.csv out --schema {clinics}/schema.yaml --epsilon 1",
    "app table summarize {clinics}/clinic0.csv out --schema {bounded} --epsilon 1",
    "app summarize {world}/plain out --epsilon 1 --model {world}/tiny --classes flower,temple",
    "app table predict {clinics}/clinic0.csv --model {clinics}/model --out out.csv",
    "app predict {world}/plain/test --model {world}/model --key {world}/owner.key --out out.csv",
    "app evaluate {clinics}/model {clinics}/clinic1.csv --out out",
    "app evaluate {world}/model {world}/plain --out out --key {world}/owner.key",
    "app audit {clinics}/release0 --out out --plain {clinics}/clinic0.csv",
    "app assemble-space out --model {world}/model",
    "train_ppmd {clinics}/release0 --output_dir out",
    "train_vit --dataset {world}/encrypted --model_name_or_path {world}/tiny --output_dir out --num_train_epochs 2",
]


@pytest.fixture(autouse=True)
def quick_and_repeatable(monkeypatch):
    """Each command runs a dozen times. The noise picks a summary's steps, so it is the same in every run."""

    def noised(_, totals, scale):
        return totals + np.rint(np.random.default_rng(0).normal(0, scale, len(totals))).astype(np.int64)

    monkeypatch.setattr(ExactGaussian, "_noised", noised)
    without_curves(monkeypatch)
    with_few_repeats(monkeypatch)


@pytest.fixture(params=COMMANDS, ids=lambda line: " ".join(line.split()[:3]))
def command(request, world, clinics, tmp_path_factory):
    bounded = tmp_path_factory.mktemp("schema") / "bounded.yaml"
    bounded.write_text(SCHEMA.replace("type: real", "type: real, bounds: [0, 10]"))
    return request.param.format(world=world, clinics=clinics, bounded=bounded).split()


def output_of(command):
    return next(Path(word) for word in command if word.partition(".")[0] == "out")


def forked(command, kill_at=None, room=resource.RLIM_INFINITY, by=signal.SIGKILL):
    """Run a command until its nth change to this folder, or with a cap on file size. None if it was killed."""
    reading, writing = os.pipe()
    if child := os.fork():
        os.close(writing)
        with os.fdopen(reading) as pipe:
            outcome = pipe.read()
        os.waitpid(child, 0)
        return json.loads(outcome) if outcome else None
    changes, here = [], os.getcwd()  # noqa: PTH109

    def watch(event, arguments):
        changing = event in ("os.rename", "os.link", "os.mkdir") or (event == "open" and arguments[2] & 3)
        if (
            changing
            and not isinstance(arguments[0], int)
            and os.path.realpath(os.fsdecode(arguments[0])).startswith(here)
        ):
            changes.append(event)
            if len(changes) == kill_at:
                os.kill(os.getpid(), by)

    try:
        sys.stdout, sys.stderr = io.StringIO(), io.StringIO()
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        sys.addaudithook(watch)
        outcome = {"status": run_main(*command), "err": sys.stderr.getvalue()[-1000:], "changes": len(changes)}
    except BaseException:
        outcome = {"status": "crash", "err": traceback.format_exc()[-3000:]}
    os.write(writing, json.dumps(outcome).encode())
    os._exit(0)


def listed(out):
    return sorted(str(file) for file in (out, *out.rglob("*")) if file.is_file() and "checkpoint" not in str(file))


def test_a_command_replaces_its_own_output_alone_and_stays_offline(command, run, hub, monkeypatch):
    out, words, downloads = output_of(command), command[command[0] == "app" :], []
    monkeypatch.setattr("datasets.load.increase_load_count", downloads.append)
    forced = words if "keygen" in words else [*words, "--overwrite"]
    for make, remove in (
        (lambda: out.write_text("id,age\n1,2\n"), Path.unlink),
        (lambda: class_folders(out, 2), shutil.rmtree),
    ):
        make()
        mine = {file: Path(file).read_bytes() for file in listed(out)}
        assert "--overwrite" not in run(*forced, fails="out").err
        assert {file: Path(file).read_bytes() for file in listed(out)} == mine and not Ledger().account().charges
        remove(out)
    run(*words)
    run(*words, fails="already exists")
    if "keygen" not in words:
        run(*forced)
    assert not hub.requests and not downloads


def test_a_fault_harms_nothing_and_a_second_run_succeeds(command, world, clinics, tmp_path, monkeypatch):
    out, line = output_of(command), " ".join(command)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path.with_name(f"{tmp_path.name}-temporary")))
    Path(tempfile.gettempdir()).mkdir()
    sources = all_bytes(world) + all_bytes(clinics)
    assert not run_main(*command)
    whole, largest = listed(out), max(Path(file).stat().st_size for file in listed(out))

    def clear():
        for entry in tmp_path.iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()

    clear()
    changes = forked(command)["changes"]
    for fault in (
        {"kill_at": 2},
        {"kill_at": changes // 2 + 1},
        {"kill_at": changes},
        {"kill_at": changes - 1, "by": signal.SIGTERM},
        {"room": 0},
        {"room": largest // 2},
    ):
        clear()
        outcome = forked(command, **fault)
        if "room" in fault:
            assert outcome["status"] == 1 and "Free some space" in outcome["err"], outcome["err"]
            assert re.search(r"no room to write (out|a copy of|a working file in /|/)", outcome["err"]), outcome["err"]
            assert not Ledger().account().charges
        else:
            assert outcome is None
        if "by" in fault:
            assert not [*tmp_path.rglob("*.partial/new"), *tmp_path.glob(".key-*/key")]
        assert not (out / "eval_results.json" if "train_vit" in line else out).exists() or listed(out) == whole
        if "--epsilon" in line and list(tmp_path.rglob("*.parquet")) + list(tmp_path.rglob("*.unfinished")):
            assert Ledger().account().total == 1
        if listed(out) != whole:
            assert not run_main(*command) and listed(out) == whole
        assert not list(tmp_path.rglob("*.partial")) and not all_bytes(Path(tempfile.gettempdir()))
    assert all_bytes(world) + all_bytes(clinics) == sources
