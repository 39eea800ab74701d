"""A tiny checkpoint with random weights for each family of encoder, in the form in which the Hub holds that family."""

import json
from pathlib import Path

import pytest
import torch
import transformers as hf
from safetensors.torch import save_file

SQUARE = {"height": 32, "width": 32}
LAYERS = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
VISION = LAYERS | {"image_size": 32, "patch_size": 16}
TEXT = LAYERS | {"vocab_size": 8, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 2}
STAGES = {"hidden_sizes": [8, 12, 16], "depths": [1, 1, 1]}
GREY = {"size": SQUARE, "image_mean": [0.4], "image_std": [0.3]}
DECODER = {f"decoder_{name}": size for name, size in LAYERS.items()}


def _cropping():
    return hf.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size=32)


def _resizing():
    return hf.ViTImageProcessorPil(size=SQUARE)


class _TorchvisionOnly:
    """DINOv3's processor has no class without torchvision."""

    def save_pretrained(self, folder):
        settings = {"image_processor_type": "DINOv3ViTImageProcessorFast", "size": SQUARE, "crop_size": None}
        Path(folder, "preprocessor_config.json").write_text(json.dumps(settings))


FAMILIES = {
    "clip": lambda: (hf.CLIPModel(hf.CLIPConfig(vision_config=VISION, text_config=TEXT)), _cropping()),
    "clip vision": lambda: (hf.CLIPVisionModel(hf.CLIPVisionConfig(**VISION)), _cropping()),
    "clip vision with projection": lambda: (
        hf.CLIPVisionModelWithProjection(hf.CLIPVisionConfig(**VISION)),
        _cropping(),
    ),
    "siglip": lambda: (
        hf.SiglipModel(hf.SiglipConfig(vision_config=VISION, text_config=TEXT)),
        hf.SiglipImageProcessorPil(size=SQUARE),
    ),
    "siglip vision": lambda: (
        hf.SiglipVisionModel(hf.SiglipVisionConfig(**VISION)),
        hf.SiglipImageProcessorPil(size=SQUARE),
    ),
    "vit-mae": lambda: (hf.ViTMAEForPreTraining(hf.ViTMAEConfig(**VISION, **DECODER)), _resizing()),
    "dinov2 with registers": lambda: (hf.Dinov2WithRegistersModel(hf.Dinov2WithRegistersConfig(**VISION)), _cropping()),
    "dinov3": lambda: (hf.DINOv3ViTModel(hf.DINOv3ViTConfig(**VISION, num_register_tokens=2)), _TorchvisionOnly()),
    "dinov3 convnext": lambda: (hf.DINOv3ConvNextModel(hf.DINOv3ConvNextConfig(**STAGES)), _TorchvisionOnly()),
    "grey vit": lambda: (hf.ViTModel(hf.ViTConfig(**VISION, num_channels=1)), hf.ViTImageProcessorPil(**GREY)),
    "grey resnet": lambda: (
        hf.ResNetModel(hf.ResNetConfig(**STAGES, embedding_size=8, num_channels=1)),
        hf.ViTImageProcessorPil(**GREY),
    ),
    "resnet": lambda: (hf.ResNetForImageClassification(hf.ResNetConfig(**STAGES, embedding_size=8)), _resizing()),
    "regnet": lambda: (hf.RegNetModel(hf.RegNetConfig(**STAGES, embedding_size=8, groups_width=4)), _resizing()),
    "convnext": lambda: (hf.ConvNextModel(hf.ConvNextConfig(**STAGES, num_stages=3)), _resizing()),
    "convnextv2": lambda: (hf.ConvNextV2Model(hf.ConvNextV2Config(**STAGES, num_stages=3)), _resizing()),
    "mobilenet": lambda: (
        hf.MobileNetV1Model(hf.MobileNetV1Config(depth_multiplier=0.03, initializer_range=0.4)),
        _resizing(),
    ),
    "swin": lambda: (
        hf.SwinModel(hf.SwinConfig(image_size=32, embed_dim=8, depths=[1, 1], num_heads=[1, 2], window_size=4)),
        _resizing(),
    ),
}
# The architecture, its arguments, and the channels and classes of the checkpoint.
TIMM = {
    "timm resnet": ("test_resnet", {}, 3, 5),
    "timm grey resnet": ("test_resnet", {}, 1, 5),
    "timm vit": ("test_vit", {"img_size": 32}, 3, 0),
}


def saved_encoder(family, folder):
    """Returns the network that was saved."""
    torch.manual_seed(0)
    if family in TIMM:
        return _saved_timm(*TIMM[family], Path(folder))
    model, processor = FAMILIES[family]()
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model.eval()


def _saved_timm(architecture, arguments, channels, classes, folder):
    timm = pytest.importorskip("timm", reason="`make test-timm` runs the tests of timm")
    model = timm.create_model(architecture, num_classes=classes, in_chans=channels, **arguments)
    pixels = {"input_size": [channels, 32, 32], "mean": [0.4] * channels, "std": [0.3] * channels, "crop_pct": 0.8}
    config = {"architecture": architecture, "num_classes": classes, "model_args": arguments, "pretrained_cfg": pixels}
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    save_file(model.state_dict(), folder / "model.safetensors")
    return model.eval()
