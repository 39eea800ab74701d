"""The main job on scikit-learn's digits, playing owner and provider in turn."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from ppml_hf.data.pictures.pixels import plain_pixels
from ppml_hf.data.pictures.sheets import sheet
from ppml_hf.encrypted.owner.export import export_encrypted
from ppml_hf.encrypted.owner.key import Key
from ppml_hf.encrypted.owner.predicting import predict
from ppml_hf.encrypted.owner.queries import query_pixels
from ppml_hf.encrypted.provider.settings import build_arguments
from ppml_hf.encrypted.provider.training import train
from ppml_hf.privacy import protection
from ppml_hf.reporting import say, warn
from ppml_hf.storage import layouts
from ppml_hf.storage.outputs import staged

HOME = Path("outputs/demo")
SIZE, TRAINING_PICTURES = 112, 1437
SETTINGS = {
    "max_train_samples": 1200,
    "num_train_epochs": 1,
    "learning_rate": 1e-4,
    "warmup_steps": 5,
    "logging_steps": 10,
    "save_strategy": "no",
}


def run_demo(settings: Mapping[str, Any], home: Path = HOME) -> None:
    """`settings` are those of the recipe. The owner's files go to `home/owner`, the provider's to `home/provider`."""
    owner, data = home / "owner", home / "provider" / "data"
    own_folder = {"output_dir": str(home / "provider" / "model"), "overwrite": True}
    if "output_dir" in settings:  # a folder of the user's is not replaced unasked, and never holds the key
        own_folder, target = {}, Path(settings["output_dir"]).resolve()
        owner, data = (target.with_name(f"{target.name}-demo-{part}") for part in ("owner", "data"))
    settings = SETTINGS | own_folder | {**settings, "dataset": str(data)}
    run, args = build_arguments(settings)
    with args.main_process_first(local=False, desc="preparing"):
        if args.should_save:
            key_file = _prepare(owner, data, run.image_size or SIZE)
            _step(2, "The provider fine-tunes ViT.", f"It sees {data}: permuted pictures and their labels. No key.")
    train(settings)
    if args.should_save and args.do_train:
        _query(owner, key_file, Path(args.output_dir))


def _step(number: int, title: str, who_sees_what: str) -> None:
    say(f"\n{number}. {title}", headline=True)
    say(who_sees_what)


def _prepare(owner: Path, data: Path, size: int) -> Path:
    _step(1, "The owner makes a key and encrypts.", f"The key and the plain digits stay in {owner}.")
    key = Key.generate(image_size=size)
    key_file = owner / f"{key.id}.key"  # under its id, so that no earlier run's key is replaced
    key.save(key_file)
    digits = load_digits()
    with staged(owner / "digits", layouts.DEMO_PICTURES, overwrite=True) as folder:
        for row in range(len(digits.target)):
            file = folder / ("train" if row < TRAINING_PICTURES else "test") / str(digits.target[row]) / f"{row}.png"
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.round(digits.images[row] * 255 / 16).astype(np.uint8)).save(file)
    export_encrypted(owner / "digits", data, key, overwrite=True)
    shown = _one_of_each(owner)
    rows = {"The owner sees": [plain_pixels(file, size) for file in shown]}
    sheet(rows | {"The provider sees": [query_pixels(file, key) for file in shown]}).save(owner / "sheet.png")
    say(f"Encrypted {len(digits.target):,} digits under {key.descriptor}. Compare both sides in {owner / 'sheet.png'}.")
    return key_file


def _one_of_each(owner: Path) -> list[Path]:
    return [min(folder.iterdir()) for folder in sorted((owner / "digits" / "test").iterdir())]


def _query(owner: Path, key_file: Path, model: Path) -> None:
    _step(3, "The owner asks about new digits.", "The model sees each one encrypted, and its host sees the answer.")
    files = _one_of_each(owner)
    for file, (best,) in zip(files, predict(files, Key.load(key_file), model=str(model)).rankings(1), strict=True):
        say(f"  a {file.parent.name} is read as {best['label']} ({best['score']:.0%})")
    accuracy = json.loads((model / layouts.EVAL_RESULTS).read_bytes())["eval_accuracy"]
    say(f"\nAccuracy on encrypted test digits: {accuracy:.1%}. Ask again with:", headline=True)
    say(f"  ppml-hf predict {files[0]} --key {key_file} --model {model}")
    warn(protection.PICTURES)
