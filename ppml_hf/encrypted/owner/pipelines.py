"""A transformers pipeline that encrypts each picture before its model sees it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from transformers import ImageClassificationPipeline

from ppml_hf.data.pictures.rendering import MaskLike, Rendering, WindowLike
from ppml_hf.encrypted.owner.key import Key
from ppml_hf.encrypted.owner.local_model import LocalModel
from ppml_hf.errors import PpmlError
from ppml_hf.models.pictures.vit import Model
from ppml_hf.models.predictions import Ranking, combined, rankings


class PicturePipeline(ImageClassificationPipeline):
    def __init__(self, local: LocalModel, **options: Any) -> None:
        model = local.classifier.model
        options.setdefault("device", model.device)
        super().__init__(model, image_processor=local.classifier.processor, task="image-classification", **options)
        self._local = local

    def check_model_type(self, supported_models: Any) -> None:
        """`LocalModel` has checked it, and knows one class more than transformers does."""

    def preprocess(self, image: Any, timeout: float | None = None) -> dict[str, Any]:
        prepared = self._local.prepare(Path(image) if isinstance(image, str) else image)
        return {"pixel_values": prepared[None].to(self.model.dtype)}

    def together(self, pictures: Iterable[Any], top_k: int = 5) -> Ranking:
        """One answer for the pictures of a person or a series."""
        classifier, inputs = self._local.classifier, [self.preprocess(one)["pixel_values"][0] for one in pictures]
        if not inputs:
            raise PpmlError("There are no pictures to answer for. Pass a list of at least one.")
        _, answer = combined(classifier.probabilities(inputs), [0] * len(inputs), classifier.multi_label)
        return rankings(answer, classifier.classes, top_k)[0]


def pipeline(
    model: Model,
    key: Key | str | Path | None = None,
    *,
    window: WindowLike = None,
    mask: MaskLike = None,
    revision: str | None = None,
    token: str | None = None,
    **options: Any,
) -> PicturePipeline:
    """A transformers pipeline that takes plain pictures, and resizes and encrypts them for the model.

    It refuses a missing or wrong key. The `pipeline` of transformers would answer wrongly, without a warning.

    Args:
        model: A folder, a Hub id, or a model from `fine_tune`, `adapt` or `pool`.
        key: The model's key, or its file. A model of plain pictures takes none.
        window: For scans of more than 8 bits, where the model records no window: "auto" or (low, high).
        mask: What to black out beside the model's own mask, as for `PictureReading`.
        revision: The branch, tag or commit of a model on the Hub.
        token: A Hub token, for a private model.
        **options: Those of a transformers pipeline, such as `device`, `batch_size` or `top_k`.

    Returns:
        A pipeline for a path, a PIL picture or an array, or a list of them. It also takes a PNG that `encrypt` wrote.
        Its method `together` takes the pictures of one person, and gives one answer.

    Example:
        >>> classify = ppml_hf.pipeline("model", key=key)
        >>> sorted(answer["label"] for answer in classify("photo.png"))
        ['flower', 'temple']
        >>> len(classify.together(["photo.png", "photo.png"]))
        2
    """
    local = LocalModel.load(model, key, Rendering.of(window, mask), revision, token)
    local.require_key()
    return PicturePipeline(local, **options)
