import json
import os
import shutil
import socket
import subprocess
import sys
from functools import partialmethod
from pathlib import Path

import pytest
import torch
from datasets import Dataset, DatasetDict
from PIL import Image
from safetensors.torch import load_file

from ppml_hf.data.pictures.sources import open_splits
from ppml_hf.encrypted.provider.settings import build_arguments, parse_command_line
from ppml_hf.encrypted.provider.trainer import VitTrainer
from ppml_hf.privacy import protection
from tests.support.samples import ROOT
from tests.support.training import results, same_weights, watching

pytestmark = pytest.mark.slow


def test_training_changes_the_encoder_and_writes_its_reports(world):
    before, after = (load_file(world / name / "model.safetensors") for name in ("tiny", "model"))
    encoder = [name for name in before if "layer." in name and name.endswith("weight")]
    assert encoder and all(not torch.equal(before[name], after[name]) for name in encoder)
    assert {"eval_accuracy", "eval_balanced_accuracy", "eval_recall_flower"} <= results(world / "model").keys()
    assert "not confidential" in (world / "model/README.md").read_text()
    assert Image.open(world / "model/learning_curves.png").width > 500


def test_a_stopped_run_resumes_from_its_checkpoints_weights(train):
    with watching(stop_at=2) as stopped:
        train(fails="")
    assert not Path("out/config.json").exists()
    train("--learning_rate", 0.1, fails="another learning_rate")
    with watching() as resumed:
        train()
    assert resumed[0][0] == 2 and same_weights(stopped[-1][1], resumed[0][1])
    train(fails="already exists")


SPY = """
import json, sys, zlib
from ppml_hf.cli.train_vit import main
from ppml_hf.encrypted.provider.trainer import VitTrainer

def digest(tensors):
    return zlib.crc32(b"".join(tensor.detach().contiguous().numpy().tobytes() for tensor in tensors))

real, seen, starts = VitTrainer.training_step, [], []
def step(self, model, inputs, *arguments):
    global trainer
    trainer, moments = self, [state["exp_avg"] for state in self.optimizer.state.values()]
    starts.append([self.state.global_step, digest(model.parameters()), digest(moments)])
    if len(starts) == 4:
        raise KeyboardInterrupt
    seen.extend(digest([row]) for row in inputs["pixel_values"])
    return real(self, model, inputs, *arguments)
VitTrainer.training_step = step
try:
    main()
except SystemExit:
    main()
with open(f"../rank{trainer.args.process_index}.json", "w") as file:
    json.dump({"seen": seen[:12], "starts": starts, "weights": digest(trainer.model.parameters())}, file)
"""


@pytest.mark.parametrize("machines", [1, 2])
def test_two_processes_share_the_rows_and_resume_alike_without_a_shared_folder(world, machines):
    Path("spy.py").write_text(SPY)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # On one machine, the line that the guide gives.
    how = ["--multi_gpu"] if machines == 1 else ["--config_file", ROOT / "recipes/accelerate/multi_node.yaml"]
    launch = [sys.executable, "-m", "accelerate.commands.launch", *how, "--num_processes", 2]
    launch += ["--main_process_ip", "127.0.0.1", "--main_process_port", port]
    recipe = ["../spy.py", "--dataset", world / "encrypted", "--model_name_or_path", world / "tiny"]
    recipe += ["--output_dir", "out", "--num_train_epochs", 2, "--total_train_batch_size", 8, "--use_cpu"]
    launchers = []
    for rank in range(machines):
        Path(f"machine{rank}").mkdir()
        command = list(map(str, [*launch, "--machine_rank", rank, *recipe]))
        launchers += [subprocess.Popen(command, cwd=f"machine{rank}", env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})]
    try:
        assert [launcher.wait(400) for launcher in launchers] == [0] * machines
    finally:
        for launcher in launchers:
            launcher.terminate()
    first, second = (json.loads(Path(f"rank{rank}.json").read_text()) for rank in (0, 1))
    assert len(set(first["seen"]) | set(second["seen"])) == 24
    assert first["starts"] == second["starts"] and first["starts"][3] == first["starts"][4]
    assert first["weights"] == second["weights"] and results("machine0/out")["eval_samples"] == 24
    assert not list(Path().glob("machine1/out/**/*.safetensors"))


