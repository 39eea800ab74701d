"""Small pictures, tables and models for the tests."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared" / "data"
STORED = ROOT / "tests" / "stored"
SIZE = 32
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="the public data in ../shared is absent")


@functools.cache
def _photographs():
    from sklearn.datasets import load_sample_images

    return load_sample_images().images


def photos(count, size=SIZE, seed=0):
    """Crops of a temple (even rows) and of a flower (odd rows)."""
    corners = np.random.default_rng(seed).integers(0, [427 - size, 640 - size], (count, 2))
    return np.stack([_photographs()[row % 2][y : y + size, x : x + size] for row, (y, x) in enumerate(corners)])


def class_folders(root, count=24, size=SIZE, splits=("",)):
    for seed, split in enumerate(splits):
        for row, pixels in enumerate(photos(count, size, seed)):
            file = root / split / ("temple", "flower")[row % 2] / f"Hollis_{row:03}.png"
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(file)
    return root


def tiny_vit(folder, size=SIZE, **processor):
    import torch
    from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessorPil

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    ViTForImageClassification(ViTConfig(**sizes, image_size=size, num_labels=5)).save_pretrained(folder)
    ViTImageProcessorPil(size={"height": size, "width": size}, **processor).save_pretrained(folder)
    return folder


SCHEMA = """\
version: 1
label: ill
classes: [No, Yes]
positive: Yes
k: 1
columns:
  patient_id: {role: drop}
  age: {role: sensitive, type: integer, bounds: [0, 100]}
  sex: {role: sensitive, type: category, values: [Female, Male]}
  marker: {role: clear, type: real}
  ward: {role: clear, type: category, values: [East, West]}
"""
BOUNDED_SCHEMA = SCHEMA.replace("real}", "real, bounds: [0, 12]}")  # as a summary needs it


def clinic_rows(count=120, seed=0):
    generator = np.random.default_rng(seed)
    rows = [["patient_id", "age", "sex", "marker", "ward", "ill"]]
    for row in range(count):
        ill = row % 3 == 0
        age, marker = generator.integers(20, 50) + 35 * ill, generator.normal(3 + 4 * ill)
        sex, ward = generator.choice(["Female", "Male"]), generator.choice(["East", "West"])
        rows.append(
            [f"P{7000 + row}", str(age), sex, "" if row == 5 else f"{marker:.2f}", ward, "Yes" if ill else "No"]
        )
    return rows


def write_csv(path, rows):
    path.write_text("".join(",".join(row) + "\n" for row in rows), encoding="utf-8")
    return path


def all_bytes(folder):
    return b"".join(file.name.encode() + file.read_bytes() for file in sorted(folder.rglob("*")) if file.is_file())


def python(*arguments, env=None, **options):
    """A process of its own, which must succeed."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=env or os.environ, timeout=400, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout
