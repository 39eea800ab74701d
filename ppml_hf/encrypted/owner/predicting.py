"""Classifying many pictures, here or at a provider's server, with one answer for each person, series or picture."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from ppml_hf.data.people import person_ids
from ppml_hf.data.pictures.columns import FILE, column_values
from ppml_hf.data.pictures.dataset import Batch, Pictures, open_pictures
from ppml_hf.data.pictures.files import Picture, name_of
from ppml_hf.data.pictures.options import PictureOptions, PictureReading
from ppml_hf.data.pictures.rendering import MaskLike, Rendering, WindowLike
from ppml_hf.encrypted.owner.key import Key
from ppml_hf.encrypted.owner.queries import ServedModel
from ppml_hf.errors import PpmlError
from ppml_hf.models.predictions import Ranking, combined, rankings, write_answers
from ppml_hf.serving.owner.remote import Remote
from ppml_hf.storage.records import Floats, Integers

if TYPE_CHECKING:
    from ppml_hf.models.pictures.classifier import PictureClassifier


@dataclass(frozen=True)
class Predictions:
    unit: str  # "person", "series" or "file"
    names: list[str]
    counts: list[int]  # of the pictures behind each answer. With none, its probabilities are NaN
    classes: list[str]
    probabilities: Floats
    decisions: Integers  # a class's number, or 0 or 1 for each finding

    @property
    def findings(self) -> bool:
        return self.decisions.ndim == 2

    @property
    def predicted(self) -> list[str | None]:
        def worded(decision: Any) -> str:
            if not self.findings:
                return self.classes[decision]
            return "|".join(self.classes[place] for place in np.flatnonzero(decision)) or "none"

        return [
            worded(decision) if count else None for decision, count in zip(self.decisions, self.counts, strict=True)
        ]

    def rankings(self, top: int | None = None) -> list[Ranking]:
        """The prediction comes first. For a rare class it need not be the likeliest."""
        top = top or (len(self.classes) if self.findings else 5)
        ranked = rankings(self.probabilities, self.classes, len(self.classes))
        return [
            sorted(ranking, key=lambda entry: not self.findings and entry["label"] != best)[:top] if best else []
            for ranking, best in zip(ranked, self.predicted, strict=True)
        ]

    def write(self, out: Path, overwrite: bool = False, inputs: Sequence[str | Path] = ()) -> None:
        kept: dict[str, Any] = {self.unit: self.names} | ({"pictures": self.counts} if self.unit != "file" else {})
        chances = {
            f"probability_{name}": column for name, column in zip(self.classes, self.probabilities.T, strict=True)
        }
        write_answers(out, kept, {"prediction": self.predicted, **dict(sorted(chances.items()))}, overwrite, inputs)


def predict_remotely(
    pictures: Sequence[Picture],
    server: str | Remote,
    key: Key | None,
    top: int = 5,
    window: WindowLike = None,
    mask: MaskLike = None,
) -> list[Ranking]:
    """Each picture by itself, in any form."""
    with Remote.connect(server) as remote:
        served = ServedModel.of(remote, key, Rendering.of(window, mask))
        return [served.ranking(served.prepare(picture), top) for picture in pictures]


def predict(
    paths: Sequence[Path],
    key: Key | None,
    *,
    model: str | None = None,
    server: str | None = None,
    **reading: Unpack[PictureOptions],
) -> Predictions:
    """Classify pictures with a `model` that runs here, or else at a `server`."""
    pictures = open_pictures(list(paths), options := PictureReading(**reading), labelled=False)
    if model:
        from ppml_hf.encrypted.owner.local_model import LocalModel

        local = LocalModel.load(model, key, options.rendering, options.revision)
        local.require_key()
        batches = pictures.batches(lambda picture, _, name: local.prepare(picture, name), "Classifying")
        return _answers(pictures, batches, local.classifier)
    with Remote.connect(str(server)) as remote:
        served = ServedModel.of(remote, key, options.rendering)
        return _answers(
            pictures, pictures.batches(lambda picture, _, name: served.prepare(picture, name), "Asking"), served
        )


def _answers(
    pictures: Pictures, batches: Iterator[Batch], classifier: "PictureClassifier | ServedModel"
) -> Predictions:
    scored = [(batch.rows, classifier.probabilities(batch.results)) for batch in batches if batch.rows]
    if not scored:
        raise PpmlError("None of the pictures could be read.")
    unit, groups = _groups(pictures)
    read = [groups[row] for rows, _ in scored for row in rows]
    answered, scores = combined(np.concatenate([of_batch for _, of_batch in scored]), read, classifier.multi_label)
    places, counts = {group: place for place, group in enumerate(dict.fromkeys(groups))}, Counter(read)
    probabilities = np.full((len(places), scores.shape[1]), np.nan)
    probabilities[[places[group] for group in answered]] = scores
    names, sizes = [name for _, name in places], [counts[group] for group in places]
    return Predictions(unit, names, sizes, classifier.classes, probabilities, classifier.decide(probabilities))


def _groups(pictures: Pictures) -> tuple[str, list[tuple[int | None, str]]]:
    """What an answer is for, and each row's group with its name. A picture that names nobody is answered alone."""
    reading, rows = pictures.reading, pictures.splits["train"]
    files = [name_of(cell) for cell in column_values(rows, pictures.image)]
    if reading.series:
        column = pictures.series
    elif reading.per_row:
        column = None
    else:
        column = pictures.person or pictures.series
    if column is None:
        return "file", list(enumerate(files))
    if column == pictures.person and column != FILE:
        pictures.people("train")  # which refuses ids that nearly match
    names = pictures.names("train", column)
    ids, spelled = person_ids(names, reading.near_ids).to_pylist(), dict[str, str]()
    groups: list[tuple[int | None, str]] = [
        (None, spelled.setdefault(person, name)) if person else (row, file)
        for row, (person, name, file) in enumerate(zip(ids, names, files, strict=True))
    ]
    if column == FILE:
        return "file", groups
    return "person" if column == pictures.person else "series", groups
