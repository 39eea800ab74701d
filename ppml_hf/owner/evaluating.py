"""Scoring a model of any kind on the owner's machine."""

from pathlib import Path
from typing import Any

from ppml_hf.owner.encrypted.key import Key
from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.models import scored
from ppml_hf.public.models.evaluation import Evaluation
from ppml_hf.public.storage.layouts import MODEL_CONFIG
from ppml_hf.public.storage.locations import local_folder
from ppml_hf.public.storage.outputs import check_free
from ppml_hf.public.table_models import model as table_model
from ppml_hf.public.table_models.evaluating import evaluate_table

OPTIONS = {
    "tables": ("classifier", "skip_unlabelled", "encoding", "header", "decimal", "renaming"),
    "pictures": ("key", "split", "image_column", "label_column", "window", "skip_bad"),
}


def evaluate(
    model: Any,
    data: Any,
    out: str | Path | None = None,
    *,
    key: Key | str | Path | None = None,
    overwrite: bool = False,
    revision: str | None = None,
    token: str | None = None,
    **options: Any,
) -> Evaluation:
    """Score a table model or a picture model on your own labelled data. Nothing leaves, and no ε is spent.

    Args:
        model: A model, its folder, or its id on the Hub.
        data: A table, or labelled pictures. Use records that the model was not trained on.
        out: A folder for report.html and report.json. Without it, nothing is written.
        key: The key of a model for encrypted pictures, or its file.
        overwrite: Replace an earlier evaluation in `out`.
        revision: The branch, tag or commit of a model on the Hub.
        token: A Hub token, for private repositories.
        options: Further arguments of `evaluate_table` or of `evaluate_pictures`.

    Returns:
        The accuracy, balanced accuracy, AUC, confusion matrix, and each class's count, precision and recall.

    Example:
        >>> scores = ppml_hf.evaluate("model", pictures, "report", key=key)
        >>> sum(map(sum, scores.confusion))
        24
    """
    inputs = [path for path in (model, data, key, options.get("renaming")) if isinstance(path, str | Path)]
    if out is not None:
        check_free(Path(out), scored.LAYOUT, overwrite, inputs)
    given = {name: value for name, value in {"key": key, **options}.items() if value is not None}
    takes = "tables" if _is_table_model(model, revision, token) else "pictures"
    if foreign := [argument(name) for name in given if name not in OPTIONS[takes]]:
        raise PpmlError(f"This is a model of {takes}, which does not take {listing(foreign)}.")
    if takes == "tables":
        scores = evaluate_table(model, data, revision=revision, token=token, **given)
    else:
        from ppml_hf.owner.encrypted.evaluating import evaluate_pictures

        scores = evaluate_pictures(model, data, revision=revision, token=token, **given)
    scores.show()
    if out is not None:
        scores.save(out, overwrite, inputs)
    return scores


def _is_table_model(model: Any, revision: str | None, token: str | None) -> bool:
    if not isinstance(model, str | Path):
        return isinstance(model, table_model.TableModel)
    return (
        local_folder(model, "model", [table_model.RECORD, MODEL_CONFIG], revision, token) / table_model.RECORD
    ).is_file()
