import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import ViTModel

from ppml_hf import Key
from ppml_hf.encrypted.owner.adapting import adapt, reorder
from ppml_hf.encrypted.owner.cipher import encrypt_pixels
from ppml_hf.encrypted.owner.pipelines import pipeline
from ppml_hf.errors import PpmlWarning
from ppml_hf.models.pictures.vit import Vit
from ppml_hf.privacy import protection
from ppml_hf.storage.locations import STOCK_MODEL
from tests.support.samples import ROOT, photos, python, tiny_vit

pytestmark = pytest.mark.slow


def logit_gap(source, size):
    key, plain, original = Key.generate(0, 0, size), photos(2, size), Vit.load(source)
    original.resize(size)
    adapted = reorder(Vit.load(source), key)
    with torch.no_grad():
        expected = original.model(original.inputs(plain)).logits
        return float((adapted.model(adapted.inputs(encrypt_pixels(plain, key))).logits - expected).abs().max())


@pytest.mark.parametrize("size", [32, 64])
@pytest.mark.parametrize("processor", [{}, {"image_mean": [0.49, 0.46, 0.41], "image_std": [0.2, 0.3, 0.4]}])
def test_an_adapted_model_gives_the_plain_logits(tmp_path, size, processor):
    assert logit_gap(tiny_vit(tmp_path, **processor), size) < 1e-4


@pytest.mark.network
def test_the_adapted_stock_model_gives_the_plain_logits(outside_env):
    script = f"from tests.encrypted.test_adapt import logit_gap; print(logit_gap({STOCK_MODEL!r}, 224))"
    assert float(python("-c", script, env=outside_env, cwd=ROOT)) < 1e-4


def test_predictions_agree_and_need_the_models_key(run, world):
    picture, key = world / "plain/test/temple/Hollis_000.png", world / "owner.key"
    assert protection.ADAPTED[:30] in run("adapt", world / "tiny", "adapted", "--key", key).err
    plain = json.loads(run("predict", picture, "--model", world / "tiny", "--json").out)
    encrypted = json.loads(run("predict", picture, "--model", "adapted", "--key", key, "--json").out)
    assert np.allclose(*([entry["score"] for entry in ranking[0]] for ranking in (plain, encrypted)), atol=0.01)
    run("predict", picture, "--model", "adapted", fails="--key")
    run("keygen", "other.key", "--image-size", 32, "--patch-size", 8)
    run("predict", picture, "--model", "adapted", "--key", "other.key", fails=Key.load(key).id)
    run("adapt", world / "tiny", "wrong", "--key", "other.key", fails="patch size")


def test_adapting_a_model_in_memory_keeps_its_answers_and_says_when_it_cannot(world):
    picture, key = world / "plain/test/temple/Hollis_000.png", Key.generate(0, 0, 32)
    with pytest.warns(PpmlWarning) as same_size:
        adapted = adapt(world / "tiny", key)
    scores = [
        {entry["label"]: entry["score"] for entry in classify(picture)}
        for classify in (pipeline(world / "tiny"), pipeline(adapted, key))
    ]
    assert scores[0] == pytest.approx(scores[1], abs=0.01) and len(same_size) == 1
    with pytest.warns(PpmlWarning) as resized:
        adapt(world / "tiny", Key.generate(image_size=64), "larger")
    assert "fine-tuned" in str(resized[0].message) and str(resized[0].message) in Path("larger/README.md").read_text()


def test_a_model_with_no_classifier_answers_only_once_it_is_fine_tuned(run, world):
    ViTModel.from_pretrained(world / "tiny").save_pretrained("encoder")
    shutil.copy(world / "tiny/preprocessor_config.json", "encoder")
    run("adapt", "encoder", "adapted", "--key", world / "owner.key")
    query = "predict", world / "plain/test/temple/Hollis_000.png", "--key", world / "owner.key", "--model"
    run(*query, "adapted", fails="Fine-tune it first")
    run("train_vit", "--dataset", world / "encrypted", "--model_name_or_path", "adapted", "--max_steps", 1)
    run(*query, "outputs/model")
