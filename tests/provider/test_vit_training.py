import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from ppml_hf.provider.encrypted.settings import build_arguments, parse_command_line
from ppml_hf.provider.encrypted.trainer import VitTrainer
from ppml_hf.public import protection
from ppml_hf.public.pictures.sources import open_splits
from tests.support.samples import ROOT
from tests.support.training import results


def test_training_changes_the_encoder_and_writes_its_reports(world):
    before, after = (load_file(world / name / "model.safetensors") for name in ("tiny", "model"))
    encoder = [name for name in before if "layer." in name and name.endswith("weight")]
    assert encoder and all(not torch.equal(before[name], after[name]) for name in encoder)
    assert {"eval_accuracy", "eval_balanced_accuracy", "eval_recall_flower"} <= results(world / "model").keys()
    assert "not confidential" in (world / "model/README.md").read_text()
    assert Image.open(world / "model/learning_curves.png").width > 500


def test_the_stock_pipeline_agrees_with_predict(run, world):
    from transformers import pipeline

    picture, key = world / "plain/test/flower/Hollis_001.png", world / "owner.key"
    run("encrypt", picture, "query.png", "--key", key)
    ((ours, _),) = json.loads(run("predict", picture, "--key", key, "--model", world / "model", "--json").out)
    theirs = {
        entry["label"]: entry["score"] for entry in pipeline("image-classification", str(world / "model"))("query.png")
    }
    assert theirs[ours["label"]] == pytest.approx(ours["score"], abs=0.02)


def test_a_stopped_run_resumes_from_its_checkpoints_weights(train, monkeypatch):
    real, starts = VitTrainer.training_step, []

    def step(self, model, *arguments, **options):
        starts.append((self.state.global_step, {k: v.clone() for k, v in model.state_dict().items()}))
        if len(starts) == 3:
            raise KeyboardInterrupt
        return real(self, model, *arguments, **options)

    monkeypatch.setattr(VitTrainer, "training_step", step)
    train(fails="")
    assert not Path("out/config.json").exists()
    train("--learning_rate", 0.1, fails="another learning_rate")
    train()
    (stopped_at, stopped), (resumed_at, resumed) = starts[2:4]
    assert stopped_at == resumed_at == 2 and all(torch.equal(stopped[name], resumed[name]) for name in stopped)
    train(fails="already exists")


SPY = """
import json, os, sys, zlib
from ppml_hf.cli.train_vit import main
from ppml_hf.provider.encrypted.trainer import VitTrainer

real, seen = VitTrainer.training_step, []
def step(self, model, inputs, *arguments):
    global trainer
    trainer = self
    seen.extend(zlib.crc32(row.numpy().tobytes()) for row in inputs["pixel_values"].contiguous())
    return real(self, model, inputs, *arguments)
VitTrainer.training_step = step
main()
weights = zlib.crc32(b"".join(p.detach().numpy().tobytes() for p in trainer.model.parameters()))
with open(f"rank{trainer.args.process_index}.json", "w") as file:
    json.dump({"seen": seen, "weights": weights}, file)
"""


@pytest.mark.parametrize("machines", [1, 2])
def test_two_processes_see_disjoint_rows_and_end_with_equal_weights(world, machines):
    Path("spy.py").write_text(SPY)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    config = ROOT / "recipes/accelerate" / ("multi_gpu.yaml" if machines == 1 else "multi_node.yaml")
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--config_file", config, "--num_processes", 2]
    launch += ["--main_process_ip", "127.0.0.1", "--main_process_port", port]
    recipe = ["spy.py", "--dataset", world / "encrypted", "--model_name_or_path", world / "tiny", "--output_dir", "out"]
    recipe += ["--num_train_epochs", 1, "--total_train_batch_size", 8, "--use_cpu"]
    commands = [list(map(str, [*launch, "--machine_rank", rank, *recipe])) for rank in range(machines)]
    launchers = [subprocess.Popen(command, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}) for command in commands]
    try:
        assert [launcher.wait(300) for launcher in launchers] == [0] * machines
    finally:
        for launcher in launchers:
            launcher.terminate()
    first, second = (json.loads(Path(f"rank{rank}.json").read_text()) for rank in (0, 1))
    assert len(first["seen"]) == len(second["seen"]) == 12 and not set(first["seen"]) & set(second["seen"])
    assert first["weights"] == second["weights"] and results()["eval_samples"] == 24


def test_plain_data_is_announced_and_gets_a_validation_split(train, world):
    assert "PLAIN" in train("--image_size", 48, dataset=world / "plain/train").err
    assert "held out" in results()["scored_on"] and json.loads(Path("out/config.json").read_text())["image_size"] == 48


def test_unlabelled_rows_are_neither_trained_nor_scored_on(train, world):
    from datasets import DatasetDict

    splits = DatasetDict(open_splits(world / "encrypted", streaming=False))
    splits.map(lambda row, i: {"label": row["label"] if i % 3 else -1}, with_indices=True).save_to_disk("partly")
    train(dataset="partly")
    assert results()["eval_samples"] == json.loads(Path("out/run.json").read_text())["pictures"] == 16


def test_a_streamed_dataset_trains_and_a_sorted_one_is_pointed_out(run, train, world, monkeypatch):
    monkeypatch.setattr("ppml_hf.provider.encrypted.data.SHUFFLE_BUFFER", 12)
    train("--streaming", fails="--max_steps")
    assert "sorted by class" in train("--streaming", "--max_steps", 3).err and results()["step"] == 3
    run("encrypt", world / "plain", "mixed", "--key", world / "owner.key", "--shuffle")
    assert "sorted by class" not in train("--streaming", "--max_steps", 1, "--overwrite", dataset="mixed").err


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
