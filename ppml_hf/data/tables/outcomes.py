"""What a model predicts: classes, a number, or the time to an event."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ppml_hf.data.tables import values
from ppml_hf.data.tables.column import (
    MAX_BOUND,
    Column,
    bounds_problem,
    list_problem,
    read_bounds,
    read_label,
    read_value_labels,
    typed_number,
    typed_values,
)
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.storage.records import Floats, Integers, Record
from ppml_hf.storage.yaml_text import entries


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """The label's columns, how they are read, and what is predicted and scored. A schema fills in its own label."""

    type: ClassVar[str]
    metrics: ClassVar[tuple[str, ...]]
    answers_in_words: ClassVar[str] = "risks"  # what a model of it gives
    main_answer: ClassVar[str] = "prediction"  # the one that `TableModel.predict` returns
    usual_method: ClassVar[str]  # of `TableModel`, which a model's card shows
    label: str = ""
    classes: tuple[str, ...] = ()
    positive: str | None = None
    title: str | None = field(default=None, compare=False)  # for people. A schema's file calls it the outcome's `label`
    value_labels: Mapping[str, str] = field(default_factory=dict, compare=False)  # of the classes

    def problem(self) -> str | None:
        if problem := list_problem(self.classes) or (len(self.classes) < 2 and "needs two entries or more"):
            return f"`classes` {problem}"
        return None if self.positive in (None, *self.classes) else "`positive` must be one of `classes`"

    @property
    def measure(self) -> Column | None:
        """The column that is read into `Rows.measured`."""
        return None

    @property
    def entry_column(self) -> Column | None:
        """The column that is read into `Rows.entered`."""
        return None

    @property
    def numeric_columns(self) -> list[Column]:
        return [column for column in (self.entry_column, self.measure) if column]

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([self.label, *(column.name for column in self.numeric_columns)]))

    @property
    def shown_name(self) -> str:
        """What a report calls the outcome."""
        return self.title or self.label

    def shown_value(self, value: str) -> str:
        """What a report calls one of the classes."""
        return self.value_labels.get(value, value)

    @property
    def predictions(self) -> tuple[str, ...]:
        return "prediction", *(f"probability_{name}" for name in self.classes)

    @property
    def typed_classes(self) -> list[Any]:
        return typed_values(self.classes)

    @property
    def positive_number(self) -> int | None:
        return None if self.positive is None else self.classes.index(self.positive)

    def read_labels(self, cells: Any, source: str, first_row: int) -> Integers:
        """Each cell's class number, or -1 where it is missing."""
        place, unknown = values.matcher(self.classes), -2
        unlisted = place(values.OTHER_VALUE) if place(values.OTHER_VALUE) >= 0 else unknown

        def number(cell: str | None) -> int:
            return unlisted if place(cell) < 0 and not values.is_missing(cell) else place(cell)

        labels = values.per_value(cells, number, pa.int64()).to_numpy()
        if (bad := labels == unknown).any():
            raise PpmlError(
                f"Row {bad.argmax() + first_row} of {source} has a label that is not among the schema's classes "
                f"({listing(self.classes)}); {bad.sum():,} such rows. "
                f"Translate the labels with {argument('renaming')}, or mend the rows."
            )
        return labels

    def to_dict(self) -> dict[str, Any]:
        """Its entries in a schema's file."""
        written: dict[str, Any] = {"label": self.label}
        if self.classes:
            written["classes"] = self.typed_classes
        if self.positive_number is not None:
            written["positive"] = self.typed_classes[self.positive_number]
        value_labels = {name: text for name, text in self.value_labels.items() if name in self.classes}
        details = self._details() | {"label": self.title, "value_labels": value_labels}
        if details := {name: value for name, value in details.items() if value}:
            written["outcome"] = {"type": self.type, **details}
        return written

    def _details(self) -> dict[str, Any]:
        """What this type has in the entry `outcome`."""
        return {}


@dataclass(frozen=True, kw_only=True)
class Classes(Outcome):
    type = "classes"
    usual_method = "predict_proba"
    metrics = ("balanced_accuracy", "auc", "brier", "calibration_slope", "calibration_intercept")