def test_plain_data_is_announced_and_gets_a_validation_split(train, world):
    assert "PLAIN" in train("--image_size", 48, dataset=world / "plain/train").err
    assert "held out" in results()["scored_on"] and json.loads(Path("out/config.json").read_text())["image_size"] == 48


def test_unlabelled_rows_are_neither_trained_nor_scored_on(train, world):
    splits = DatasetDict(open_splits(world / "encrypted", streaming=False))
    splits.map(lambda row, i: {"label": row["label"] if i % 3 else -1}, with_indices=True).save_to_disk("partly")
    train(dataset="partly")
    assert results()["eval_samples"] == json.loads(Path("out/run.json").read_text())["pictures"] == 16


def test_a_streamed_dataset_trains_and_a_sorted_one_is_refused(run, train, world, monkeypatch):
    monkeypatch.setattr("ppml_hf.encrypted.provider.data.SHUFFLE_BUFFER", 11)
    train("--streaming", fails="--max_steps")
    train("--streaming", "--max_steps", 3, fails="sorted by class")
    monkeypatch.setattr("datasets.Dataset.shuffle", partialmethod(Dataset.shuffle, seed=0))
    run("encrypt", world / "plain", "mixed", "--key", world / "owner.key", "--shuffle")
    train("--streaming", "--max_steps", 3, dataset="mixed")
    assert results()["step"] == 3


def test_a_run_that_diverged_writes_no_model(train):
    train("--max_steps", 2, "--learning_rate", 1e30, "--save_strategy", "no", fails="diverged")
    assert not Path("out/config.json").exists()


def test_a_model_trained_from_an_adapted_one_keeps_the_mark(run, train, world):
    run("adapt", world / "tiny", "adapted", "--key", world / "owner.key")
    train("--model_name_or_path", "adapted", "--max_steps", 1)
    assert json.loads(Path("out/config.json").read_text())["ppml"]["adapted"]
    assert protection.ADAPTED in Path("out/README.md").read_text()


def test_the_papers_config_gives_the_papers_optimiser():
    run, args = build_arguments(parse_command_line([str(ROOT / "recipes/configs/paper.yaml")]))
    trainer = VitTrainer(
        model=torch.nn.Linear(2, 2), args=args, eval_dataset=[], decay_all_parameters=run.decay_all_parameters
    )
    (group,) = (group for group in trainer.create_optimizer().param_groups if group["params"])
    assert (group["lr"], group["momentum"], group["weight_decay"]) == (1e-4, 0.9, 5e-4)
    assert (args.train_batch_size, args.num_train_epochs, args.max_grad_norm, args.bf16) == (64, 15, 0, False)


def test_flags_win_over_the_config_and_typos_are_refused(run, tmp_path):
    (tmp_path / "c.yaml").write_text("learning_rate: 1e-3\nseed: 1\n")
    assert parse_command_line(["c.yaml", "--seed", "2"]) == {"learning_rate": 1e-3, "seed": 2}
    (tmp_path / "c.yaml").write_text("learning_rat: 1\n")
    run("train_vit", "c.yaml", fails="learning_rat")
    (tmp_path / "c.yaml").write_text("optim:\n")
    run("train_vit", "c.yaml", fails="no value for optim")


def test_a_hostile_model_folder_runs_no_code(run, world):
    class Trap:
        def __reduce__(self):
            return open, ("sprung", "w")

    folder, picture = Path(shutil.copytree(world / "tiny", "hostile")), world / "plain/test/flower/Hollis_001.png"
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"auto_map": {"AutoConfig": "trap.Config"}}))
    (folder / "trap.py").write_text("open('sprung', 'w')")
    run("predict", picture, "--model", folder)
    (folder / "model.safetensors").unlink()
    torch.save(Trap(), folder / "pytorch_model.bin")
    run("predict", picture, "--model", folder, fails="safetensors")
    assert not Path("sprung").exists()
