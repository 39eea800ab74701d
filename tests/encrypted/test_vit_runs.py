"""A training folder: what a run may replace in it, and how a stopped run goes on."""

import os
import shutil
from pathlib import Path

import pytest
from datasets import DatasetDict
from transformers import Trainer, TrainingArguments, ViTForImageClassification

from ppml_hf.data.pictures.sources import open_splits
from ppml_hf.encrypted.provider.fine_tuning import fine_tune
from ppml_hf.encrypted.provider.parts import trainer_parts
from ppml_hf.storage.hub.checks import check_folder
from ppml_hf.storage.locks import locked
from tests.support.samples import all_bytes
from tests.support.training import config, record, results, same_weights, watching

pytestmark = pytest.mark.slow


@pytest.fixture
def stopped(train):
    """`out` holds a run that was stopped after two of its three epochs."""
    with watching(stop_at=4):
        train("--save_total_limit", 2, fails="")


def test_a_run_never_replaces_an_input_or_what_is_no_run(train, world):
    for name in ("model", "encrypted", "plain"):
        shutil.copytree(world / name, name)
    before = all_bytes(Path.cwd())
    train("--model_name_or_path", "model", "--output_dir", "model", "--overwrite", fails="in use")
    train("--model_name_or_path", "model/checkpoint-6", "--output_dir", "model", "--overwrite", fails="in use")
    train("--output_dir", "encrypted", "--overwrite", dataset="encrypted", fails="encrypted")
    train("--output_dir", "encrypted", "--overwrite", fails="never replaced")
    train("--output_dir", "plain/train/run", dataset="plain", fails="lies inside")
    assert all_bytes(Path.cwd()) == before and not Path("plain/train/run").exists()


def test_a_second_run_on_one_folder_is_refused(train):
    with locked(Path("out")):
        train("--overwrite", fails="Another command is writing")


def test_a_finished_run_is_not_resumed_on_other_pictures(train, world):
    shutil.copytree(world / "model", "out")
    splits = DatasetDict(open_splits(world / "encrypted", streaming=False))
    DatasetDict(train=splits["test"], test=splits["train"]).save_to_disk("as-many")
    before = all_bytes(Path("out"))
    for epochs in (3, 4):
        train(
            "--resume_from_checkpoint", "last", "--num_train_epochs", epochs, dataset="as-many", fails="other pictures"
        )
    assert all_bytes(Path("out")) == before
    assert "No step was trained" in train("--resume_from_checkpoint", "last").err
    with watching() as steps:
        train("--resume_from_checkpoint", "last", "--num_train_epochs", 4)
    assert [step for step, _ in steps] == [6, 7]


def test_without_do_train_the_model_is_only_scored(train, world):
    with watching() as steps:
        outcome = train("--model_name_or_path", world / "model", "--do_train", "false")
    assert not steps and not Path("out").exists()
    assert f"Accuracy {results(world / 'model')['eval_accuracy']:.1%}" in outcome.out
    train("--do_train", "false", fails="does not know flower")


def test_a_cut_checkpoint_is_passed_over_or_named(train, stopped):
    os.truncate("out/checkpoint-4/optimizer.pt", 1000)
    train("--resume_from_checkpoint", "out/checkpoint-4", fails="optimizer.pt is cut short")
    shutil.copytree("out", "worse")
    Path("worse/checkpoint-2/scheduler.pt").unlink()
    train("--output_dir", "worse", fails="--model_name_or_path worse/checkpoint-4")
    os.truncate("out/run.json", 20)
    train(fails="run.json is damaged")
    with watching() as steps:
        train("--resume_from_checkpoint", "last")
    assert steps[0][0] == 2 and record()["finished"] and results()["step"] == 6


def test_a_stopped_replacement_resumes_and_keeps_the_users_files(train, world):
    shutil.copytree(world / "model", "out")
    Path("out/notes.txt").write_text("mine")
    with watching(stop_at=2):
        train("--overwrite", fails="")
    assert results() == results(world / "model")
    with watching() as steps:
        train()
    assert steps[0][0] == 2 and Path("out/notes.txt").read_text() == "mine"


def test_a_stream_saves_checkpoints_before_it_ends(train):
    flags = "--streaming", "--max_steps", 4, "--per_device_train_batch_size", 2
    with watching(stop_at=2) as first:
        train(*flags, fails="")
    with watching() as second:
        train(*flags)
    assert [step for step, _ in second] == [2, 3] and same_weights(first[-1][1], second[0][1])


def test_a_stock_trainer_resumes_our_parts_whole(world):
    """And drops the encoder of the same model as transformers loads it, of which the guide warns."""
    arguments = TrainingArguments("mine", max_steps=2, save_steps=1, learning_rate=0.01, use_cpu=True)
    with watching(stop_at=1) as first, pytest.raises(KeyboardInterrupt):
        Trainer(args=arguments, **trainer_parts(world / "encrypted", world / "model")).train()
    parts = trainer_parts(world / "encrypted", world / "model")
    stock = parts | {"model": ViTForImageClassification.from_pretrained(world / "model")}
    with watching() as resumed:
        for each in (stock, parts):
            trainer = Trainer(args=arguments, **each)
            trainer.train(resume_from_checkpoint="mine/checkpoint-1")
    assert [same_weights(first[-1][1], weights) for _, weights in resumed] == [False, True]
    trainer.save_model("saved")
    assert "eval_balanced_accuracy" in trainer.evaluate() and check_folder(Path("saved")).repo_type == "model"


def test_fine_tune_takes_objects_prints_nothing_and_leaves_its_start_alone(world, capsys):
    rows = DatasetDict(open_splits(world / "encrypted", streaming=False))
    capsys.readouterr()
    first = fine_tune(rows, world / "tiny", max_steps=1)
    before = {name: part.clone() for name, part in first.state_dict().items()}
    second = fine_tune([rows, rows["train"]], first, max_steps=2, class_weights={"flower": 2})
    second.save_pretrained("saved")
    assert capsys.readouterr() == ("", "") and {entry.name for entry in Path().iterdir()} == {"saved"}
    assert same_weights(before, first.state_dict()) and not same_weights(before, second.state_dict())
    assert same_weights(second.state_dict(), ViTForImageClassification.from_pretrained("saved").state_dict())
    assert results("saved") == second.eval_results and config("saved")["ppml"] == config(world / "model")["ppml"]
    assert "learning_curves.png" in check_folder(Path("saved")).files
