"""Reordering a ViT's embeddings, so that it computes on encrypted pictures what it computed on plain ones."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from transformers import ViTForImageClassification

from ppml_hf.encrypted.cards import hub_name, write_model_card
from ppml_hf.encrypted.descriptor import HEADLESS
from ppml_hf.encrypted.owner.key import Key
from ppml_hf.errors import PpmlError
from ppml_hf.models.pictures.vit import Model, Normalizer, Vit
from ppml_hf.privacy import protection
from ppml_hf.reporting import warn
from ppml_hf.storage import layouts
from ppml_hf.storage.outputs import check_free, staged


@torch.no_grad()
def reorder(vit: Vit, key: Key) -> Vit:
    """Change `vit` in place. Whoever holds the result and the original can read the key off them."""
    if vit.descriptor is not None:
        raise PpmlError(f"The model already belongs to key {vit.descriptor.key_id}. Adapt a model of plain pictures.")
    vit.bind(replace(key.descriptor, rendering=vit.rendering), adapted=True)
    if not vit.has_head:
        setattr(vit.model.config, HEADLESS, True)
    embeddings = vit.model.vit.embeddings
    blocks, values = torch.tensor(key.block_order()), torch.tensor(key.value_order())
    embeddings.position_embeddings[0, 1:] = embeddings.position_embeddings[0, 1:][blocks]

    projection = embeddings.patch_embeddings.projection
    by_value = projection.weight.permute(0, 2, 3, 1)  # row, column, channel: the order that u permutes
    weight = by_value.flatten(1)[:, values]
    # A value that changes channel is normalised with the other channel's constants, which the projection undoes.
    normalizer = Normalizer.of(vit.processor)
    scale, shift = (part.flatten().repeat(len(values) // 3) for part in (normalizer.scale, normalizer.shift))
    ratio = scale[values] / scale
    projection.bias += weight @ (shift[values] - ratio * shift)
    by_value.copy_((weight * ratio).reshape(by_value.shape))
    return vit


def adapt(
    model: Model,
    key: Key | str | Path,
    out: str | Path | None = None,
    *,
    overwrite: bool = False,
    revision: str | None = None,
    token: str | None = None,
) -> ViTForImageClassification:
    """Reorder a ViT's embeddings, so that it computes on encrypted pictures what it computed on plain ones.

    The result reveals the key to anyone who also has the original. Under a key of another picture size than the
    model's, it has to be fine-tuned before it is used.

    Args:
        model: A ViT for plain pictures: a folder, a Hub id, or a model, which is copied.
        key: The key, or its file.
        out: A folder to write the model and its card to.
        overwrite: Replace an earlier model in `out`.
        revision: The branch, tag or commit of a model on the Hub.
        token: A Hub token, for a private model.

    Returns:
        The adapted model, for `pipeline` or `fine_tune`. Its `save_pretrained` also writes the processor and card.

    Example:
        >>> adapted = ppml_hf.adapt("vit", key)
        >>> len(ppml_hf.pipeline(adapted, key=key)("photo.png"))
        5
    """
    inputs, key = (model, key), key if isinstance(key, Key) else Key.load(key)
    if out is not None:
        check_free(Path(out), layouts.PICTURE_MODEL, overwrite, inputs)
    vit = Vit.load(model, needs_head=False, revision=revision, token=token)
    caveats = _caveats(vit, key.geometry.image_size)
    reorder(vit, key)
    card = partial(write_model_card, start=hub_name(model), descriptor=vit.descriptor, adapted=True, details=caveats)
    adapted = vit.carrying(card)
    if out is not None:
        with staged(Path(out), layouts.PICTURE_MODEL, overwrite, inputs) as folder:
            adapted.save_pretrained(folder)
    for caveat in (*caveats, protection.ADAPTED):
        warn(caveat)
    return adapted


def _caveats(vit: Vit, size: int) -> list[str]:
    caveats = []
    if size != vit.image_size:
        caveats.append(
            f"The original model takes pictures of {vit.image_size} pixels, and the key {size}. A changed size costs "
            f"accuracy until the model is fine-tuned. Fine-tune it before you use it, or make a key of "
            f"{vit.image_size} pixels."
        )
    if not vit.has_head:
        caveats.append("The original model has no classifier, so fine-tune this one before you use it.")
    return caveats
