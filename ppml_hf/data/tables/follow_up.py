"""Whether each row of a survival outcome has a stretch of time in which it could have had the event."""

import numpy as np
from numpy.typing import NDArray

from ppml_hf.data.tables.outcomes import Survival
from ppml_hf.data.tables.source import Cells
from ppml_hf.errors import PpmlError
from ppml_hf.storage.records import Floats, Integers


def require_follow_up(outcome: Survival, labels: Integers, times: Floats, entered: Floats | None, cells: Cells) -> None:
    def refuse(bad: NDArray[np.bool_], fault: str, remedy: str) -> None:
        if bad.any():
            row = bad.argmax() + cells.rows_before + 1
            raise PpmlError(f"Row {row} of {cells.name} has {fault} ({bad.sum():,} such rows). {remedy}")

    entry, time = repr(outcome.entry), repr(outcome.time)
    mend = "Mend the cell, or name its code under `missing` in the schema's `outcome`."
    refuse(times < 0, f"a negative time in {time}", mend)
    if entered is None:
        return
    one_clock = f"Count {entry} and {time} from the same moment, in the same unit."
    refuse(entered < 0, f"a negative entry in {entry}", f"{one_clock} Write 0 for a row followed from the start.")
    refuse(
        np.isnan(entered) & ~np.isnan(times) & (labels >= 0),
        f"no entry in {entry}",
        "Fill it in: 0 where the row was followed from the start.",
    )
    refuse(entered > times, f"its entry in {entry} after its time in {time}", one_clock)
    refuse(
        (entered == times) & (labels == outcome.positive_number),
        f"its event at the very moment of its entry in {entry}, so it was never at risk",
        f"If the event came later that day, add half a day to {time}. If it came before, remove the row.",
    )
