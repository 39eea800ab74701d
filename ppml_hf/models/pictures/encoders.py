"""From a stranger's config.json to the classifier that holds its encoder. No setting can name code or a file.

an image classifier                  its own class
CLIP's or SigLIP's vision half       the classifier of the whole model, which has no text half
ViT-MAE                              a plain ViT, which has the same weights and masks no patch
timm                                 transformers' wrapper, with the `timm` extra
DINOv3                               `EncoderClassifier`, as transformers has no classifier for it
"""

import inspect
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from transformers import (
    CONFIG_MAPPING,
    MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING,
    MODEL_MAPPING,
    PreTrainedConfig,
    PreTrainedModel,
)
from transformers.modeling_outputs import ImageClassifierOutput

from ppml_hf.errors import PpmlError, first_line, listing
from ppml_hf.models.pictures.heads import FINAL
from ppml_hf.storage.locations import STOCK_MODEL

# Settings by which a config could name code, a kernel or another weights file.
REDIRECTS = ("auto_map", "transformers_weights", "attn_implementation", "experts_implementation", "custom_pipelines")
TIMM = "timm_wrapper"
VISION_HALVES = {"clip_vision_model": "clip", "siglip_vision_model": "siglip"}
WITHOUT_CLASSIFIER = ("dinov3_vit", "dinov3_convnext")
LUMA = (0.299, 0.587, 0.114)  # the parts of red, green and blue in grey, as Pillow has them


class EncoderClassifierConfig(PreTrainedConfig):
    """Its type is unknown to transformers, whose `pipeline` so refuses the model instead of inventing a head for it."""

    model_type = "ppml_hf_encoder"
    encoder_config: dict[str, Any] | None = None
    layer: int = FINAL
    width: int = 1


class EncoderClassifier(PreTrainedModel):
    """A linear head on an encoder's pooled output, or on the mean of one layer's output over the picture."""

    config_class = EncoderClassifierConfig
    base_model_prefix = "network"
    main_input_name = "pixel_values"
    _supports_sdpa = True

    def __init__(self, config: EncoderClassifierConfig, network: Any = None) -> None:
        super().__init__(config)
        if network is None:
            settings = network_config("The model's encoder", config.encoder_config or {})
            network = network_class(settings)(settings)
        self.network = network
        if network.config.model_type == TIMM:
            network.timm_model.prune_intermediate_layers([config.layer - 1], prune_norm=True, prune_head=True)
        # Named `classifier`, it would be loaded into the network's own head.
        self.layer_classifier = torch.nn.Linear(config.width, config.num_labels)
        self.post_init()

    @classmethod
    def around(cls, network: Any, layer: int, width: int) -> "EncoderClassifier":
        """With an untrained head. The network keeps its weights."""
        settings = _without_redirects(network.config.to_dict())
        with torch.device("meta"):  # where `post_init` draws no weights
            model = cls(EncoderClassifierConfig(encoder_config=settings, layer=layer, width=width), network)
        model.layer_classifier = torch.nn.Linear(width, model.config.num_labels)
        return model.eval()

    def forward(self, pixel_values: torch.Tensor) -> ImageClassifierOutput:
        features = read_layer(self.network, self.config.layer, pixel_values)
        return ImageClassifierOutput(logits=self.layer_classifier(features))

    def save_pretrained(self, save_directory: str | Path, **options: Any) -> None:
        """Under the names that the weights have in memory. A checkpoint's older names do not survive the nesting."""
        super().save_pretrained(save_directory, **options | {"save_original_format": False})


def read_layer(network: Any, layer: int, pixels: torch.Tensor) -> torch.Tensor:
    """One vector for each picture. Layers are counted from 1."""
    if layer == FINAL:
        return network(pixel_values=pixels).pooler_output
    if network.config.model_type == TIMM:
        taken = {"indices": [layer - 1], "stop_early": True, "intermediates_only": True}
        (output,) = network.timm_model.forward_intermediates(pixels, **taken)
    else:
        output = network(pixel_values=pixels, output_hidden_states=True).hidden_states[layer]
    if output.ndim == 4:  # pictures, channels, rows, columns
        return output.mean((2, 3))
    # A few tokens of a transformer are far longer than the rest, so each is normalised first.
    return torch.nn.functional.layer_norm(output, output.shape[-1:]).mean(1)


def network_config(source: str | Path, settings: dict[str, Any]) -> Any:
    """The config of the network that takes this checkpoint's weights."""
    if "quantization_config" in settings:
        raise PpmlError(f"{source} is quantized. Choose the model that it was made from.")
    settings = _without_redirects(settings)
    kind = str(settings.get("model_type", TIMM if "pretrained_cfg" in settings else None))
    if kind == EncoderClassifierConfig.model_type:
        config = EncoderClassifierConfig(**settings)
    elif kind == TIMM:
        config = _timm_config(source, settings)
    elif kind == "vit_mae":
        known = CONFIG_MAPPING["vit"]().to_dict().keys() - {"model_type"}
        config = CONFIG_MAPPING["vit"](**{name: settings[name] for name in known & settings.keys()})
    elif kind in (*WITHOUT_CLASSIFIER, *VISION_HALVES) or _has_classifier(kind):
        config = CONFIG_MAPPING[kind](**settings)
    else:
        raise PpmlError(
            f"{source} is no image encoder that transformers runs with its own code alone. Choose one that is, such "
            f"as {STOCK_MODEL} or facebook/dinov2-small."
        )
    if config.num_labels < 1:  # with no classes, a model has no head whose input could be read
        config.num_labels = 2
    return config


