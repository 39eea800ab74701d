"""A checkpoint's image processor. It is always Pillow's, so that all owners compute the same pixels."""

from copy import copy
from pathlib import Path
from typing import Any

from PIL.Image import Resampling
from transformers import AutoImageProcessor, BitImageProcessorPil, ViTImageProcessorPil
from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from transformers.models.auto.image_processing_auto import IMAGE_PROCESSOR_MAPPING_NAMES

from ppml_hf.models.pictures.encoders import TIMM, EncoderClassifierConfig

CHANNELS = 3
PLAIN_SETTINGS = ("size", "resample", "do_rescale", "rescale_factor", "do_normalize", "image_mean", "image_std")


def load_processor(source: str | Path, config: Any) -> Any:
    if config.model_type == TIMM:
        processor = _of_timm(config.pretrained_cfg)
    elif config.model_type == EncoderClassifierConfig.model_type:
        processor = _resizing_only(source)
    else:
        # This counts only where the processor's file names no class. transformers would then ask for torchvision.
        named = copy(config)
        named.image_processor_type = (IMAGE_PROCESSOR_MAPPING_NAMES.get(config.model_type) or {}).get("pil")
        processor = AutoImageProcessor.from_pretrained(source, config=named, backend="pil", trust_remote_code=False)
    for name in ("image_mean", "image_std"):  # those of a network for grey pictures hold for each colour
        values = getattr(processor, name, None)
        if isinstance(values, list | tuple) and len(values) == 1:
            setattr(processor, name, (values[0],) * CHANNELS)
    return processor


def record_in_config(config: Any, processor: ViTImageProcessorPil) -> None:
    """The `pipeline` of transformers takes a timm model's processor from its config."""
    if config.model_type == TIMM:
        scaling = {"mean": list(processor.image_mean), "std": list(processor.image_std)}
        config.pretrained_cfg |= {"crop_pct": 1.0, "crop_mode": "squash", **scaling}


def _resizing_only(source: str | Path) -> ViTImageProcessorPil:
    """DINOv3's own processor needs torchvision, for the same steps."""
    stored, _ = ViTImageProcessorPil.get_image_processor_dict(source)
    settings = {name: stored[name] for name in PLAIN_SETTINGS if stored.get(name) is not None}
    return ViTImageProcessorPil(**{"image_mean": IMAGENET_DEFAULT_MEAN, "image_std": IMAGENET_DEFAULT_STD} | settings)


def _of_timm(settings: dict[str, Any]) -> BitImageProcessorPil:
    """timm resizes a picture so that its centre, a share `crop_pct` of it, has the model's size."""
    _, height, width = settings["input_size"]
    share = settings.get("crop_pct") or 1.0
    resized = {"height": int(height / share), "width": int(width / share)}
    keeps_shape = settings.get("crop_mode") != "squash" and height == width
    return BitImageProcessorPil(
        size={"shortest_edge": resized["height"]} if keeps_shape else resized,
        crop_size={"height": height, "width": width},
        resample=Resampling[settings.get("interpolation", "bicubic").upper()],
        image_mean=settings.get("mean", IMAGENET_DEFAULT_MEAN),
        image_std=settings.get("std", IMAGENET_DEFAULT_STD),
    )
