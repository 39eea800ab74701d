"""A picture model on the owner's machine, together with the key that its pictures need."""

from dataclasses import dataclass
from pathlib import Path

import torch

from ppml_hf.data.pictures.files import Picture
from ppml_hf.data.pictures.pixels import encrypted_pixels
from ppml_hf.data.pictures.rendering import DEFAULT, Rendering, common
from ppml_hf.encrypted.descriptor import COLUMN, Descriptor
from ppml_hf.encrypted.owner.key import Key
from ppml_hf.encrypted.owner.queries import query_pixels
from ppml_hf.errors import PpmlError, argument
from ppml_hf.models.pictures.classifier import PictureClassifier
from ppml_hf.models.pictures.vit import Model, Normalizer, Vit, model_name


@dataclass(frozen=True)
class LocalModel:
    name: str
    classifier: PictureClassifier
    descriptor: Descriptor | None
    key: Key | None
    rendering: Rendering

    @classmethod
    def load(
        cls,
        model: Model,
        key: Key | str | Path | None,
        rendering: Rendering = DEFAULT,
        revision: str | None = None,
        token: str | None = None,
    ) -> "LocalModel":
        """A model in memory keeps its device and precision. One from disk gets the fastest."""
        key, name = Key.load(key) if isinstance(key, str | Path) else key, model_name(model)
        if isinstance(model, str | Path):
            classifier = PictureClassifier.load(model, revision=revision, token=token).for_inference()
        else:
            classifier = PictureClassifier.of(model.eval())
        config = classifier.model.config
        if config.problem_type == "regression":
            raise PpmlError(f"{name} estimates a number, and has no classes. Pass a classifier.")
        descriptor, recorded = None, classifier.rendering
        if hasattr(config, COLUMN):
            vit = Vit.of(classifier, name)
            vit.require_head(name)
            descriptor, recorded = vit.descriptor, vit.rendering
        if key and descriptor is None:
            raise PpmlError(
                f"{name} takes plain pictures. Leave out {argument('key')}, or fit it to the key with `ppml-hf adapt`."
            )
        if key and descriptor:
            key.require(descriptor, "The model was trained")
        return cls(name, classifier, descriptor, key, recorded.for_query(rendering))

    def require_key(self) -> None:
        if self.descriptor and self.key is None:
            raise PpmlError(
                f"{self.name} takes pictures encrypted under key {self.descriptor.key_id}. "
                f"Pass it with {argument('key')}."
            )

    def prepare(self, picture: Picture, name: str = "The picture", record: str | None = None) -> torch.Tensor:
        """The model's input. `record` is the `ppml` cell of a picture from an encrypted dataset, which needs no key."""
        if record is not None:
            found = Descriptor.from_json(record)
            if found != self.descriptor:
                takes = f"pictures under key {self.descriptor.key_id}" if self.descriptor else "plain pictures"
                raise PpmlError(f"The dataset is encrypted under key {found.key_id}, but the model takes {takes}.")
            common([found.rendering, self.rendering], "The dataset and the model")
            pixels = encrypted_pixels(picture, found.geometry.image_size, name)
        elif self.key is None:
            self.require_key()
            return self.classifier.prepare(picture, name, self.rendering)
        else:
            pixels = query_pixels(picture, self.key, self.rendering, name)
        return Normalizer.of(self.classifier.processor)([pixels])[0]
