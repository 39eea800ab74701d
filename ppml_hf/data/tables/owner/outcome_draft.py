"""The outcome of a suggested schema, as a table's rows show it."""

from dataclasses import dataclass

import numpy as np

from ppml_hf.data.tables import values
from ppml_hf.data.tables.outcomes import Classes, Number, Outcome, Survival
from ppml_hf.data.tables.owner.judging.contents import Integers, RawColumn
from ppml_hf.data.tables.owner.judging.label import follow_up_times, is_measured, judge_label, later_columns
from ppml_hf.data.tables.owner.judging.stretches import find_entry, find_stop
from ppml_hf.data.tables.owner.profile import Profiler
from ppml_hf.data.tables.owner.roles import Wishes
from ppml_hf.errors import PpmlError

MOST_PAIRED, MOST_ROWS = 40, 20_000  # columns of which every pair is tried as a start and a stop, and on how many rows


@dataclass(frozen=True)
class OutcomeDraft:
    outcome: Outcome
    labels: Integers  # each row's class, or -1
    later: dict[str, str]  # the columns that must not predict it, with the reasons
    notes: list[str]


def draft_outcome(columns: dict[str, RawColumn], wishes: Wishes, profiler: Profiler) -> OutcomeDraft:
    column, people, k = columns[wishes.label], profiler.people, wishes.k
    free = [name for name in columns if name not in (wishes.label, wishes.person, *wishes.sensitive, *wishes.clear)]
    numbers = {
        name: columns[name].numbers for name in free if columns[name].kind == "number" and columns[name].count > 2
    }
    times = [wishes.time] if wishes.time else []
    paired = {name: numbers[name][:MOST_ROWS] for name in list(numbers)[:MOST_PAIRED]}
    if wishes.person and column.count == 2 and (stop := find_stop(paired, people[:MOST_ROWS])):
        times.append(stop)
    times += follow_up_times(wishes.label, numbers)
    later = later_columns(free, times, [name for name in free if columns[name].kind == "date"])

    if wishes.outcome == "number" or (not wishes.outcome and is_measured(column, people, k)):
        bounds, missing = _range(column, profiler, margin=0.5)
        number = Number(bounds=wishes.bounds.get(wishes.label, bounds), missing=missing)
        return OutcomeDraft(number, np.zeros(len(people), np.int64), later, [])

    label, notes = judge_label(column, people, k), []
    if label.merged:
        notes.append(f"{label.merged} class(es) of fewer than {k} people are listed only as {values.OTHER_VALUE}.")
    time = wishes.time_among(times)
    if not wishes.is_survival(time, label.classes):
        classes = Classes(classes=label.classes, positive=wishes.finding(label.classes) or label.positive)
        return OutcomeDraft(classes, label.numbers, later, notes)

    time = wishes.followed_in(time)
    bounds, missing = _range(columns[time], profiler, margin=0)
    starts = {name: columns[name].numbers for name in free if name != time and columns[name].kind == "number"}
    entry = wishes.entry or find_entry(starts, time, columns[time].numbers, people)
    if entry:
        later[entry] = "it says when each row's follow-up begins"
    survival = Survival(
        classes=label.classes,
        positive=wishes.event(label.classes),
        time=time,
        horizon=bounds[1] if wishes.horizon is None else wishes.horizon,
        missing=missing,
        entry=entry,
    )
    return OutcomeDraft(survival, label.numbers, later, notes)


def _range(column: RawColumn, profiler: Profiler, margin: float) -> tuple[tuple[float, float], tuple[str, ...]]:
    """The bounds and the missing codes of a time, or of an outcome that is a number."""
    if column.kind == "date":
        raise PpmlError(
            f"{column.name!r} holds dates, and an outcome needs a number. Draft the schema without it, and then add it "
            "as `{role: drop, type: date, as: days, since: COLUMN}`, with the column of the first day."
        )
    if column.kind != "number":
        raise PpmlError(f"{column.name!r} holds no numbers, so it cannot be a time or an outcome that is a number.")
    missing = profiler.profile(column).column.missing
    measured = column.without(np.isin(column.numbers, list(map(float, missing))))
    return profiler.bounds(profiler.renaming.converted(column.name, measured.numbers), measured.whole, margin), missing
