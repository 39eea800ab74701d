"""Any transformers image model as the backbone."""

import json
import platform
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hf
from huggingface_hub import constants

from ppml_hf.owner.picture_summaries.summarizing import summarize_pictures
from ppml_hf.owner.sealed.sealing import seal_dataset
from ppml_hf.provider.pooling import pool
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.models.backbone import Backbone
from ppml_hf.public.models.int8 import Int8Linear, use_int8
from tests.support.colours import COLOURS, patients
from tests.support.guides import stand_in
from tests.support.samples import STORED, photos

pytestmark = pytest.mark.filterwarnings("ignore::ppml_hf.public.errors.PpmlWarning")
SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 16}
CROP = {"size": {"shortest_edge": 36}, "crop_size": 32}
MODELS = {
    "dinov2, with no head": lambda: (hf.Dinov2Model(hf.Dinov2Config(**SIZES)), hf.BitImageProcessorPil(**CROP)),
    "dinov2, on pictures of any shape": lambda: (
        hf.Dinov2Model(hf.Dinov2Config(**SIZES)),
        hf.BitImageProcessorPil(**CROP, do_center_crop=False),
    ),
    "resnet, with a head to focus by": lambda: (
        hf.ResNetForImageClassification(
            hf.ResNetConfig(embedding_size=8, hidden_sizes=[160], depths=[1], num_labels=200)
        ),
        hf.ConvNextImageProcessorPil(size={"shortest_edge": 32}),
    ),
}


def saved(name, folder="backbone"):
    torch.manual_seed(0)
    for part in MODELS[name]():
        part.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("release", [summarize_pictures, seal_dataset])
@pytest.mark.parametrize("name", MODELS)
def test_a_model_pooled_on_another_backbone_runs_in_stock_pipeline(name, release):
    pictures = patients([1] * 1200)  # so many that the real, unseeded noise of sealing decides nothing
    pool([release(pictures, 6, model=saved(name))], "out")
    answers = hf.pipeline("image-classification", "out")(list(pictures[:9]["image"]))
    assert [ranking[0]["label"] for ranking in answers] == COLOURS * 3


@pytest.mark.parametrize("name", MODELS)
def test_a_pictures_feature_does_not_depend_on_the_others(name):
    backbone = Backbone.load(saved(name)).for_inference()
    inputs = [backbone.classifier.prepare(pixels[: 20 + row]) for row, pixels in enumerate(photos(11))]
    assert np.array_equal(backbone.features(inputs)[2:], backbone.features(inputs[2:]))


def test_the_digest_covers_batch_norm_statistics():
    first = Backbone.load(saved("resnet, with a head to focus by"))
    next(buffer for name, buffer in first.classifier.model.named_buffers() if "running_mean" in name).add_(1)
    first.classifier.model.save_pretrained("backbone")
    assert Backbone.load("backbone").id.digest != first.id.digest


@pytest.mark.parametrize("sign", ["config", "card", "run", "checkpoint"])
def test_a_model_that_this_product_trained_is_no_backbone(run, world, sign):
    folder = Path(shutil.copytree(world / "tiny", "run/checkpoint-3" if sign == "checkpoint" else "run"))
    if sign == "config":
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | {"ppml_trained": {"version": 1}}))
    elif sign == "card":
        shutil.copy(STORED / "v1" / "adapted" / "README.md", folder)
    else:
        Path("run/run.json").write_text("{}")
    for command in ("seal", "summarize"):
        run(command, world / "plain", "out", "--epsilon", 1, "--model", folder, fails="no public backbone")


def test_remote_code_is_never_run(world):
    folder = Path(shutil.copytree(world / "tiny", "odd"))
    (folder / "own.py").write_text("raise SystemExit('ran')")
    for name, key in (("config.json", "AutoConfig"), ("preprocessor_config.json", "AutoImageProcessor")):
        (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | {"auto_map": {key: "own.Own"}}))
    assert Backbone.load(folder).width == 32
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Own"}}))
    with pytest.raises(PpmlError, match="its own code"):
        Backbone.load(folder)


def test_on_another_machine_a_hub_backbone_is_fetched_and_a_local_one_asked_for(world, hub, monkeypatch, tmp_path):
    stand_in(hub, "public/tiny", world / "tiny")
    local, named = (summarize_pictures(patients([1] * 6), 1, model=model) for model in (world / "tiny", "public/tiny"))
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", str(tmp_path / "assets"), raising=False)
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    with pytest.raises(PpmlError, match="Get a copy"):
        pool([local])
    pool([local, named], "out")
    assert "base_model: public/tiny" in Path("out/README.md").read_text()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="int8 is for x86")
def test_int8_stays_close_treats_each_row_alone_and_is_undone_where_it_does_not_fit():
    torch.manual_seed(0)
    model, rows = torch.nn.Sequential(torch.nn.Linear(256, 300), torch.nn.Linear(300, 4)), torch.randn(2, 5, 256)
    with torch.inference_mode():
        exact = model(rows)
        assert not use_int8(model, lambda: (rows @ model[0].weight.T).numpy()) and torch.equal(model(rows), exact)
        assert use_int8(model, lambda: model(rows).numpy()) and isinstance(model[0], Int8Linear)
        assert 0 < (model(rows) - exact).norm() < 0.03 * exact.norm()
        assert torch.equal(model(rows)[0], model(rows * torch.tensor([1, 1000])[:, None, None])[0])
