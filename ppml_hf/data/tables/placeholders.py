"""The dates that databases write where there is none, such as 9999-12-31 and 1900-01-01."""

from datetime import date

import numpy as np
from numpy.typing import NDArray

Days = NDArray[np.datetime64]
# No patient's date lies outside these. Anonymised databases shift theirs as far as the 2200s.
EARLIEST, LATEST = np.datetime64("1801-01-01"), np.datetime64("2250-12-31")
# Day zero of MUMPS, VMS, spreadsheets and SQL Server. Hardly anyone in a cohort was born on one.
OLD_EPOCHS = np.array(["1840-12-31", "1858-11-17", "1899-12-30", "1899-12-31", "1900-01-01"], "M8[D]")
# Day zero of Excel for the Mac, of SAS and Stata, and of Unix, and some last days. Each is also a real day.
OTHER_EPOCHS = np.array(
    ["1901-01-01", "1904-01-01", "1960-01-01", "1969-12-31", "1970-01-01", "2099-01-01", "2099-12-31", "2100-01-01"],
    "M8[D]",
)
FEWEST_DAYS = 10  # different ones, to tell what stands apart from them
LEAST_GAP = np.timedelta64(3653, "D")  # ten years
FEW_ROWS = 3  # one or two far-off dates may be real, or slips of the pen
HEAPED = 5  # times as many rows as any ordinary day has


def placeholder_days(days: Days) -> list[date]:
    """Those among a column's days that stand for no day at all."""
    distinct, counts = np.unique(days[~np.isnat(days)], return_counts=True)
    found = (distinct < EARLIEST) | (distinct > LATEST) | np.isin(distinct, OLD_EPOCHS)
    epochs = np.isin(distinct, OTHER_EPOCHS)
    ordinary = np.flatnonzero(~found & ~epochs)
    if len(ordinary) >= FEWEST_DAYS:
        first, last = distinct[ordinary[[0, -1]]]
        outside = (distinct < first - LEAST_GAP) | (distinct > last + LEAST_GAP)
        found |= epochs & (outside | (counts >= HEAPED * counts[ordinary].max()))
        span = distinct[ordinary[-2]] - distinct[ordinary[1]]
        for end, neighbour in (ordinary[[0, 1]], ordinary[[-1, -2]]):
            far_off = abs(distinct[end] - distinct[neighbour]) > max(span, LEAST_GAP)
            found[end] = far_off and counts[end] >= FEW_ROWS
    return distinct[found].tolist()
