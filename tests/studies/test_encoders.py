"""Each family of encoder goes from `join` to `pipeline`, and one that cannot is refused before any ε is spent."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image

import ppml_hf
from ppml_hf import PpmlError
from ppml_hf.models.pictures import rehearsal
from ppml_hf.models.pictures.backbone import Backbone, Extractor
from ppml_hf.privacy.owner.ledger import Ledger, home
from tests.studies.hospitals import conduct
from tests.studies.toy import Consortium
from tests.support.encoders import FAMILIES, TIMM, saved_encoder
from tests.support.samples import tiny_vit

pytestmark = pytest.mark.slow
SHADES = {"dark": 20, "light": 190}
# transformers has no class for a head on these features.
ONLY_OURS = {
    *((family, features) for family in ("dinov3", "dinov3 convnext") for features in ("final", "middle")),
    *((family, "middle") for family in ("mobilenet", "swin", *TIMM)),
}
STUDIES = [
    ("clip", "final"),
    ("clip vision", "middle"),
    ("siglip", "middle"),
    ("vit-mae", "final"),
    ("dinov3", "middle"),
    ("grey vit", "middle"),
    ("resnet", "middle"),
    ("timm resnet", "final"),
    ("timm resnet", "middle"),
    ("timm grey resnet", "final"),
    ("timm vit", "final"),
    ("timm vit", "middle"),
]


def scan(shade, generator):
    return Image.fromarray((SHADES[shade] + generator.integers(0, 40, (30, 50))).astype(np.uint8))


def scans(folder, each=6):
    generator = np.random.default_rng(0)
    for shade in SHADES:
        (folder / shade).mkdir(parents=True)
        for number in range(each):
            scan(shade, generator).save(folder / shade / f"{number}.png")
    return folder


def study_of(root, features=None, epsilon=20):
    pictures = {"classes": list(SHADES), "backbone": "encoder"} | ({"features": features} if features else {})
    trial = Consortium(root, ["east"], pictures=pictures, epsilon=epsilon)
    trial.file = trial.study  # so that the provider does not load the backbone again in each round
    trial.data = {"east": scans(root / "scans")}
    return trial


@pytest.mark.parametrize(("family", "features"), STUDIES)
def test_a_study_gives_a_model_that_a_pipeline_runs(tmp_path, seeded, family, features):
    saved_encoder(family, "encoder")
    conduct(study_of(tmp_path, features), budget=1000)
    pictures = [scan(shade, np.random.default_rng(1)) for shade in SHADES]
    ours = [ranking[0] for ranking in ppml_hf.pipeline("model")(pictures)]
    assert [answer["label"] for answer in ours] == list(SHADES)
    assert ("does not load this model" in Path("model/README.md").read_text()) == ((family, features) in ONLY_OURS)
    if (family, features) in ONLY_OURS:
        with pytest.raises(ValueError, match="ppml_hf_encoder"):
            hf.pipeline("image-classification", "model")
    else:
        stock = [ranking[0] for ranking in hf.pipeline("image-classification", "model")(pictures)]
        assert [answer["label"] for answer in stock] == list(SHADES)
        assert [answer["score"] for answer in stock] == pytest.approx([answer["score"] for answer in ours], abs=0.05)


@pytest.mark.parametrize("family", [*FAMILIES, *TIMM])
def test_every_family_passes_its_rehearsal_at_both_layers(family):
    saved_encoder(family, "encoder")
    backbone = Backbone.load("encoder")
    for features in ("final", "middle"):
        (layer,) = backbone.layers(features)
        rehearsal.rehearse(backbone, [layer])
        assert backbone.up_to(layer).is_stock == ((family, features) not in ONLY_OURS)


def _unmasked(model, pixels):
    model.config.mask_ratio = 0.0
    return model.vit(pixels).last_hidden_state[:, 0]


def _normalised(tokens):
    return torch.nn.functional.layer_norm(tokens, tokens.shape[-1:])


def _hidden(model, pixels, layer):
    return model(pixels, output_hidden_states=True).hidden_states[layer]


@pytest.mark.parametrize(
    ("family", "features", "expected"),
    [
        ("clip vision", "final", lambda model, pixels: model(pixels).last_hidden_state[:, 1:].mean(1)),
        ("clip", 1, lambda model, pixels: _hidden(model.vision_model, pixels, 1)[:, 1:].mean(1)),
        ("siglip vision", 1, lambda model, pixels: _normalised(_hidden(model, pixels, 1)).mean(1)),
        ("vit-mae", "final", _unmasked),
        ("dinov3", "final", lambda model, pixels: model(pixels).pooler_output),
        ("dinov3 convnext", 2, lambda model, pixels: _hidden(model, pixels, 2).mean((2, 3))),
        ("grey vit", "final", lambda model, pixels: model(pixels[:, :1]).last_hidden_state[:, 0]),
        ("resnet", "middle", lambda model, pixels: _hidden(model, pixels, 2).mean((2, 3))),
        ("timm grey resnet", "final", lambda model, pixels: model.forward_features(pixels[:, :1]).mean((2, 3))),
        ("timm resnet", 3, lambda model, pixels: model.forward_intermediates(pixels)[1][2].mean((2, 3))),
    ],
)
def test_features_are_those_of_the_checkpoint_itself(family, features, expected):
    model, backbone = saved_encoder(family, "encoder"), Backbone.load("encoder")
    pixels = backbone.classifier.inputs(scan("light", np.random.default_rng(0)).convert("RGB"))[None]
    with torch.inference_mode():
        wanted = expected(model, pixels)
    assert np.allclose(backbone.up_to(*backbone.layers(features)).features(pixels), wanted, atol=1e-3)


def _unstable_weights(monkeypatch):
    initial = hf.ViTForImageClassification.eval

    def with_random_bias(model):
        model.vit.layernorm.bias.data.normal_()
        return initial(model)

    monkeypatch.setattr(hf.ViTForImageClassification, "eval", with_random_bias)


def _random_features(monkeypatch):
    exact = Extractor.features
    monkeypatch.setattr(Extractor, "features", lambda *given: exact(*given) + np.random.default_rng().random())


def _lossy_saving(monkeypatch):
    exact = rehearsal.save_model

    def save(model, *rest):
        model.classifier.weight.data.zero_()
        exact(model, *rest)

    monkeypatch.setattr(rehearsal, "save_model", save)


@pytest.mark.parametrize("fault", [_unstable_weights, _random_features, _lossy_saving])
def test_a_backbone_that_would_give_no_model_is_refused_before_anything_is_spent(tmp_path, monkeypatch, fault):
    tiny_vit(Path("encoder"), image_mean=[0.123] * 3)  # which no other test has rehearsed
    fault(monkeypatch)
    trial = study_of(tmp_path, epsilon=1)
    with pytest.raises(PpmlError, match="would never give a model"):
        trial.join("east")
    with pytest.raises(PpmlError, match="would never give a model"):
        ppml_hf.summarize_pictures("scans", 1, classes=list(SHADES), model="encoder")
    assert not trial.account("east").charges and not Ledger(home() / "ledger.json").account().charges


def test_a_provider_that_could_not_build_the_model_asks_nothing(tmp_path, monkeypatch):
    tiny_vit(Path("encoder"))
    trial = study_of(tmp_path, epsilon=1)
    trial.join("east")
    monkeypatch.setattr(rehearsal, "cached_assets_path", lambda *_: tmp_path)  # another machine's notes
    _lossy_saving(monkeypatch)
    with pytest.raises(PpmlError, match="would never give a model"):
        conduct(trial)
    assert not trial.path(1).exists()


@pytest.mark.parametrize(
    "change", [{"model_args": {"checkpoint_path": "weights.pth"}}, {"architecture": "local-dir:elsewhere.resnet18"}]
)
def test_a_timm_config_names_no_file_to_load(change):
    saved_encoder("timm resnet", "encoder")
    config = Path("encoder/config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(PpmlError, match=r"how to load it|names an architecture"):
        Backbone.load("encoder")


def test_without_its_extra_a_model_of_timm_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    Path("encoder").mkdir()
    Path("encoder/config.json").write_text(json.dumps({"architecture": "resnet18", "pretrained_cfg": {}}))
    with pytest.raises(PpmlError, match="`timm` extra"):
        Backbone.load("encoder")
