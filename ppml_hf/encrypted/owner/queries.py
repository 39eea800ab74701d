"""A query: one picture, encrypted on this machine before a model or a provider's server sees it."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ppml_hf.data.pictures.files import Picture, name_of, path_of
from ppml_hf.data.pictures.pixels import Pixels, embedded_descriptor, encrypted_pixels, plain_pixels
from ppml_hf.data.pictures.rendering import DEFAULT, Rendering, common
from ppml_hf.encrypted.descriptor import Descriptor
from ppml_hf.encrypted.owner.cipher import decrypt_pixels, encrypt_pixels
from ppml_hf.encrypted.owner.key import Key
from ppml_hf.errors import PpmlError, argument
from ppml_hf.models.predictions import Ranking
from ppml_hf.serving import wire
from ppml_hf.serving.owner.remote import Remote
from ppml_hf.storage.records import Floats, Integers

CLEARLY_SMOOTHER = 0.8  # a ratio of roughness that chance does not reach


def query_pixels(picture: Picture, key: Key, rendering: Rendering = DEFAULT, name: str = "The picture") -> Pixels:
    """The ciphertext of a picture. A PNG that `encrypt` wrote under this key is that already."""
    size, name = key.geometry.image_size, name_of(picture, name)
    if descriptor := embedded_descriptor(picture):
        key.require(descriptor, f"{name} was encrypted")
        common([descriptor.rendering, rendering], f"{name} and the model")
        return encrypted_pixels(path_of(picture) or picture, size, name)
    pixels = plain_pixels(picture, size, name, rendering)
    # Permuting makes any plain picture rougher. Only one under this very key gets smoother.
    if _roughness(decrypt_pixels(pixels, key)) < CLEARLY_SMOOTHER * _roughness(pixels):
        raise PpmlError(
            f"{name} is encrypted already, and has lost its `ppml` record. Pass the plain picture, or score its "
            "dataset with `evaluate`."
        )
    return encrypt_pixels(pixels, key)


def _roughness(pixels: Pixels) -> float:
    return float(np.abs(np.diff(pixels.astype(np.int16), axis=0)).mean())


@dataclass
class ServedModel:
    """A provider's model, which answers as a `PictureClassifier` does. Its first answer tells its classes."""

    remote: Remote
    key: Key
    rendering: Rendering
    multi_label: bool
    classes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, remote: Remote, key: Key | None, rendering: Rendering = DEFAULT) -> "ServedModel":
        if key is None or key.geometry.moves_nothing:
            raise PpmlError(
                f"A server gets only encrypted pictures. Pass {argument('key')}, with a key that moves something."
            )
        descriptor = Descriptor.from_dict(offer := remote.offer("pictures"))
        key.require(descriptor, "The server's model was trained")
        return cls(remote, key, descriptor.rendering.for_query(rendering), offer.get("findings") is True)

    def prepare(self, picture: Picture, name: str = "The picture") -> Pixels:
        return query_pixels(picture, self.key, self.rendering, name)

    def ranking(self, encrypted: Pixels, top: int) -> Ranking:
        try:
            answer = self.remote.ask(wire.CLASSIFY_PICTURE, wire.picture_request(encrypted, self.key.id, top), list)
            return [{"label": str(entry["label"]), "score": float(entry["score"])} for entry in answer]
        except (KeyError, TypeError):
            raise PpmlError(f"{self.remote.url} did not answer with labels and scores.") from None

    def probabilities(self, prepared: Sequence[Pixels]) -> Floats:
        answers = [{entry["label"]: entry["score"] for entry in self.ranking(one, sys.maxsize)} for one in prepared]
        self.classes = self.classes or sorted(answers[0])
        if not self.classes or any(sorted(answer) != self.classes for answer in answers):
            raise PpmlError(f"{self.remote.url} did not score the same classes for every picture.")
        return np.array([[answer[name] for name in self.classes] for answer in answers])

    def decide(self, probabilities: Floats) -> Integers:
        return (probabilities > 0.5).astype(int) if self.multi_label else probabilities.argmax(-1)
