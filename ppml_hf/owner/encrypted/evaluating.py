"""Scoring any picture model on the owner's machine."""

from pathlib import Path

from ppml_hf.owner.encrypted.key import Key
from ppml_hf.owner.encrypted.local_model import LocalModel
from ppml_hf.public.models.evaluation import Evaluation
from ppml_hf.public.models.picture_scores import score_pictures
from ppml_hf.public.models.vit import Model
from ppml_hf.public.pictures.sources import Source
from ppml_hf.public.pictures.window import WindowLike


def evaluate_pictures(
    model: Model,
    source: Source,
    key: Key | str | Path | None = None,
    *,
    split: str | None = None,
    image_column: str | None = None,
    label_column: str | None = None,
    window: WindowLike = None,
    skip_bad: bool = False,
    revision: str | None = None,
    token: str | None = None,
) -> Evaluation:
    """Score a picture model on labelled pictures. Classes are matched by name.

    Args:
        model: A folder, a Hub id, or a model from `fine_tune`, `adapt` or `pool`.
        source: A dataset, a folder or a Hub id. Plain pictures, or a dataset that is encrypted under the model's key.
        key: The model's key or its file, with which plain pictures are encrypted. An encrypted dataset needs none.
        split: The split to score on. By default it is `test`, or else `validation`, or else the only one.
        image_column: The picture column, where there is a doubt.
        label_column: The label column, where there is a doubt.
        window: For scans of more than 8 bits, where the model records no window: "auto" or (low, high).
        skip_bad: Leave out pictures that cannot be read, with a warning for each.
        revision: The branch, tag or commit of a model on the Hub.
        token: A Hub token, for private repositories.

    Returns:
        The accuracy, the AUC, a confusion matrix, and each class's count, precision and recall.

    Example:
        >>> result = ppml_hf.evaluate_pictures("model", pictures, key)
        >>> result.per_class["flower"]["count"]
        12
    """
    local = LocalModel.load(model, key, window, revision, token)
    return score_pictures(
        local.classifier,
        source,
        prepare=local.prepare,
        split=split,
        image_column=image_column,
        label_column=label_column,
        skip_bad=skip_bad,
        token=token,
    )
