"""Training, features and serving on each device, against full precision on the CPU."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from ppml_hf import Key, fine_tune
from ppml_hf.encrypted.owner.cipher import encrypt_pixels
from ppml_hf.models.pictures.classifier import PictureClassifier
from ppml_hf.models.pictures.vit import Vit
from ppml_hf.serving import wire
from ppml_hf.serving.provider.service import Service
from tests.support.samples import photos

pytestmark = pytest.mark.slow


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    if request.param == "cpu":
        monkeypatch.setattr(torch.accelerator, "is_available", lambda: False)
    return request.param


def test_training_moves_the_weights_on_the_device(world, device):
    model = fine_tune(world / "encrypted", world / "tiny", max_steps=2, class_weights="balanced")
    name = "vit.embeddings.patch_embeddings.projection.weight"
    assert model.device.type == device and np.isfinite(model.eval_results["eval_loss"])
    assert not torch.equal(model.state_dict()[name].cpu(), load_file(world / "tiny/model.safetensors")[name])


def test_features_are_those_of_the_cpu(world, device):
    exact, fast = PictureClassifier.load(world / "tiny"), PictureClassifier.load(world / "tiny").for_inference()
    batch = torch.stack([exact.prepare(pixels) for pixels in photos(4)])
    assert fast.model.device.type == device
    assert np.allclose(fast.features(batch), exact.features(batch), atol=0.1)


def test_a_server_answers_as_the_cpu_does(world, device):
    key, service = Key.load(world / "owner.key"), Service.load(str(world / "model"), None)
    pixels = encrypt_pixels(photos(1)[0], key)
    reply = service.classify_picture(wire.picture_request(pixels, key.id, 2))
    (expected,) = Vit.load(world / "model").classify([pixels])
    assert service.vit.model.device.type == device
    scores = [{entry["label"]: entry["score"] for entry in ranking} for ranking in (reply["answer"], expected)]
    assert scores[0] == pytest.approx(scores[1], abs=0.02)
