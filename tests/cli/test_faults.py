"""Each writing command is killed early, midway and late, and meets a full disk twice."""

import io
import json
import os
import resource
import shutil
import signal
import sys
import tempfile
import traceback
from pathlib import Path

import pytest

from ppml_hf.owner.ledger import Ledger
from tests.conftest import run_main
from tests.support.samples import all_bytes

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")
COMMANDS = [
    "app keygen out",
    "app encrypt {world}/plain out --key {world}/owner.key",
    "app encrypt {world}/plain/test/temple/Hollis_000.png out.png --key {world}/owner.key",
    "app decrypt {world}/encrypted out --key {world}/owner.key",
    "app adapt {world}/tiny out --key {world}/owner.key",
    "app table plan {clinics}/clinic0.csv out --label ill",
    "app table sanitize {clinics}/clinic0.csv out --schema {clinics}/schema.yaml --epsilon 1",
    "app seal {world}/plain out --epsilon 1 --model {world}/tiny",
    "app audit {clinics}/release0 --out out --plain {clinics}/clinic0.csv",
    "app assemble-space out --model {world}/model",
    "train_ppmd {clinics}/release0 --output_dir out",
    "train_sealed {sealed} --output_dir out",
    "train_vit --dataset {world}/encrypted --model_name_or_path {world}/tiny --output_dir out --num_train_epochs 2",
]


@pytest.fixture(scope="module")
def sealed(world, tmp_path_factory):
    root = tmp_path_factory.mktemp("sealed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PPML_HF_HOME", str(root))
        assert not run_main("app", "seal", world / "plain", root / "release", "--epsilon", 4, "--model", world / "tiny")
    return root / "release"


def forked(command, kill_at=None, room=resource.RLIM_INFINITY):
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
                os.kill(os.getpid(), signal.SIGKILL)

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


@pytest.mark.parametrize("line", COMMANDS, ids=lambda line: " ".join(line.split()[:3]))
def test_a_fault_harms_nothing_and_a_second_run_succeeds(line, world, clinics, sealed, tmp_path, monkeypatch):
    command, out = (
        line.format(world=world, clinics=clinics, sealed=sealed).split(),
        Path("out.png" if ".png" in line else "out"),
    )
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
        {"room": 0},
        {"room": largest // 2},
    ):
        clear()
        outcome = forked(command, **fault)
        if "room" in fault:
            assert outcome["status"] == 1 and "Free some space" in outcome["err"], outcome["err"]
        else:
            assert outcome is None
        assert not (out / "eval_results.json" if "train_vit" in line else out).exists() or listed(out) == whole
        if "--epsilon" in line and list(tmp_path.rglob("*.parquet")) + list(tmp_path.rglob("*.unfinished")):
            assert Ledger().account().total == 1
        if listed(out) != whole:
            assert not run_main(*command) and listed(out) == whole
        assert not list(tmp_path.rglob("*.partial")) and not all_bytes(Path(tempfile.gettempdir()))
    assert all_bytes(world) + all_bytes(clinics) == sources