@dataclass(frozen=True, kw_only=True)
class Number(Outcome):
    """All rows are of class 0, so totals by class need no case of their own."""

    type = "number"
    answers_in_words = "predictions"
    usual_method = "predict"
    metrics = ("rmse", "mae", "r2", "calibration_slope", "calibration_intercept")
    bounds: tuple[float, float]
    missing: tuple[str, ...] = ()

    def problem(self) -> str | None:
        if problem := bounds_problem(self.bounds):
            return f"The outcome {problem}"
        return "An outcome that is a number has no `classes` or `positive`" if self.classes or self.positive else None

    @property
    def measure(self) -> Column:
        return Column(self.label, "sensitive", "real", self.bounds, missing=self.missing, label=self.title)

    def read_labels(self, cells: Any, source: str, first_row: int) -> Integers:
        return np.zeros(len(cells), np.int64)

    def clipped(self, measured: Floats) -> Floats:
        return measured.clip(*self.bounds)

    def _details(self) -> dict[str, Any]:
        return {"bounds": list(map(typed_number, self.bounds)), "missing": typed_values(self.missing)}


@dataclass(frozen=True, kw_only=True)
class Survival(Outcome):
    """The class `positive` is the event, and any other is censoring.

    A row is at risk after `entry`, or from the start where there is none, up to and including `time`. Both columns and
    `horizon` are in one unit.
    """

    type = "survival"
    main_answer = "risk"
    usual_method = "predict_survival"
    metrics = ("concordance",)
    time: str
    horizon: float
    missing: tuple[str, ...] = ()
    entry: str | None = None

    def problem(self) -> str | None:
        if self.positive is None or self.time in ("", self.label) or not 0 < self.horizon <= MAX_BOUND:
            return "Survival needs `positive` for the event, a column of its own as `time`, and a `horizon` above 0"
        if self.entry in ("", self.label, self.time):
            return "`entry` needs a column of its own, which says when each row comes under observation"
        return super().problem()

    @property
    def measure(self) -> Column:
        return Column(self.time, "clear", "real", missing=self.missing)

    @property
    def entry_column(self) -> Column | None:
        return Column(self.entry, "clear", "real", missing=self.missing) if self.entry else None

    @property
    def predictions(self) -> tuple[str, ...]:
        return ("survival",)

    def censored(self, labels: Integers, measured: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """Each row's time, and whether its event was seen, where follow-up ends at the horizon."""
        return measured.clip(0, self.horizon), (labels == self.positive_number) & (measured <= self.horizon)

    def _details(self) -> dict[str, Any]:
        horizon, missing = typed_number(self.horizon), typed_values(self.missing)
        return {"time": self.time, "horizon": horizon, "entry": self.entry, "missing": missing}


class OutcomeEntry(Record, frozen=True):
    type: Literal["classes", "number", "survival"] = "classes"
    bounds: tuple[str, str] | None = None
    time: str | None = None
    horizon: float | None = None
    missing: tuple[str, ...] = ()
    entry: str | None = None
    label: str | None = None
    value_labels: dict[Any, Any] = msgspec.field(default_factory=dict)


def read_outcome(record: Any, classes: tuple[str, ...]) -> Outcome:
    """The entry `outcome` of a schema that has these classes."""
    written = entries(record, OutcomeEntry, "`outcome`")
    if written.value_labels and written.type == "number":
        raise PpmlError("An outcome that is a number has no `value_labels`.")
    value_labels = read_value_labels(written.value_labels, classes, "The outcome")
    return replace(_of_its_type(written), title=read_label(written.label, "The outcome"), value_labels=value_labels)


def _of_its_type(written: OutcomeEntry) -> Outcome:
    match written:
        case OutcomeEntry("classes", None, None, None, (), None):
            return Classes()
        case OutcomeEntry("number", ends, None, None, missing, None) if bounds := read_bounds(ends):
            return Number(bounds=bounds, missing=missing)
        case OutcomeEntry("survival", None, str(time), float(horizon), missing, entry):
            return Survival(time=time, horizon=horizon, missing=missing, entry=entry)
    raise PpmlError(
        "`outcome` is like {type: number, bounds: [0, 120]} or {type: survival, time: days, horizon: 3650}. "
        "Survival may add `entry: COLUMN`."
    )
