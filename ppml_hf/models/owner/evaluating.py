"""Scoring a model of any kind on the owner's machine."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from ppml_hf.data.options import DataOptionsButHub
from ppml_hf.data.pictures.options import PictureOptionsButHub, PictureReading
from ppml_hf.data.tables.owner.judging.second_look import unmarked_person
from ppml_hf.data.tables.rows import typed_rows
from ppml_hf.data.tables.source import CohortReading, Reading, open_table
from ppml_hf.encrypted.owner.key import Key
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.models import scored
from ppml_hf.models.scored import Scored, checked_specificity, group_members
from ppml_hf.models.tables.model import RECORD, Table, TableModel
from ppml_hf.models.tables.reading import question_rows
from ppml_hf.storage.column_names import named_column
from ppml_hf.storage.layouts import MODEL_CONFIG
from ppml_hf.storage.locations import local_folder
from ppml_hf.storage.outputs import check_free

if TYPE_CHECKING:
    from ppml_hf.data.pictures.sources import Source
    from ppml_hf.models.pictures.vit import Model

TABLE_OPTIONS = {"classifier", "site", *CohortReading.__annotations__}
PICTURE_OPTIONS = {"key", "split", *PictureOptionsButHub.__annotations__}
UNSEEN = "Scores are too high for people whom the model was trained on, so score it on others."


class EvaluationOptions(DataOptionsButHub, total=False):
    classifier: str | None
    site: str | None
    split: str | None


def evaluate(
    model: Any,
    data: Any,
    out: str | Path | None = None,
    *,
    key: Key | str | Path | None = None,
    by: str | None = None,
    specificity: float = 0.9,
    overwrite: bool = False,
    revision: str | None = None,
    token: str | None = None,
    **options: Unpack[EvaluationOptions],
) -> Any:
    """Score a table model or a picture model on your own labelled data. Nothing leaves, and no ε is spent.

    Args:
        model: A model, its folder, or its id on the Hub.
        data: A table, or labelled pictures. Use records that the model was not trained on.
        out: A folder for report.html and report.json. Without it, nothing is written.
        key: The key of a model for encrypted pictures, or its file.
        by: A column, such as sex or ward, for each of whose values the scores are given too.
        specificity: The specificity at which the sensitivity is reported.
        overwrite: Replace an earlier evaluation in `out`.
        revision: The branch, tag or commit of a model on the Hub.
        token: A Hub token, for private repositories.
        options: Further arguments of `evaluate_table` or of `evaluate_pictures`.

    Returns:
        An `Evaluation`, whose scores have 95% intervals that are drawn over people.

    Example:
        >>> scores = ppml_hf.evaluate("model", pictures, "report", key=key)
        >>> sum(map(sum, scores.confusion))
        24
    """
    files = (model, data, key, options.get("renaming"), options.get("labels"))
    inputs = [path for path in files if isinstance(path, str | Path)]
    if out is not None:
        check_free(Path(out), scored.LAYOUT, overwrite, inputs)
    given: dict[str, Any] = {name: value for name, value in {"key": key, **options}.items() if value is not None}
    score: Callable[..., Scored]
    if _is_table_model(model, revision, token):
        takes, accepted, score = "tables", TABLE_OPTIONS, evaluate_table
    else:
        takes, accepted, score = "pictures", PICTURE_OPTIONS, evaluate_pictures
    if foreign := [argument(name) for name in given if name not in accepted]:
        raise PpmlError(f"This is a model of {takes}, which does not take {listing(foreign)}.")
    given |= {"by": by, "specificity": specificity, "revision": revision, "token": token}
    scores = score(model, data, **given)
    scores.show()
    if out is not None:
        scores.save(out, overwrite, inputs)
    return scores


def _is_table_model(model: Any, revision: str | None, token: str | None) -> bool:
    if not isinstance(model, str | Path):
        return isinstance(model, TableModel)
    return (local_folder(model, "model", [RECORD, MODEL_CONFIG], revision, token) / RECORD).is_file()


def evaluate_table(
    model: TableModel | str | Path,
    table: Table,
    *,
    classifier: str | None = None,
    site: str | None = None,
    by: str | None = None,
    specificity: float = 0.9,
    person: str | None = None,
    per_row: bool = False,
    skip_unlabelled: bool = False,
    revision: str | None = None,
    token: str | None = None,
    **reading: Unpack[Reading],
) -> Any:
    """Score a table model on labelled rows. They stay on this machine, and no ε is spent.

    Args:
        model: A TableModel, its folder, or its id on the Hub.
        table: A DataFrame, a Dataset, or a table's file, with the outcome's columns.
        classifier: A classifier other than the model's default.
        site: For a regression, the study's site that these people are from. By default, a new one.
        by: A column for each of whose values the scores are given too.
        specificity: The specificity at which the sensitivity is reported.
        person: The column that names each row's person, if it is not found unasked. Intervals are drawn over people.
        per_row: Take each row as a person of its own.
        skip_unlabelled: Leave out rows with no label, which are otherwise refused.
        revision: On the Hub, a branch, tag or commit.
        token: For a private repository.
        reading: How to read the table, as for `plan_table`.

    Returns:
        An `Evaluation`. Its `save` writes report.html, with ROC and calibration curves, and report.json.

    Example:
        >>> model = ppml_hf.pool([ppml_hf.summarize_table(frame[:80], schema, epsilon=8)])
        >>> ppml_hf.evaluate_table(model, frame[80:]).auc > 0.8
        True
    """
    specificity = checked_specificity(specificity)
    if not isinstance(model, TableModel):
        model = TableModel.load(model, classifier, revision=revision, token=token)
    cells = open_table(table, schema=model.schema, **reading)
    if person is None and not per_row:
        person = cells.repeating_index or getattr(unmarked_person(cells, model.schema), "column", None)
    schema = model.schema.with_person(person)
    rows = question_rows(cells, schema, model.origin.usual, labelled=True, skip_unlabelled=skip_unlabelled)
    if not len(rows):
        raise PpmlError(f"No row of {cells.name} has a label in {schema.label!r}, so there is nothing to score.")
    groups = {}
    if by is not None:
        values = cells.table[named_column(by, cells.table.column_names, argument("by"))].to_pylist()
        for name, members in group_members(values, by).items():
            selected = replace(cells, table=cells.table.take(np.flatnonzero(members)))
            if len(part := typed_rows(selected, schema, skip_unlabelled=True)):
                groups[name] = replace(model.scored(part, classifier, site), specificity=specificity)
    notes = [f"These are the scores of the model {classifier or model.best!r} on {schema.label!r}.", UNSEEN]
    notes += model.origin.notes if model.is_from_version_1 else []
    return replace(model.scored(rows, classifier, site), notes=tuple(notes), groups=groups, specificity=specificity)


def evaluate_pictures(
    model: "Model",
    source: "Source",
    key: Key | str | Path | None = None,
    *,
    split: str | None = None,
    by: str | None = None,
    specificity: float = 0.9,
    revision: str | None = None,
    token: str | None = None,
    **reading: Unpack[PictureOptionsButHub],
) -> Any:
    """Score a picture model on labelled pictures. Where people are named, each gets one answer, as in `predict`.

    Args:
        model: A folder, a Hub id, or a model from `fine_tune`, `adapt` or `pool`.
        source: A dataset, a folder or a Hub id. Plain pictures, or a dataset that is encrypted under the model's key.
        key: The model's key or its file, with which plain pictures are encrypted. An encrypted dataset needs none.
        split: The split to score on. By default it is `test`, or else `validation`, or else the only one.
        by: A column or DICOM tag for each of whose values the scores are given too.
        specificity: The specificity at which the sensitivity is reported.
        revision: The branch, tag or commit of a model on the Hub.
        token: A Hub token, for private repositories.
        reading: How to read the pictures: the options of `PictureReading`.

    Returns:
        An `Evaluation`. Classes are matched by name, and several findings get an AUC each.

    Example:
        >>> result = ppml_hf.evaluate_pictures("model", pictures, key)
        >>> result.per_class["flower"]["count"]
        12
    """
    from ppml_hf.encrypted.owner.local_model import LocalModel
    from ppml_hf.models.pictures.picture_scores import score_pictures

    specificity, options = checked_specificity(specificity), PictureReading(token=token, **reading)
    local = LocalModel.load(model, key, options.rendering, revision, token)
    return score_pictures(
        local.classifier, source, options, prepare=local.prepare, split=split, by=by, specificity=specificity
    )
