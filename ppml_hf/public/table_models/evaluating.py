"""Scoring a table model at home, on plain labelled rows."""

from pathlib import Path

import numpy as np

from ppml_hf.public.errors import PpmlError
from ppml_hf.public.models.evaluation import Evaluation
from ppml_hf.public.noised_rows.release import OwnerRows
from ppml_hf.public.table_models.model import Table, TableModel
from ppml_hf.public.table_models.questions import question_rows
from ppml_hf.public.tables.source import Renaming, open_table

UNSEEN = "Scores are too high for people who were part of the model's releases, so score it on others."


def evaluate_table(
    model: TableModel | str | Path,
    table: Table,
    *,
    classifier: str | None = None,
    skip_unlabelled: bool = False,
    revision: str | None = None,
    token: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    renaming: Renaming = None,
) -> Evaluation:
    """Score a table model on labelled rows. They stay on this machine, and no ε is spent.

    Args:
        model: A TableModel, its folder, or its id on the Hub.
        table: A DataFrame, a Dataset, or the path of a CSV, xlsx or Parquet file, with the label column.
        classifier: A classifier other than the model's default.
        skip_unlabelled: Leave out rows with no label, which are otherwise refused.
        revision: On the Hub, a branch, tag or commit.
        token: For a private repository.
        encoding: A CSV file's encoding, if it is not UTF-8.
        header: Whether the file's first row names the columns, where there is a doubt.
        decimal: The decimal mark, where there is a doubt.
        renaming: A map from your columns and values to the model's, or its YAML file.

    Returns:
        The scores. Their `save` writes report.html, with ROC and calibration curves, and report.json.

    Example:
        >>> model = ppml_hf.pool([ppml_hf.sanitize_dataset(frame[:80], schema, epsilon=8)])
        >>> ppml_hf.evaluate_table(model, frame[80:]).auc > 0.8
        True
    """
    if not isinstance(model, TableModel):
        model = TableModel.load(model, classifier, revision=revision, token=token)
    cells = open_table(table, encoding, header, decimal, renaming, model.schema)
    rows = question_rows(cells, model.schema, labelled=True, skip_unlabelled=skip_unlabelled)
    if not len(rows):
        raise PpmlError(f"No row of {cells.name} has a label in {model.schema.label!r}, so there is nothing to score.")
    answers, probabilities = model.judge(OwnerRows(rows), classifier)
    notes = [f"These are the scores of the classifier {classifier or model.best} on {model.schema.label!r}.", UNSEEN]
    notes += model.origin.notes if model.is_from_version_1 else []
    schema = model.schema
    return Evaluation.of(schema.classes, np.asarray(rows.labels), probabilities, answers, schema.positive_number, notes)
