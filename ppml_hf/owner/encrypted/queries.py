"""Asking a model about pictures, which are encrypted before it sees them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ppml_hf.owner.encrypted.cipher import encrypt_pixels
from ppml_hf.owner.encrypted.key import Key
from ppml_hf.owner.remote import Remote
from ppml_hf.public import wire
from ppml_hf.public.encrypted.descriptor import Descriptor
from ppml_hf.public.errors import PpmlError, argument
from ppml_hf.public.pictures import pixels as pictures

BATCH = 16


def query_pixels(picture: Path, key: Key) -> pictures.Pixels:
    """The ciphertext of a picture. A PNG that `encrypt` wrote under this key is that already."""
    size = key.geometry.image_size
    if descriptor := pictures.embedded_descriptor(picture):
        key.require(descriptor, f"{picture} was encrypted")
        return pictures.encrypted_pixels(picture, size)
    return encrypt_pixels(pictures.plain_pixels(picture, size), key)


def predict_locally(files: Sequence[Path], model: str, key: Key | None, top: int = 5) -> list[list[dict[str, Any]]]:
    from ppml_hf.public.models.vit import Vit

    vit = Vit.load(model).for_inference()
    if vit.descriptor is None and key is not None:
        raise PpmlError(
            f"{model} takes plain pictures. Leave out {argument('key')}, or fit it to the key with `ppml-hf adapt`."
        )
    if vit.descriptor is not None:
        if key is None:
            raise PpmlError(
                f"{model} takes pictures encrypted under key {vit.descriptor.key_id}. Pass it with {argument('key')}."
            )
        key.require(vit.descriptor, "The model was trained")

    def read(file: Path) -> pictures.Pixels:
        return query_pixels(file, key) if key else pictures.plain_pixels(file, vit.image_size)

    batches = (files[start : start + BATCH] for start in range(0, len(files), BATCH))
    return [ranking for batch in batches for ranking in vit.classify([read(file) for file in batch], top)]


def ask_remote(remote: Remote, file: Path, key: Key, top: int = 5) -> list[dict[str, Any]]:
    request = wire.picture_request(query_pixels(file, key), key.id, top)
    try:
        ranking = remote.ask(wire.CLASSIFY_PICTURE, request, list)
        return [{"label": str(entry["label"]), "score": float(entry["score"])} for entry in ranking]
    except (KeyError, TypeError):
        raise PpmlError(f"{remote.url} did not answer with labels and scores.") from None


def predict_remotely(files: Sequence[Path], url: str, key: Key | None, top: int = 5) -> list[list[dict[str, Any]]]:
    if key is None or key.geometry.moves_nothing:
        raise PpmlError(
            f"A server gets only encrypted pictures. Pass {argument('key')}, with a key that moves something."
        )
    with Remote.connect(url) as remote:
        key.require(Descriptor.from_dict(remote.offer("pictures")), "The server's model was trained")
        return [ask_remote(remote, file, key, top) for file in files]
