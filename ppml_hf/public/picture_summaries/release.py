"""A picture summary as a release: its columns, its card, and the checks on one that arrives."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ppml_hf.public import protection
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.models.heads import Floats, Head
from ppml_hf.public.models.provenance import CONDITION, Origin
from ppml_hf.public.picture_summaries.totals import SHARPNESS, Descent, Totals
from ppml_hf.public.privacy import checked_epsilon, epsilon_in_words
from ppml_hf.public.releases.kinds import Kind
from ppml_hf.public.releases.release import Release
from ppml_hf.public.storage import cards

CONFIG_ENTRY = "ppml_summaries"  # in the config of a model that was pooled from picture summaries
MAX_CLASSES = 1000
LARGEST = 1e15  # of any value, so that no arithmetic on a stranger's release overflows
CLASSES_FROM_DATA = (
    "The list of classes was read off the private pictures, so ε does not cover it: a class's name shows that some "
    "picture has it."
)


@dataclass(frozen=True)
class Summary:
    totals: Totals
    origin: Origin
    epsilon: float
    delta: float
    classes_from_data: bool

    @property
    def caveats(self) -> list[str]:
        return [
            *epsilon_in_words(self.epsilon, self.origin.unit, self.delta),
            *[CLASSES_FROM_DATA] * self.classes_from_data,
        ]


def _table(totals: Totals) -> pa.Table:
    from datasets import ClassLabel, Features, List, Value

    number, vector = Value("float64"), List(Value("float64"))
    columns = {
        "label": (ClassLabel(names=totals.classes), range(len(totals.classes))),
        "count": (number, totals.counts),
        "sum": (vector, totals.sums.tolist()),
    }
    if descent := totals.descent:
        columns |= {"weights": (vector, descent.head.weights.tolist()), "bias": (number, descent.head.biases)}
    schema = Features({name: feature for name, (feature, _) in columns.items()}).arrow_schema
    return pa.table([list(values) for _, values in columns.values()], schema=schema)


def to_release(totals: Totals, origin: Origin, terms: dict[str, float], classes_from_data: bool) -> Release:
    """`terms` are the ε, δ and ρ of the noise that was drawn."""
    descent = totals.descent
    record = (
        terms
        | origin.to_dict()
        | {
            "mechanism": "discrete_gaussian",
            "noise_scale": totals.sum_noise,
            "noise": {"count": totals.count_noise, "sum": totals.sum_noise, "descent": descent and descent.noise},
            "classes": totals.classes,
            "classes_from_data": classes_from_data,
            "directions": totals.directions,
            "check": descent and {"accuracy": descent.accuracy, "confidences": list(descent.confidences)},
            "radius": totals.radius,
            "centre": totals.centre.tolist(),
        }
    )
    return Release.new(KIND.name, _table(totals), record)


def _numbers(values: Any, *shape: int) -> Floats:
    array = np.array(values, np.float64)
    if array.shape != shape or not (np.abs(array) < LARGEST).all():
        raise ValueError
    return array


def _positive(value: Any) -> float:
    if not 1 / LARGEST < value < LARGEST:
        raise ValueError
    return float(value)


def from_release(release: Release) -> Summary:
    record = release.record
    try:
        classes, noise, check, width = record["classes"], record["noise"], record["check"], len(record["centre"])
        count, table, descent = len(classes), release.table.sort_by("label").to_pydict(), None
        if (
            table.keys() != {"label", "count", "sum", *(("weights", "bias") if check else ())}
            or not (0 < count <= MAX_CLASSES and table["label"] == list(range(count)))
            or not (isinstance(classes, list) and all(isinstance(name, str) for name in classes))
            or not (type(record["directions"]) is int and 0 < record["directions"] <= width and 0 < record["delta"] < 1)
        ):
            raise ValueError
        if check:
            head = Head(_numbers(table["weights"], count, width), _numbers(table["bias"], count))
            accuracy, *confidences = _numbers([check["accuracy"], *check["confidences"]], 1 + len(SHARPNESS))
            descent = Descent(head, _positive(noise["descent"]), accuracy, tuple(confidences))
        totals = Totals(
            classes,
            counts=_numbers(table["count"], count),
            count_noise=_positive(noise["count"]),
            directions=record["directions"],
            centre=_numbers(record["centre"], width),
            radius=_positive(record["radius"]),
            sums=_numbers(table["sum"], count, width),
            sum_noise=_positive(noise["sum"]),
            descent=descent,
        )
        terms = checked_epsilon(record["epsilon"]), float(record["delta"])
        return Summary(totals, Origin.from_dict(record), *terms, bool(record["classes_from_data"]))
    except (KeyError, TypeError, ValueError, pa.ArrowException):
        raise PpmlError(
            f"{release.name} is damaged: it holds other things than the totals that its record describes."
        ) from None


def write_release(release: Release, folder: Path) -> None:
    summary = from_release(release)
    totals = summary.totals
    replace(release, table=_table(totals)).write(folder)  # with the class names in the shards
    tags = ["ppml-hf", "picture-summary", "differential-privacy"]
    counts = [f"{count:,.0f} ± {2 * totals.count_noise:,.0f}" for count in np.maximum(totals.counts, 0)]
    head = ", and a row of a linear classifier that was fitted with noise" if totals.descent else ""
    cards.write_card(
        folder,
        {"task_categories": ["image-classification"], "tags": tags, **cards.data_files(["train"])},
        "# A summary of pictures",
        f"Noisy totals at ε = {summary.epsilon:g} and δ = {summary.delta:g} per {summary.origin.unit}. It holds no "
        f"picture, and no row for any one. Each row is a class: its noisy size, the noisy sum of its features{head}.",
        f"The features are those of {cards.text(summary.origin.backbone)}.",
        cards.table(["class", "noisy size"], zip(map(cards.text, totals.classes), counts, strict=True)),
        "## What is and is not protected",
        protection.SUMMARY,
        *summary.caveats,
        CONDITION,
        "## Use",
        cards.loading_lines(),
        f"```sh\nppml-hf pool {cards.THIS_REPO} --out model\n```",
    )


KIND = Kind("picture_summary", "pictures", protection.SUMMARY, from_release, write_release)
