"""Whether the rows of a survival outcome are stretches of follow-up that begin late, and whether the schema says so.

A row that is followed from time 0, although it began later, is given time in which it could not have had the event.
A treatment that begins during follow-up then seems to protect.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from ppml_hf.data.tables import values, vocabulary
from ppml_hf.data.tables.fit import REPEATED
from ppml_hf.data.tables.outcomes import Survival
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Schema
from ppml_hf.data.tables.source import Cells
from ppml_hf.errors import PpmlError, argument
from ppml_hf.storage.column_names import find_column
from ppml_hf.storage.records import Floats, Integers

Flags = NDArray[np.bool_]
FEW = 5  # rows or people, of which fewer show no pattern
NEARLY_ALL = 0.9  # the rest may be slips, or gaps in follow-up
SLIPS = 0.01  # the share of rows that may start after they stop, in a column of starts
DIGITS = 9  # decimals that are compared, as a change of units and back leaves a rounding error
CODE_FOR_NEVER = r"99+|99+[78]|888+|777+"
OVERLAP = 1e-9  # as a share of the time, what rounding may make of a stretch that begins where the last one ends


@dataclass(frozen=True)
class Successions:
    """Each pair of rows of one person that follow each other in time."""

    earlier: Integers
    later: Integers

    @classmethod
    def of(cls, people: Integers, times: Floats) -> "Successions":
        timed = np.flatnonzero(~np.isnan(times))
        order = timed[np.lexsort((times[timed], people[timed]))]
        same_person = people[order[:-1]] == people[order[1:]]
        return cls(order[:-1][same_person], order[1:][same_person])

    def are_joined_by(self, starts: Floats, stops: Floats) -> bool:
        """Whether a row starts where the one before it stops, or on the next day."""
        steps = starts[self.later] - stops[self.earlier]
        exactly = len(steps) > 0 and np.mean(steps == 0) >= NEARLY_ALL
        on_the_next_day = len(steps) >= FEW and np.mean(steps == 1) >= NEARLY_ALL
        if not (exactly or on_the_next_day) or not _precedes(starts, stops):
            return False
        # Among times of 1, 2 and 3, a small count could join a few rows by chance. A start also begins at 0.
        first_rows = np.setdiff1d(self.earlier, self.later)
        return bool(len(np.unique(stops[self.earlier])) >= FEW or (starts[first_rows] == 0).all())


def _precedes(starts: Floats, stops: Floats) -> bool:
    """Whether the one could be the start of the other's stretch, and sometimes is a late one."""
    both = ~np.isnan(starts) & ~np.isnan(stops)
    starts, stops = starts[both], stops[both]
    if not (starts > 0).any() or (starts < 0).any():
        return False
    return bool(np.mean(starts <= stops) >= 1 - SLIPS and np.mean(starts < stops) > 0.5)


def _follows_the_row_above(starts: Floats, stops: Floats) -> bool:
    """Whether late rows start where the row above stops. It is `are_joined_by` for a table that names no person."""
    late = np.flatnonzero(starts[1:] > 0) + 1
    joined = len(late) >= FEW and np.mean(starts[late] == stops[late - 1]) >= NEARLY_ALL
    return bool(joined and (starts == 0).sum() >= FEW and _precedes(starts, stops))


def find_entry(numbers: Mapping[str, Floats], time: str, stops: Floats, people: Integers) -> str | None:
    """The column among `numbers` that says when each row's follow-up begins: by its cells, or else by its header."""
    successions = Successions.of(people, stops)
    for name, starts in numbers.items():
        if successions.are_joined_by(starts, stops) or _follows_the_row_above(starts, stops):
            return name
    headed = (name for name in numbers if vocabulary.names_an_entry(name, time))
    return next((name for name in headed if _precedes(numbers[name], stops)), None)


def find_stop(numbers: Mapping[str, Floats], people: Integers) -> str | None:
    """The column among `numbers` at which a person's row ends and their next row begins, whatever its header."""
    for name, stops in numbers.items():
        successions = Successions.of(people, stops)
        others = (starts for other, starts in numbers.items() if other != name)
        if len(successions.later) >= FEW and any(successions.are_joined_by(starts, stops) for starts in others):
            return name
    return None


def require_true_stretches(rows: Rows, schema: Schema, outcome: Survival, cells: Cells) -> None:
    """`rows` are all those of `cells`, before any is combined or left out."""
    assert rows.labels is not None and rows.measured is not None
    people = rows.person_numbers()
    times = rows.measured if rows.people is None else np.where(rows.people.is_null(), np.nan, rows.measured)
    if rows.entered is None:
        _require_no_entry_column(times, people, schema, outcome, cells)
    if schema.combine or cells.takes_as_is(outcome.time):
        return
    times = np.where(rows.labels < 0, np.nan, times)
    events = rows.labels == outcome.positive_number
    _require_no_code_for_never(times, outcome, cells)
    _require_times_of_survivors(times, events, outcome, cells)
    _require_one_endpoint(cells)
    if rows.entered is None:
        _require_clocks_of_their_own(Successions.of(people, times), times, events, outcome, cells)
    else:
        times = np.where(rows.entered == times, np.nan, times)  # an empty stretch overlaps nothing
        _require_one_after_another(Successions.of(people, times), rows.entered, times, events, outcome, cells)


