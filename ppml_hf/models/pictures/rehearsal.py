"""Before any ε is spent, a backbone goes the whole way on public photographs: from its files to a finished model."""

import hashlib
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
import transformers
from huggingface_hub import cached_assets_path

from ppml_hf.data.pictures.pixels import sample_photographs
from ppml_hf.errors import PpmlError, first_line
from ppml_hf.models.pictures.backbone import Backbone, Extractor
from ppml_hf.models.pictures.classifier import PictureClassifier
from ppml_hf.models.pictures.saving import save_model
from ppml_hf.storage.locations import STOCK_MODEL
from ppml_hf.storage.room import NoRoomError, writing

CLASSES = ["first", "second", "third"]
TOLERANCE = 1e-3  # on a probability. Two kernels for attention differ by far less


class _Failure(Exception):
    """A step went through, and gave a wrong result."""


def rehearse(backbone: Backbone, layers: Iterable[int]) -> None:
    """Refuse a backbone of which the totals would never become a model. A success is noted, and not repeated."""
    if not (untried := [layer for layer in layers if not _has_passed(backbone, layer)]):
        return
    try:
        if backbone.load_again().id.fingerprint != backbone.id.fingerprint:
            raise _Failure("its weights differ each time that it is loaded")
        for layer in untried:
            _rehearse_layer(backbone, layer)
    except (MemoryError, NoRoomError):
        raise
    except Exception as error:  # whatever an architecture raises
        raise PpmlError(
            f"The backbone {backbone.id} would never give a model. In a trial on public pictures, this went wrong: "
            f"{first_line(error).rstrip('.')}. No ε was spent on it. Choose another, such as {STOCK_MODEL}."
        ) from None
    for layer in untried:
        with suppress(OSError):  # a read-only cache only means another rehearsal
            _note(backbone, layer).touch()


def _rehearse_layer(backbone: Backbone, layer: int) -> None:
    photograph, other, *_ = sample_photographs().values()
    pictures = [photograph, other.convert("L").convert("RGB")]
    inputs = torch.stack([backbone.classifier.inputs(backbone.fitted(picture)) for picture in pictures])

    # A site's part.
    extractor, width = Extractor(backbone, layer), backbone.space(layer).width
    features = extractor.features(inputs)
    if features.shape != (len(pictures), width) or not np.isfinite(features).all():
        raise _Failure("it gives no usable features")
    if not np.array_equal(extractor.features(inputs), features):
        raise _Failure("it gives one picture other features each time")

    # The provider's part. The head is scaled so that the logits are about 1, where a wrong one shows.
    length = float(np.linalg.norm(features[0])) or 1.0
    weights = np.random.default_rng(0).normal(size=(len(CLASSES), width)) / length
    finished = backbone.with_head(layer, CLASSES, weights, np.zeros(len(CLASSES)))
    expected = finished.scores(inputs)
    with writing(tempfile.gettempdir()), tempfile.TemporaryDirectory() as folder:
        save_model(finished.model, finished.processor, Path(folder))
        loaded = PictureClassifier.load(folder)
        answers = loaded.probabilities([loaded.inputs(picture) for picture in pictures])
    if loaded.classes != CLASSES or not np.allclose(answers, expected, atol=TOLERANCE):
        raise _Failure("the saved model answers otherwise than the fitted one")


def _has_passed(backbone: Backbone, layer: int) -> bool:
    with suppress(OSError):
        return _note(backbone, layer).exists()
    return False


def _note(backbone: Backbone, layer: int) -> Path:
    """Named after the model and the libraries that run it."""
    libraries = [transformers.__version__, torch.__version__]
    terms = [backbone.id.fingerprint, backbone.classifier.model.config.to_json_string(), layer, *libraries]
    return cached_assets_path("ppml-hf", "rehearsals") / hashlib.sha256(repr(terms).encode()).hexdigest()
