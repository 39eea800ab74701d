"""A model's answers: combined for a person, ranked, and as a CSV file that a spreadsheet opens safely."""

import csv
import io
import re
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ppml_hf.errors import PpmlError, listing
from ppml_hf.storage.layouts import Layout
from ppml_hf.storage.marks import says
from ppml_hf.storage.outputs import check_free, staged

Group = TypeVar("Group", bound=Hashable)
Ranking = list[dict[str, Any]]  # {"label", "score"}, best first, as the `pipeline` of transformers answers

LAYOUT = Layout(
    "a file of predictions",
    mark=says(rb'\A(\xef\xbb\xbf)?row,([^\r\n]*,)?(prediction(,"?probability_|\r?$)|survival,risk\r?$)'),
)
FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
NUMBER = re.compile(r"[+-]?[0-9]+([.,][0-9]+)?([eE][+-]?[0-9]+)?")


def combined(
    probabilities: ArrayLike, groups: Iterable[Group], findings: bool = False
) -> tuple[list[Group], NDArray[np.float64]]:
    """Each group (a person or a series), in the order in which they first occur, and its one row of probabilities.

    A class gets the mean over the group's pictures. A product would count near-identical slices as independent
    evidence, and be overconfident. A finding gets the maximum, since it need show on only one picture.
    """
    scores, members = np.asarray(probabilities, np.float64), dict[Group, list[int]]()
    for row, group in enumerate(groups):
        members.setdefault(group, []).append(row)
    combine = np.max if findings else np.mean
    answers = [combine(scores[rows], axis=0) for rows in members.values()]
    return list(members), np.reshape(answers, (len(members), scores.shape[-1]))


def rankings(scores: NDArray[np.floating], classes: Sequence[str], top: int) -> list[Ranking]:
    return [
        [{"label": classes[place], "score": float(row[place])} for place in np.argsort(-row, kind="stable")[:top]]
        for row in scores
    ]


def check_predictions_file(
    out: Path,
    overwrite: bool = False,
    inputs: Iterable[Any] = (),
    kept: Iterable[str] = (),
    answers: Collection[str] = (),
) -> None:
    """Call this before long work, or before ε is spent on the answers."""
    if out.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet", ".json"):
        raise PpmlError(f"Predictions are written as CSV, so {out} would not open. Choose a name that ends in .csv.")
    if taken := [name for name in kept if name in ("prediction", *answers) or name.startswith("probability_")]:
        raise PpmlError(f"The predictions use the column name {listing(taken)} themselves. Rename yours to keep it.")
    check_free(out, LAYOUT, overwrite, inputs)


def write_answers(
    out: Path,
    kept: Mapping[str, Sequence[Any]],
    answers: Mapping[str, Any],
    overwrite: bool = False,
    inputs: Iterable[Any] = (),
) -> None:
    """A line for each answer: `row` (from 1), the `kept` columns, and those of `answers`. NaN is an empty cell."""
    check_predictions_file(out, overwrite, inputs := list(inputs), kept, answers)
    columns: dict[str, Iterable[Any]] = {"row": range(1, len(next(iter(answers.values()))) + 1), **kept}
    columns |= {name: list(map(_rounded, cells)) for name, cells in answers.items()}
    with staged(out, LAYOUT, overwrite, inputs) as path:
        path.write_bytes(_csv([list(columns), *zip(*columns.values(), strict=True)]))


def csv_bytes(header: Iterable[str], lines: Iterable[Iterable[Any]]) -> bytes:
    """A CSV file, with floats to six digits, and None and NaN as empty cells."""
    return _csv([header, *(map(_rounded, line) for line in lines)])


def _csv(lines: Iterable[Iterable[Any]]) -> bytes:
    csv.writer(file := io.StringIO(newline="")).writerows(map(_inert, line) for line in lines)
    # Without a byte-order mark, Excel reads any letter beyond ASCII in the machine's own code page.
    return (text := file.getvalue()).encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace")


def _rounded(cell: Any) -> Any:
    if not isinstance(cell, float | np.floating):
        return cell
    return "" if np.isnan(cell) else f"{cell:.6g}"


def _inert(cell: Any) -> str:
    """A spreadsheet would run a cell like =HYPERLINK(…) as a formula. After an apostrophe it stays text."""
    text = "" if cell is None else str(cell)
    return f"'{text}" if FORMULA.match(text) and not NUMBER.fullmatch(text) else text
