"""Reordering a ViT's embeddings, so that it computes on encrypted pictures what it computed on plain ones."""

from pathlib import Path

import torch

from ppml_hf.owner.encrypted.key import Key
from ppml_hf.public.encrypted.cards import write_model_card
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.models.vit import Normalizer, Vit
from ppml_hf.public.storage import layouts
from ppml_hf.public.storage.outputs import staged


@torch.no_grad()
def adapt(vit: Vit, key: Key) -> Vit:
    """Change `vit` in place. Whoever holds the result and the original can read the key off them."""
    if vit.descriptor is not None:
        raise PpmlError(f"The model already belongs to key {vit.descriptor.key_id}. Adapt a model of plain pictures.")
    vit.bind(key.descriptor, adapted=True)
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


def export_adapted(model: str, out: Path, key: Key, overwrite: bool = False) -> None:
    with staged(out, layouts.PICTURE_MODEL, overwrite, [model]) as folder:
        adapt(Vit.load(model, needs_head=False), key).save(folder)
        write_model_card(folder, model, key.descriptor, True)
