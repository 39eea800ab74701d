"""A picture summary as a release: its columns, its card, and the checks on one that arrives."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from msgspec import Meta

from ppml_hf.analyses.head.questions import MAX_CLASSES, SHARPNESS
from ppml_hf.analyses.head.summary import ClassSummary, Descent, FindingSummary, Reliability
from ppml_hf.errors import PpmlError
from ppml_hf.models.pictures.heads import FINAL, Head
from ppml_hf.models.pictures.provenance import CONDITION, Provenance
from ppml_hf.privacy import protection
from ppml_hf.privacy.epsilon import delta_in_words, epsilon_in_words
from ppml_hf.storage import cards
from ppml_hf.storage.records import Floats, Record, checked, plain
from ppml_hf.summaries.kinds import Kind
from ppml_hf.summaries.release import Release

CONFIG_ENTRY = "ppml_summaries"  # in the config of a model that was pooled from picture summaries
LARGEST = 1e15  # of any value, so that no arithmetic on a stranger's release overflows
CLASSES_FROM_DATA = "The list of classes was read off the private pictures, so ε does not cover it."
Number = Annotated[float, Meta(gt=-LARGEST, lt=LARGEST)]
Positive = Annotated[float, Meta(gt=1 / LARGEST, lt=LARGEST)]


class _Deviations(Record, frozen=True):
    count: Positive
    sum: Positive | None = None
    descent: Positive | None = None


class _StoredCheck(Record, frozen=True):
    accuracy: Number
    confidences: Annotated[list[Number], Meta(min_length=len(SHARPNESS) - 1, max_length=len(SHARPNESS))]
    noise: Positive | None = None


class PictureRecord(Provenance, frozen=True, kw_only=True):
    """release.json. The defaults are those of version 0.2."""

    epsilon: Positive
    delta: Annotated[float, Meta(gt=0, lt=1)]
    classes: Annotated[list[str], Meta(min_length=1, max_length=MAX_CLASSES)]
    noise: _Deviations
    layer: Annotated[int, Meta(ge=0)] = FINAL
    classes_from_data: bool = False
    people: Positive = 1.0
    pictures: Positive | None = None  # this and `people` are of findings, and the fields below of classes
    directions: int = 0
    check: _StoredCheck | None = None
    radius: Positive = 1.0
    centre: list[Number] = []  # noqa: RUF012


@dataclass(frozen=True)
class ReleasedPictures:
    record: PictureRecord
    summary: ClassSummary | FindingSummary
    width: int  # of its features

    @property
    def caveats(self) -> list[str]:
        record = self.record
        caveats = list(epsilon_in_words(record.epsilon, record.unit, record.delta))
        return [*caveats, CLASSES_FROM_DATA] if record.classes_from_data else caveats


def layer_in_words(layer: int) -> str:
    if layer == FINAL:
        return "those that the backbone's own head reads"
    return f"the output of layer {layer}, averaged over the picture"


def to_release(summary: ClassSummary | FindingSummary, provenance: Provenance, terms: dict[str, float]) -> Release:
    """`terms` are the ε, δ and ρ of the noise that was drawn."""
    descent = summary.descent
    columns = {"label": np.arange(len(summary.classes)), "count": summary.counts}
    columns |= {"weights": descent.head.weights, "bias": descent.head.biases} if descent else {}
    noise = {"count": summary.count_noise, "descent": descent and descent.noise}
    particular: dict[str, Any]
    if isinstance(summary, FindingSummary):
        particular = {"pictures": summary.pictures, "people": summary.people}
    else:
        columns |= {"pictures_each": summary.pictures_each, "sum": summary.sums}
        noise["sum"] = summary.sum_noise
        particular = {name: getattr(summary, name) for name in ("directions", "check", "radius", "centre")}
    shared = {"mechanism": "discrete_gaussian", "noise": noise, "classes": summary.classes, "layer": summary.layer}
    source = {"backbone": provenance.backbone, "unit": provenance.unit, "rendering": provenance.pixels.stored}
    table = with_class_names(pa.table({name: values.tolist() for name, values in columns.items()}), summary.classes)
    return Release.new(KIND.name, table, plain(terms | source | shared | particular))


def with_class_names(table: pa.Table, classes: Sequence[str]) -> pa.Table:
    from datasets import ClassLabel, Features

    features = Features.from_arrow_schema(table.schema.remove_metadata())
    return table.cast(Features({**features, "label": ClassLabel(names=list(classes))}).arrow_schema)


@contextmanager
def matching_its_record(release: Release) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, pa.ArrowException):
        raise PpmlError(f"{release.name} is damaged: it holds other things than its record describes.") from None


def from_release(release: Release) -> ReleasedPictures:
    record = checked(release.record, PictureRecord, release.name)
    with matching_its_record(release):
        table, count, noise = release.table.sort_by("label").to_pydict(), len(record.classes), record.noise
        width = len(record.centre) or len(table["weights"][0])

        def column(name: str, *shape: int) -> Floats:
            array = np.array(table.pop(name), np.float64)
            if array.shape != (count, *shape) or not (np.abs(array) < LARGEST).all():
                raise ValueError
            return array

        summary: ClassSummary | FindingSummary
        descent = Descent(Head(column("weights", width), column("bias")), noise.descent) if noise.descent else None
        counts = column("count")
        shared = record.classes, record.layer, counts, noise.count
        if record.pictures and descent:
            summary = FindingSummary(*shared, record.pictures, descent, people=record.people)
        elif noise.sum and 0 < record.directions <= len(record.centre):
            each = column("pictures_each").clip(1) if "pictures_each" in table else np.ones(count)
            centre, sums, people = np.array(record.centre), column("sum", width), max(float(counts.sum()), 1.0)
            summary = ClassSummary(
                *shared, each, record.directions, centre, record.radius, sums, noise.sum, descent, people=people
            )
            summary = replace(summary, check=_reliability(record.check, summary) if record.check else None)
        else:
            raise ValueError
        if table != {"label": list(range(count))}:
            raise ValueError
    return ReleasedPictures(record, summary, width)


def _reliability(check: _StoredCheck, summary: ClassSummary) -> Reliability:
    """Version 0.2 measured no confidence at a factor of 0, and gave its check the share of its counts."""
    confidences = (1 / len(summary.classes), *check.confidences)[-len(SHARPNESS) :]
    return Reliability(check.accuracy, confidences, check.noise or summary.count_noise / float(summary.sizes.sum()))


def write_release(release: Release, folder: Path) -> None:
    released = from_release(release)
    record, summary = released.record, released.summary
    replace(release, table=with_class_names(release.table, record.classes)).write(folder)
    tags = ["ppml-hf", "picture-summary", "differential-privacy"]
    counts = [f"{count:,.0f} ± {2 * summary.count_noise:,.0f}" for count in np.maximum(summary.counts, 0)]
    kind, sums = ("finding", "") if record.pictures else ("class", ", and the noisy sum of its features")
    head = ", with a row of a linear classifier that was fitted under noise" if summary.descent else ""
    cards.write_card(
        folder,
        {"task_categories": ["image-classification"], "tags": tags, **cards.data_files(["train"])},
        "# A summary of pictures",
        f"Noisy totals at ε = {record.epsilon:g} and δ = {delta_in_words(record.delta)} per {record.unit}. "
        f"It holds no picture, and no row for any one. Each row is a {kind}: its noisy size{sums}{head}.",
        f"The backbone is {cards.text(record.backbone)}, and the features are {layer_in_words(record.layer)}.",
        cards.table([kind, "noisy size"], zip(map(cards.text, record.classes), counts, strict=True)),
        "## What is and is not protected",
        protection.SUMMARY,
        *released.caveats,
        CONDITION,
        "## Use",
        cards.loading_lines(),
        f"```sh\nppml-hf pool {cards.THIS_REPO} --out model\n```",
    )


KIND = Kind("picture_summary", protection.SUMMARY, from_release, write_release)