def _require_no_entry_column(times: Floats, people: Integers, schema: Schema, outcome: Survival, cells: Cells) -> None:
    taken = [name for name in (*outcome.columns, schema.person) if name]
    free = (name for name in cells.table.column_names if not find_column(name, taken) and not cells.takes_as_is(name))
    numbers = {name: values.numbers(cells.table[name], cells.reading.get("decimal"))[0].round(DIGITS) for name in free}
    written = cells.renaming.unconverted(outcome.time, times).round(DIGITS)
    if entry := find_entry(numbers, outcome.time, written, people):
        remove = ", and remove `combine`" if schema.combine else ""
        raise PpmlError(
            f"{entry!r} of {cells.name} seems to say when each row's follow-up begins. The schema would follow every "
            f"row from time 0, and count time in which it could not have had the event. Add `entry: {entry}` to the "
            f"schema's `outcome`{remove}. If the column means something else, pass {argument('as_is', entry)}."
        )


def _require_no_code_for_never(times: Floats, outcome: Survival, cells: Cells) -> None:
    """Someone with a time of 9999 would count as followed to the horizon."""
    written = cells.renaming.unconverted(outcome.time, times[~np.isnan(times)]).round(DIGITS)
    distinct, counts = np.unique(written, return_counts=True)
    if len(distinct) < 2 or not re.fullmatch(CODE_FOR_NEVER, code := values.cell_text(distinct[-1])):
        return
    if counts[-1] >= REPEATED and distinct[-2] < NEARLY_ALL * distinct[-1]:
        raise PpmlError(
            f"{outcome.time!r} of {cells.name} seems to use {code} in place of a time ({counts[-1]:,} rows). Give each "
            f"row the time of its event or its last contact, or add `missing: [{code}]` to the schema's `outcome`. "
            f"If it is a true time, pass {argument('as_is', outcome.time)}."
        )


def _require_times_of_survivors(times: Floats, events: Flags, outcome: Survival, cells: Cells) -> None:
    """A row that is censored at time 0 is as good as left out."""
    censored, ended = times[~events & ~np.isnan(times)], times[events & ~np.isnan(times)]
    zeros = int(np.sum(censored == 0))
    if zeros >= FEW and zeros > len(censored) / 2 and np.sum(ended == 0) < len(ended) / 2:
        raise PpmlError(
            f"{zeros:,} of the {len(censored):,} rows of {cells.name} that have no event have the time 0 in "
            f"{outcome.time!r}, so they would count as never followed. Give each the time of its last contact."
        )


def _require_one_endpoint(cells: Cells) -> None:
    """CDISC's tables of times to events have a row for each person and endpoint, and name the endpoint in PARAMCD."""
    if (name := find_column("PARAMCD", cells.table.column_names)) and pc.count_distinct(cells.table[name]).as_py() > 1:
        raise PpmlError(f"{cells.name} holds several endpoints, which {name!r} tells apart. Export the rows of one.")


def _require_clocks_of_their_own(
    pairs: Successions, times: Floats, events: Flags, outcome: Survival, cells: Cells
) -> None:
    """With no entry, a person's rows must repeat one outcome, or be followed each by itself, as two eyes are."""
    apart = times[pairs.earlier] != times[pairs.later]
    first, second = events[pairs.earlier], events[pairs.later]
    if not apart.any() and (first == second).all():
        return
    two_events = (apart & first & second).any()
    in_order = np.mean(pairs.earlier[apart] < pairs.later[apart]) >= NEARLY_ALL if apart.any() else True
    if two_events and (first != second).any() and not in_order:
        return
    raise PpmlError(
        f"Some people have several rows in {cells.name}, with different times in {outcome.time!r} or different labels, "
        "and each row would be followed from time 0. If the rows are stretches of one follow-up, give each its start "
        "in a column, and add `entry: COLUMN` to the schema's `outcome`. Otherwise export one row for each person, "
        "with their values at the start and their last time and label. Only if each row has a clock of its own, as "
        f"each of two eyes has, pass {argument('as_is', outcome.time)}."
    )


def _require_one_after_another(
    pairs: Successions, starts: Floats, stops: Floats, events: Flags, outcome: Survival, cells: Cells
) -> None:
    as_is = f"pass {argument('as_is', outcome.time)}"
    overlapping = starts[pairs.later] < stops[pairs.earlier] * (1 - OVERLAP)
    if overlapping.any():
        first, second = sorted(places[overlapping.argmax()] + 1 for places in (pairs.earlier, pairs.later))
        raise PpmlError(
            f"Rows {first} and {second} of {cells.name} are one person's, and their stretches from {outcome.entry!r} "
            f"to {outcome.time!r} overlap ({overlapping.sum():,} such pairs), so that time would count twice. Let each "
            "row begin where the last one ends. Only if each row has a clock of its own, as each of two eyes has, "
            f"{as_is}."
        )
    if events[pairs.earlier].sum() >= FEW and (events[pairs.earlier] == events[pairs.later]).all():
        raise PpmlError(
            f"Each person of {cells.name} has the same {outcome.label!r} on all their rows, so one event would count "
            f"once for each row. Mark only the row at whose end it came. If each row does end in an event, {as_is}."
        )
