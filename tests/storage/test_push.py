"""The real client, against the Hub on loopback."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from datasets import load_dataset
from huggingface_hub import DatasetCard, ModelCard, constants

from ppml_hf import Encrypt, Key, PpmlError, encrypt_dataset, pool, push, sanitize_dataset, summarize_table
from ppml_hf.data.pictures.pixels import encode
from ppml_hf.data.pictures.sources import open_splits
from ppml_hf.encrypted.checks import looks_plain
from ppml_hf.encrypted.geometry import Geometry
from ppml_hf.encrypted.owner.cipher import encrypt_pixels
from ppml_hf.storage.hub import repository, upload
from ppml_hf.storage.hub.checks import check_folder
from ppml_hf.summaries.release import Release
from tests.studies.hospitals import conduct, hospitals
from tests.support.guides import follow
from tests.support.hub import TOKEN, Handler, Repo
from tests.support.samples import SCHEMA, SIZE, STORED, photos

pytestmark = pytest.mark.slow


def test_push_load_train_decrypt_and_compare(run, hub, world):
    key = world / "owner.key"
    run("push", world / "encrypted", "owner/scans")
    repo = hub.repos["dataset", "owner/scans"]
    card = DatasetCard(repo.files["README.md"].decode())
    assert repo.private and 'load_dataset("owner/scans")' in card.text and "not confidential" in card.text
    assert type(load_dataset("owner/scans")["train"].features["image"]).__name__ == "Image"

    flags = "--model_name_or_path", world / "tiny", "--max_steps", 2, "--push_to_hub", "--hub_model_id", "owner/vit"
    run("train_vit", "--dataset", "owner/scans", "--output_dir", "out", *flags)
    model = hub.repos["model", "owner/vit"]
    assert model.private and {Path(name).suffix for name in model.files} == {".json", ".safetensors", ".md", ".png"}
    assert ModelCard(model.files["README.md"].decode()).data.pipeline_tag == "image-classification"
    picture = world / "plain/test/temple/Hollis_000.png"
    assert len(json.loads(run("predict", picture, "--key", key, "--model", "owner/vit", "--json").out)[0]) == 2

    run("decrypt", "owner/scans", "back", "--key", key)
    back = {np.asarray(row["image"]).tobytes() for row in open_splits("back")["train"]}
    assert back == {pixels.tobytes() for pixels in photos(24)}
    assert not any(Key.load(key).secret.hex().encode() in body for *_, body in hub.requests)


def test_a_plain_hub_dataset_is_streamed_and_plain_push_to_hub_trains(run, hub, world):
    plain = open_splits(world / "plain", streaming=False)["train"]
    plain.push_to_hub("owner/plain", private=True)
    assert "24 train" in run("encrypt", "owner/plain", "out", "--key", world / "owner.key").out
    assert not list(Path(constants.HF_HOME).glob("**/*plain*/**/*.parquet"))
    encrypt_dataset(plain, Key.generate(image_size=SIZE)).push_to_hub("owner/by-hand", private=True)
    outcome = run("train_vit", "--dataset", "owner/by-hand", "--model_name_or_path", world / "tiny", "--max_steps", 1)
    assert "encrypted under" in outcome.out


def test_releases_and_table_models_work_by_id(run, hub, clinics):
    run("push", clinics / "release0", "owner/clinic", "--public")
    assert not hub.repos["dataset", "owner/clinic"].private and len(load_dataset("owner/clinic")["train"]) == 120
    run("train_ppmd", "owner/clinic", clinics / "release1", "--output_dir", "out")
    run("push", "out", "owner/classifiers")
    assert len(run("table", "predict", clinics / "clinic0.csv", "--model", "owner/classifiers").out.split()) == 120


def change_last_row(folder, **cells):
    shard = next(folder.glob("data/test-*"))
    table = pq.read_table(shard)
    rows = table.to_pylist()
    pq.write_table(pa.Table.from_pylist([*rows[:-1], rows[-1] | cells], table.schema), shard)


def zero_some(file):
    with file.open("r+b") as content:
        content.seek(5000)
        content.write(bytes(100))


SMOOTH = np.tile(np.arange(0, 256, 8, dtype=np.uint8)[None, :, None], (SIZE, 1, 3))
SPOILED = {
    "lies in the folder": lambda folder: Key.generate().save(folder / "notes/backup.txt"),
    "holds a key": lambda folder: (folder / "README.md").write_text(" " * 5000 + Key.generate().to_text()),
    "plain rows": lambda folder: change_last_row(folder, ppml=None),
    "mixes keys": lambda folder: change_last_row(folder, ppml=Key.generate().descriptor.to_json()),
    "is plain": lambda folder: change_last_row(folder, image={"bytes": encode(SMOOTH), "path": None}),
    "file name": lambda folder: change_last_row(folder, image={"bytes": encode(SMOOTH), "path": "Hollis.png"}),
    "do not belong": lambda folder: (folder / "data/plain.parquet").touch(),
    "data/test-*": lambda folder: next(folder.glob("data/test-*")).unlink(),
    "is damaged": lambda folder: zero_some(next(folder.glob("data/test-*"))),
    "audit report": lambda folder: (folder / "report.html").write_text("<title>Privacy audit</title>"),
    "shows plain data": lambda folder: (folder / "data/report.json").write_text('{"verdict": []}'),
    "no noise protects": lambda folder: (folder / "report.json").write_text('{"kind": "evaluation"}'),
}


@pytest.mark.parametrize("cause", SPOILED)
def test_a_spoiled_folder_is_refused_before_any_request(run, hub, world, cause):
    SPOILED[cause](Path(shutil.copytree(world / "encrypted", "copy")))
    run("push", "copy", "owner/never", fails=cause)
    assert not hub.requests


@pytest.mark.parametrize("fixed", [(0, 0), (2, 500), (0, 768), (4, 530)])
def test_smooth_grey_pictures_are_not_taken_for_plain_once_encrypted(fixed):
    key = Key(bytes(32), Geometry(SIZE, 16, *fixed))
    for pixels in (SMOOTH, SMOOTH // 128 * 255, SMOOTH // 64 % 2 * 255, *photos(20)[..., :1].repeat(3, -1)):
        assert not looks_plain(encrypt_pixels(pixels, key), key.geometry)


def test_plain_data_of_every_kind_is_refused_before_any_request(run, hub, world, clinics):
    run("push", world / "plain", "owner/never", fails="no protected dataset")
    run("decrypt", world / "encrypted", "back", "--key", world / "owner.key")
    run("push", "back", "owner/never", fails="plain")
    run("keygen", "still.key", "--image-size", SIZE, "--fixed-blocks", 4, "--fixed-pixels", 768)
    run("encrypt", world / "plain", "still", "--key", "still.key")
    run("push", "still", "owner/never", fails="moves nothing")
    Path("s.yaml").write_text(SCHEMA.replace("sensitive", "clear"))
    run("table", "sanitize", clinics / "clinic0.csv", "rows", "--schema", "s.yaml", "--only-named")
    run("push", "rows", "owner/never", fails="no sensitive column")
    assert not hub.requests


def test_only_columns_that_the_owner_named_go_up(run, hub, world):
    key, plain = Key.load(world / "owner.key"), open_splits(world / "plain", streaming=False)["train"]
    plain = plain.add_column("age", range(24)).add_column("note", ["MRN0042"] * 24)
    later = plain.map(Encrypt(key, keep=["age"]), batched=True).add_column("patient_id", ["MRN0042"] * 24)
    with pytest.warns(match="stay at home: patient_id"):
        push(later, "owner/scans")
    assert load_dataset("owner/scans")["train"].column_names == ["image", "label", "age", "ppml"]
    later.to_parquet("copy/data/train-00000-of-00001.parquet")
    Path("copy/README.md").touch()
    run("push", "copy", "owner/copy", fails="patient_id in the clear")
    assert not any(b"MRN0042" in body for *_, body in hub.requests)
    run("push", "copy", "owner/copy", "--keep", "patient_id")
    plain.to_parquet("plain.parquet")
    run("encrypt", "plain.parquet", "kept", "--key", world / "owner.key", "--keep", "note")
    run("push", "kept", "owner/kept")


def test_a_release_that_is_edited_or_was_fitted_to_private_rows_stays_at_home(run, hub, clinics):
    release = Release.open(clinics / "release0")
    replace(release, record=release.record | {"schema": release.record["schema"] | {"from_data": True}}).write(
        Path(shutil.copytree(clinics / "release0", "marked"))
    )
    run("push", "marked", "owner/never", fails="read off private data")
    record = Path(shutil.copytree(clinics / "release0", "edited"), "release.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"epsilon": 1}))
    run("push", "edited", "owner/never", fails="edited")
    assert not hub.requests


def test_a_model_of_plain_pictures_needs_its_own_flag(run, hub, world):
    flags = (
        "--dataset",
        world / "plain",
        "--model_name_or_path",
        world / "tiny",
        "--max_steps",
        1,
        "--output_dir",
        "out",
    )
    run("train_vit", *flags, "--push_to_hub", fails="--allow_plain")
    run("train_vit", *flags)
    run("push", "out", "owner/plain", fails="--allow-plain")
    assert not hub.requests
    run("push", "out", "owner/plain", "--allow-plain")


def test_an_adapted_model_needs_its_own_flag(run, hub, world):
    run("adapt", world / "tiny", "adapted", "--key", world / "owner.key")
    run("push", "adapted", "owner/adapted", fails="--allow-adapted")
    flags = "--dataset", world / "encrypted", "--model_name_or_path", "adapted", "--push_to_hub"
    run("train_vit", *flags, fails="--allow_adapted")
    assert not hub.requests
    run("push", "adapted", "owner/adapted", "--allow-adapted")
    assert "model.safetensors" in hub.repos["model", "owner/adapted"].files


def test_a_public_repository_and_an_earlier_upload_each_need_a_flag(run, hub, world):
    repo = hub.repos["dataset", "owner/open"] = Repo(private=False, files={"data/old.parquet": b"old"})
    run("push", world / "encrypted", "owner/open", fails="already public")
    run("push", world / "encrypted", "owner/open", "--public", fails="--overwrite")
    assert list(repo.files) == ["data/old.parquet"]
    run("push", world / "encrypted", "owner/open", "--public", "--overwrite")
    assert len(repo.files) == 3 and "data/old.parquet" not in repo.files


def commits(hub):
    return [body.splitlines()[1:] for _, path, body in hub.requests if "/commit/" in path]


def test_other_content_under_the_same_names_needs_the_flag_and_the_same_upload_is_free(run, hub, world, clinics):
    run("adapt", world / "tiny", "adapted", "--key", world / "owner.key")
    for kind, first, second in [
        ("dataset", clinics / "release0", clinics / "release1"),
        ("dataset", clinics / "release0", world / "encrypted"),
        ("model", world / "model", "adapted"),
    ]:
        repo = hub.repos[kind, "owner/same"] = Repo(
            True, {"LICENSE": b"mine", "README.md": b"---\nlicense: mit\n---\n"}
        )
        run("push", first, "owner/same")
        before = dict(repo.files)
        hub.requests.clear()
        run("push", first, "owner/same")
        run("push", second, "owner/same", "--allow-adapted", fails="--overwrite")
        assert repo.files == before and not commits(hub)
        assert "history" in run("push", second, "owner/same", "--allow-adapted", "--overwrite").err
        assert all(Path(second, name).exists() for name in repo.files.keys() - {"LICENSE"}) and "LICENSE" in repo.files


def test_a_card_that_was_written_on_the_hub_is_kept(run, hub, clinics):
    hub.repos["dataset", "owner/worded"] = Repo(True, {"README.md": b"---\nlicense: mit\n---\nOur study.\n"})
    run("push", clinics / "release0", "owner/worded", fails="README.md")


@pytest.mark.parametrize("name", ["model.safetensors", "preprocessor_config.json"])
def test_a_cut_model_goes_neither_to_the_hub_nor_into_a_space(run, hub, world, name):
    file = Path(shutil.copytree(world / "model", "cut")) / name
    file.write_bytes(file.read_bytes()[: min(1000, file.stat().st_size // 2)])
    run("push", "cut", "owner/never", fails="damaged")
    run("assemble-space", "space", "--model", "cut", fails="damaged")
    assert not hub.requests and not Path("space").exists()


def test_a_space_goes_up_private_in_commits_of_under_a_hundred_files(run, hub, world, clinics):
    run("assemble-space", "space", "--model", clinics / "model", fails="is a table model")
    for flags in ((), ("--overwrite",)):
        run("assemble-space", "space", "--model", world / "model", "--table-model", clinics / "model", *flags)
    run("push", "space", "owner/app")
    repo, files = hub.repos["space", "owner/app"], [file for file in Path("space").rglob("*") if file.is_file()]
    assert repo.private and repo.files == {file.relative_to("space").as_posix(): file.read_bytes() for file in files}
    assert len(files) > 100 > max(map(len, commits(hub)))
    repo.private, repo.visibility = False, "protected"
    run("push", "space", "owner/app")
    Path("space/table_model/patients.csv").touch()
    run("push", "space", "owner/app", fails="patients.csv")


def test_a_long_upload_that_breaks_off_mixes_nothing_and_goes_on(run, hub, clinics, monkeypatch):
    monkeypatch.setattr(upload, "MAX_COMMIT_FILES", 1)
    run("push", clinics / "release0", "owner/long")
    repo = hub.repos["dataset", "owner/long"]
    old, states, commit = dict(repo.files), [], Handler.commit
    monkeypatch.setattr(Handler, "commit", lambda *call: (states.append(dict(repo.files)), commit(*call)))
    run("push", clinics / "release1", "owner/long", "--overwrite")
    assert len(states) == 6 and all(s.items() <= old.items() or s.items() <= repo.files.items() for s in states)
    repo.files = states[-2]
    run("push", clinics / "release1", "owner/long")
    assert Release.open("owner/long").table == Release.open(clinics / "release1").table


def test_a_rate_limit_is_waited_out_and_a_refusal_gives_the_hubs_reason(run, hub, clinics):
    hub.refusals = [("/create", 429, "Slow down"), ("/commit/", 429, "Slow down"), ("/commit/", 429, "Slow down")]
    run("push", clinics / "release0", "owner/limited")
    assert not hub.refusals and len(hub.repos["dataset", "owner/limited"].files) == 3
    for path in ("/objects/batch", "/commit/"):
        hub.refusals = [(path, 403, "Private repository storage limit reached")]
        run("push", clinics / "release1", "owner/full", fails="storage limit reached")
    hub.refusals = [("/commit/", 429, "Slow down")] * 6
    run("push", clinics / "release1", "owner/full", fails="Slow down")


def test_the_hourly_cap_on_commits_is_waited_out(hub, monkeypatch):
    pauses = []
    monkeypatch.setattr(repository, "time", type("Clock", (), {"sleep": pauses.append}))
    hub.refusals = [("/commit/", 429, "Too many commits (128 per hour)", {})] * 5
    push(STORED / "v1/encrypted", "owner/capped")
    assert sum(pauses) > 3600 and hub.repos["dataset", "owner/capped"].files


@pytest.mark.parametrize("fate", ["turned public", "was deleted"])
def test_an_upload_stops_when_its_repository_changes_during_a_wait(hub, monkeypatch, fate):
    hub.repos["dataset", "owner/changing"] = repo = Repo(private=True)

    def change(_):
        if fate == "turned public":
            repo.private = False
        else:
            hub.repos.clear()

    monkeypatch.setattr(repository, "time", type("Clock", (), {"sleep": change}))
    hub.refusals = [("/commit/", 429, "Slow down")]
    with pytest.raises(PpmlError, match=fate):
        push(STORED / "v1/encrypted", "owner/changing")
    assert not repo.files


def test_objects_go_up_through_the_same_checks(hub, world, clinics, monkeypatch):
    frame, plain = pd.read_csv(clinics / "clinic0.csv"), open_splits(world / "plain", streaming=False)["train"]
    encrypted = encrypt_dataset(plain, Key.load(world / "owner.key"))
    relabelled = plain.add_column("ppml", list(encrypted["ppml"]))
    for unprotected in (frame, plain, {"train": encrypted, "test": plain}, relabelled):
        with pytest.raises(PpmlError):
            push(unprotected, "owner/never")
    assert not hub.requests
    push(encrypted, "owner/pictures")
    encrypted.save_to_disk("stored")
    push("stored", "owner/pictures")
    assert load_dataset("owner/pictures")["train"][3]["image"].tobytes() == encrypted[3]["image"].tobytes()

    release = sanitize_dataset(frame, clinics / "schema.yaml", 4)
    monkeypatch.delenv("HF_TOKEN")
    push(release, "owner/object", token=TOKEN)
    repo = hub.repos["dataset", "owner/object"]
    repo.revisions["first"] = Repo(True, dict(repo.files))
    push(clinics / "release1", "owner/object", overwrite=True, token=TOKEN)
    assert repo.private and Release.open("owner/object", "first", TOKEN).table.to_pylist() == release.to_list()


def test_a_model_of_a_summary_goes_up_and_into_a_space(run, hub, clinics):
    schema = yaml.load(SCHEMA.replace("type: real", "type: real, bounds: [0, 10]"), yaml.BaseLoader)
    summarize_table(clinics / "clinic0.csv", schema, 4).shuffle().save_to_disk("summary")
    push("summary", "owner/summary")
    model = pool(["owner/summary"], "model")
    push(model, "owner/of-summary")
    assert any(name.startswith("synthetic/") for name in hub.repos["model", "owner/of-summary"].files)
    run("assemble-space", "space", "--table-model", "model")
    assert check_folder(Path("space")).repo_type == "space"


def test_a_studys_model_goes_up_with_its_validation_report_and_effects(run, hub, tmp_path):
    conduct(hospitals(tmp_path, "regression", ["east"], holdout=0.3))
    run("push", "model", "owner/study")
    sent = hub.repos["model", "owner/study"].files
    written = {file.relative_to("model").as_posix() for file in Path("model").rglob("*") if file.is_file()}
    assert {"validation.json", "report.html", "effects.json", "tables/table_1.csv"} <= sent.keys() == written


def test_the_guide_runs_as_written(run, hub, clinics):
    for name in ("clinic-a", "clinic-b"):
        hub.repos.pop(("dataset", f"owner/{name}"), None)
    shutil.copytree(clinics / "release0", "release")
    shutil.copytree(clinics / "release1", "newer-release")
    shutil.copy(clinics / "clinic2.csv", "clinic.csv")
    shutil.copy(clinics / "schema.yaml", "schema.yaml")
    follow("docs/sharing.md", run)
    assert Release.open("owner/clinic-a").table == Release.open("newer-release").table
    assert Release.open("owner/clinic-b").record["epsilon"] == 4 and hub.repos["space", "owner/my-space"].private


def test_each_failure_has_its_message_and_a_second_run_finishes(run, hub, world, monkeypatch):
    run("push", world / "encrypted", "stranger/scans", fails="No right to create")
    for hub.broken in ("/lfs/", "/commit/"):
        hub.blobs.clear()
        run("push", world / "encrypted", "owner/retried", fails="run the command again")
        assert not hub.repos["dataset", "owner/retried"].files
    hub.broken = None
    run("push", world / "encrypted", "owner/retried")
    assert len(hub.repos["dataset", "owner/retried"].files) == 3
    monkeypatch.setenv("HF_TOKEN", "hf_expired")
    run("push", world / "encrypted", "owner/retried", fails="does not accept your login")
    monkeypatch.delenv("HF_TOKEN")
    run("push", world / "encrypted", "owner/retried", fails="hf auth login")


def test_no_network_has_its_message(run, world, monkeypatch, closed_url):
    monkeypatch.setattr(constants, "ENDPOINT", closed_url)
    run("push", world / "encrypted", "owner/scans", fails="Check the network")
