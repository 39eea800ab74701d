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
from PIL import Image

from ppml_hf.errors import PpmlError
from ppml_hf.models.pictures.backbone import Backbone, Extractor
from ppml_hf.models.pictures.hardware import Int8Linear, use_int8
from ppml_hf.summaries.entry import pool
from ppml_hf.summaries.owner.pictures import summarize_pictures
from tests.support.colours import COLOURS, patients
from tests.support.guides import stand_in
from tests.support.samples import STORED, photos, tiny_vit

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::ppml_hf.errors.PpmlWarning")]
SIZES = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "image_size": 32, "patch_size": 16}
CROP = {"size": {"shortest_edge": 36}, "crop_size": 32}
MODELS = {
    "vit": lambda: (
        hf.ViTForImageClassification(hf.ViTConfig(**SIZES, intermediate_size=32, initializer_range=0.1)),
        hf.ViTImageProcessorPil(size={"height": 32, "width": 32}),
    ),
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
CUT = ["vit", "dinov2, with no head"]


def saved(name, folder="backbone"):
    torch.manual_seed(0)
    for part in MODELS[name]():
        part.save_pretrained(folder)
    return folder


def summary(pictures, epsilon, model, **more):
    return summarize_pictures(pictures, epsilon, classes=COLOURS, model=model, budget=1e9, **more)


@pytest.mark.parametrize(("name", "features"), [*((name, "final") for name in MODELS), *((name, 2) for name in CUT)])
def test_stock_pipeline_gives_the_probabilities_of_the_fitted_head(name, features):
    pictures = patients([1] * 60)
    head = pool([summary(pictures, 300, saved(name), features=features)], "out").classifier
    head = head if isinstance(head, torch.nn.Linear) else head[-1]
    backbone, images = Backbone.load("backbone"), [image.resize((50, 30)) for image in pictures[:3]["image"]]
    read = torch.tensor(Extractor(backbone, backbone.layers(features)[0])([*map(backbone.fitted, images)]))
    expected = (read @ head.weight[:, -read.shape[1] :].T + head.bias).softmax(1).max(1).values.tolist()
    answers = [ranking[0] for ranking in hf.pipeline("image-classification", "out")(images)]
    assert [answer["label"] for answer in answers] == COLOURS
    assert [answer["score"] for answer in answers] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", CUT)
def test_a_middle_feature_is_the_mean_normalised_patch_token_of_the_backbone_itself(name):
    backbone = Backbone.load(saved(name))
    batch, model = torch.stack(backbone.photographs), backbone.classifier.model
    with torch.inference_mode():
        tokens = model(batch, output_hidden_states=True).hidden_states[2][:, 1:]
    expected = torch.nn.functional.layer_norm(tokens, [16], eps=model.config.layer_norm_eps).mean(1)
    assert np.allclose(backbone.up_to(2).features(batch)[:, 16:], expected, atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_the_backbone_and_the_pooled_model_see_a_pictures_edge(name):
    pool([summary(patients([1] * 6), 1, saved(name))], "out")
    marked = np.zeros((300, 400, 3), np.uint8)
    marked[:12, :16] = 255
    for processor in (Backbone.load("backbone").classifier.processor, hf.AutoImageProcessor.from_pretrained("out")):
        seen, blank = processor([marked, 0 * marked])["pixel_values"]
        assert np.abs(seen - blank).max() > 0.5


def test_owners_whose_processors_differ_do_not_pool():
    models = tiny_vit(Path("one")), tiny_vit(Path("other"), do_normalize=False)
    first, second = (summary(patients([1] * 6), 1, model, features="final", site=model.name) for model in models)
    with pytest.raises(PpmlError, match="image processors"):
        pool([first, second])
    with pytest.raises(PpmlError, match="image processors"):
        pool([first], model="other")


def test_a_stored_summary_keeps_the_crop_that_it_was_made_with():
    stored, folder = STORED / "v2" / "picture_summary", shutil.copytree(STORED / "v1" / "backbone", "cropping")
    hf.BitImageProcessorPil(size={"shortest_edge": 20}, crop_size=16).save_pretrained(folder)
    assert pool([stored], model=folder).processor.do_center_crop
    with pytest.raises(PpmlError, match="saw the centre"):
        pool([stored, summary(patients([1] * 30), 300, folder)], model=folder)


@pytest.mark.parametrize("name", MODELS)
def test_a_pictures_feature_does_not_depend_on_the_others(name):
    backbone = Backbone.load(saved(name))
    extract, images = Extractor(backbone, backbone.layers()[-1]), [*map(Image.fromarray, photos(5))]
    assert np.array_equal(extract(images)[2:], extract(images[2:]))


@pytest.mark.gpu
@pytest.mark.parametrize("layer", [0, 2])
def test_features_on_cuda_are_those_of_the_cpu_and_independent_of_the_others(layer):
    backbone = Backbone.load(saved("vit"))
    extract, images = Extractor(backbone, layer), [*map(Image.fromarray, photos(5))]
    exact = backbone.up_to(layer).features(torch.stack([*map(backbone.classifier.inputs, images)]))[:, -16:]
    assert extract.classifier.model.device.type == "cuda" and np.allclose(extract(images), exact, atol=0.1)
    assert np.array_equal(extract(images)[2:], extract(images[2:]))


def test_the_digest_covers_batch_norm_statistics():
    first = Backbone.load(saved("resnet, with a head to focus by"))
    next(buffer for name, buffer in first.classifier.model.named_buffers() if "running_mean" in name).add_(1)
    first.classifier.model.save_pretrained("backbone")
    assert Backbone.load("backbone").id.digest != first.id.digest


@pytest.mark.parametrize("sign", ["config", "card", "run", "checkpoint"])
def test_a_model_that_this_product_trained_is_no_backbone(sign):
    folder = tiny_vit(Path("run/checkpoint-3" if sign == "checkpoint" else "run"))
    if sign == "config":
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | {"ppml_trained": {"version": 1}}))
    elif sign == "card":
        shutil.copy(STORED / "v1" / "adapted" / "README.md", folder)
    else:
        Path("run/run.json").write_text("{}")
    with pytest.raises(PpmlError, match="no public backbone"):
        Backbone.load(folder)


def test_remote_code_is_never_run():
    folder = tiny_vit(Path("odd"))
    (folder / "own.py").write_text("raise SystemExit('ran')")
    for name, key in (("config.json", "AutoConfig"), ("preprocessor_config.json", "AutoImageProcessor")):
        (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | {"auto_map": {key: "own.Own"}}))
    assert Backbone.load(folder).space(0).width == 32
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Own"}}))
    with pytest.raises(PpmlError, match="own code"):
        Backbone.load(folder)


def test_on_another_machine_a_hub_backbone_is_fetched_and_a_local_one_asked_for(hub, monkeypatch, tmp_path):
    stand_in(hub, "public/tiny", tiny_vit(Path("tiny")))
    local, named = (
        summary(patients([1] * 6), 1, source, features="final", site=source) for source in ("./tiny", "public/tiny")
    )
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