def network_class(config: Any, as_saved: bool = False) -> Any:
    """Of a family with several classifiers, the plainest, or else `as_saved` the one that the config names."""
    if isinstance(config, EncoderClassifierConfig):
        return EncoderClassifier
    if config.model_type in (*WITHOUT_CLASSIFIER, *VISION_HALVES):
        return MODEL_MAPPING[type(config)]
    found = MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING[type(config)]
    choices, saved = found if isinstance(found, tuple) else (found,), config.architectures or ()
    return next((choice for choice in choices if as_saved and choice.__name__ in saved), choices[0])


def encoder_config(model: Any) -> Any:
    """The settings of the part that reads pictures."""
    config = model.network.config if isinstance(model, EncoderClassifier) else model.config
    return getattr(config, "vision_config", config)


def with_head(network: Any) -> Any:
    """A classifier as it is, and a bare encoder with an untrained head."""
    config = network.config
    if config.model_type in VISION_HALVES:
        whole = CONFIG_MAPPING[VISION_HALVES[config.model_type]](vision_config=config)
        with torch.device("meta"):
            model = network_class(whole)(whole)
        model.vision_model, model.classifier = network, torch.nn.Linear(config.hidden_size, whole.num_labels)
        return model
    if config.model_type not in WITHOUT_CLASSIFIER:
        return network
    width = config.hidden_sizes[-1] if hasattr(config, "hidden_sizes") else config.hidden_size
    return EncoderClassifier.around(network, FINAL, width)


def head_name(model: Any) -> str:
    if model.config.model_type == TIMM:
        head = model.timm_model.get_classifier()
        names = [name for name, module in model.named_modules() if module is head]
    else:
        outside = {name for name, child in model.named_children() if child is not model.base_model}
        names = [
            name for name, _ in model.named_modules() if name.partition(".")[0] in outside and "classifier" in name
        ]
    heads = [name for name in names if isinstance(model.get_submodule(name), torch.nn.Linear)]
    if len(heads) != 1:
        raise PpmlError(f"A {model.config.model_type} model does not end in one linear head. Choose another model.")
    return heads[0]


def take_three_channels(model: Any) -> None:
    """Have a network for grey pictures make the grey itself, as every `pipeline` hands its model red, green and blue.

    Its first layer is linear, so W·grey = Σ (LUMA[c]·W)·colour[c].
    """
    first = next((module for module in model.modules() if isinstance(module, torch.nn.Conv2d)), None)
    if first is None or first.in_channels != 1:
        return
    first.weight = torch.nn.Parameter(first.weight.detach() * torch.tensor(LUMA).view(1, -1, 1, 1))
    first.in_channels = len(LUMA)
    for part in (*model.modules(), encoder_config(model)):
        if getattr(part, "num_channels", None) == 1:
            part.num_channels = len(LUMA)
    if model.config.model_type == TIMM:
        model.config.model_args["in_chans"] = model.config.pretrained_cfg["input_size"][0] = len(LUMA)


def sharing_weights(model: Any) -> Any:
    """A copy that takes no memory, and whose changes leave the original be."""
    return deepcopy(model, {id(weights): torch.nn.Parameter(weights.detach()) for weights in model.parameters()})


def _has_classifier(kind: str) -> bool:
    return kind in CONFIG_MAPPING and CONFIG_MAPPING[kind] in MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING


def _timm_config(source: str | Path, settings: dict[str, Any]) -> Any:
    try:
        import timm
    except (ImportError, RuntimeError) as error:  # torchvision raises the second beside another build of torch
        raise PpmlError(
            f"{source} is a timm model, and timm does not load here: {first_line(error)}. Install ppml-hf with its "
            "`timm` extra, and with a torchvision that was built for your torch."
        ) from None
    config = CONFIG_MAPPING[TIMM].from_dict(deepcopy(settings))
    if ":" in config.architecture or not timm.is_model(config.architecture):  # `hf-hub:…` would fetch another config
        raise PpmlError(f"{source} names an architecture that timm {timm.__version__} lacks. Upgrade timm.")
    config.model_args = dict(config.model_args or {})
    # `checkpoint_path` and the like would have timm unpickle a file.
    loading = {*inspect.signature(timm.create_model).parameters, "features_only"} & config.model_args.keys()
    if loading:
        raise PpmlError(f"{source} tells timm how to load it ({listing(sorted(loading))}). Choose another model.")
    if config.pretrained_cfg["input_size"][0] == 1:
        config.model_args["in_chans"] = 1
    vars(config).pop("label_names", None)  # it would be saved in place of the classes of a new head
    return config


def _without_redirects(settings: dict[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in settings.items() if not name.startswith("_") and name not in REDIRECTS}
    return {
        name: _without_redirects(value) if name.endswith("_config") and isinstance(value, dict) else value
        for name, value in kept.items()
    }
