"""A classifier whose head reads a layer inside an encoder. It is of a stock class wherever one can hold that."""

import re
from itertools import chain
from typing import Any

import torch
from transformers import Dinov2Config, Dinov2ForImageClassification

from ppml_hf.models.pictures import encoders
from ppml_hf.models.pictures.encoders import TIMM, EncoderClassifier
from ppml_hf.models.pictures.hardware import best_attention

# The families whose stock head reads a mean over the picture, so that a shorter model of the same class will do. Each
# has the name of the normalisation before its head, which was trained for the last layer, and is made a plain one.
SHORTENED = {
    "resnet": None,
    "regnet": None,
    "convnext": "convnext.layernorm",
    "convnextv2": "convnextv2.layernorm",
    "clip": None,
    "siglip": "vision_model.post_layernorm",
    "dinov2_with_registers": "dinov2_with_registers.layernorm",
    "dinov3_vit": "norm",
    "dinov3_convnext": "layer_norm",
}
MOST_STAGES = 5  # timm counts the stem too
VIT_AS_DINOV2 = {"^layers": "encoder.layer", "layernorm_before": "norm1", "layernorm_after": "norm2"}
SHARED_SETTINGS = ("hidden_size", "num_attention_heads", "hidden_act", "layer_norm_eps", "qkv_bias", "num_channels")


def is_cut_in_kind(model: Any) -> bool:
    """Whether a cut model loads wherever the whole one does."""
    return _fits_dinov2(model.config) or _network(model).config.model_type in SHORTENED


def depth(model: Any, sample: torch.Tensor) -> int:
    """How many layers, or stages of a convolutional network, can be read. `sample` is a batch of inputs."""
    config = encoders.encoder_config(model)
    if is_cut_in_kind(model):
        return len(config.depths) if hasattr(config, "depths") else config.num_hidden_layers
    if config.model_type == TIMM:
        prunable = hasattr(model.timm_model, "prune_intermediate_layers")
        return len(model.timm_model.feature_info) if prunable else 0
    with torch.inference_mode():
        outputs = model(pixel_values=sample, output_hidden_states=True).hidden_states
    return len(outputs) - 1 if outputs else 0


def middle(model: Any, layers: int) -> int:
    """Halfway through a transformer. A network of a few stages has most of its blocks in the last but one."""
    has_stages = layers <= MOST_STAGES and not hasattr(encoders.encoder_config(model), "num_attention_heads")
    return max(layers - 1 if has_stages else layers // 2, 1)


def cut(model: Any, layer: int, sample: torch.Tensor) -> Any:
    """A new model with an untrained head. It shares the weights of the first layers."""
    if _fits_dinov2(model.config):
        return _as_dinov2(model, layer)
    network = _network(model)
    if network.config.model_type in SHORTENED:
        shorter = _shortened(network, layer)
        if not isinstance(model, EncoderClassifier):
            return shorter
    else:
        shorter = encoders.sharing_weights(network)
    with torch.inference_mode():
        width = encoders.read_layer(shorter, layer, sample).shape[1]
    return EncoderClassifier.around(shorter, layer, width)


def unread_inputs(cut_model: Any) -> int:
    """How many of the head's first inputs are no part of the feature: DINOv2's head starts with the class token."""
    return cut_model.config.hidden_size if cut_model.config.model_type.startswith("dinov2") else 0


def _network(model: Any) -> Any:
    return model.network if isinstance(model, EncoderClassifier) else model


def _fits_dinov2(config: Any) -> bool:
    if config.model_type == "vit":
        return config.intermediate_size % config.hidden_size == 0  # DINOv2 states the one as a multiple of the other
    return config.model_type == "dinov2"


def _shortened(network: Any, layers: int) -> Any:
    settings = network.config.to_dict()
    vision = settings.get("vision_config", settings)
    if "depths" in vision:
        vision |= {"depths": vision["depths"][:layers], "hidden_sizes": vision["hidden_sizes"][:layers]}
        if "num_stages" in vision:
            vision["num_stages"] = layers
    else:
        vision["num_hidden_layers"] = layers
    for name in ("stage_names", "out_features", "out_indices", "id2label", "label2id"):  # they follow from the rest
        settings.pop(name, None)
    config = encoders.network_config("The backbone", settings)
    with torch.device("meta"):
        shorter = type(network)(config)
    if best_attention() == "eager":
        shorter.set_attn_implementation("eager")
    new_parts = [name for name in (SHORTENED[config.model_type], "classifier") if name]
    for name, module in shorter.named_modules():
        if name in new_parts or name.partition(".")[0] in new_parts:
            module.to_empty(device="cpu", recurse=False)
            if hasattr(module, "reset_parameters"):
                module.reset_parameters()
    trained = dict(chain(network.named_parameters(), network.named_buffers()))
    for name, tensor in [*shorter.named_parameters(), *shorter.named_buffers()]:
        if tensor.is_meta:
            owner, _, attribute = name.rpartition(".")
            shared = trained[name].detach()
            is_parameter = isinstance(tensor, torch.nn.Parameter)
            setattr(shorter.get_submodule(owner), attribute, torch.nn.Parameter(shared) if is_parameter else shared)
    return shorter.eval()


def _as_dinov2(model: Any, layers: int) -> Dinov2ForImageClassification:
    """DINOv2's classifier is a ViT with layer scales, whose head reads the class token and then the mean patch token.

    So it can hold a ViT's first layers, and transformers runs it with no code of ours. Its last normalisation is plain.
    """
    whole, width = model.config, model.config.hidden_size
    settings = {name: getattr(whole, name) for name in (*SHARED_SETTINGS, "image_size", "patch_size")}
    if whole.model_type == "vit":
        settings["mlp_ratio"] = whole.intermediate_size // width
    else:
        settings |= {"mlp_ratio": whole.mlp_ratio, "use_swiglu_ffn": whole.use_swiglu_ffn}
    config = Dinov2Config(
        **settings, num_hidden_layers=layers, use_mask_token=False, attn_implementation=best_attention()
    )
    with torch.device("meta"):
        shorter = Dinov2ForImageClassification(config)
    weights = model.base_model.state_dict() | {"layernorm.weight": torch.ones(width)}
    weights["layernorm.bias"] = torch.zeros(width)
    for old, new in VIT_AS_DINOV2.items():
        weights = {re.sub(old, new, name): tensor for name, tensor in weights.items()}
    wanted = shorter.dinov2.state_dict()
    scales = {name: torch.ones(width) for name in wanted if "layer_scale" in name}
    shorter.dinov2.load_state_dict({name: (scales | weights)[name] for name in wanted}, assign=True)
    shorter.classifier = torch.nn.Linear(2 * width, config.num_labels)
    return shorter.eval()
