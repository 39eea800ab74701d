"""What a planner tells each site of the pool's numbers, so that a site can see whether its own lie far off.

All of it follows from noisy totals. The site's half is `SummarySite.votes`.
"""

from typing import Annotated

from msgspec import Meta

from ppml_hf.analyses.sizes import Census
from ppml_hf.storage.records import Record

# The lower is so high that a site whose cells are all 0 hides nothing, as long as it holds less of the pool than that.
QUANTILE_LEVELS = (0.4, 0.5, 0.75)
SKEWED = 2.0  # a median this many times the lower quantile says little of any one site's
NARROW = 1.7  # where the upper quantile is at most this many times the lower one, 0 is far from all usual values
FEWEST_CHECKED, CHECK_SHARES = 3, (0.02, 0.08)  # sites, and the least and most of the budget
CHECK_SIGNAL = 20  # a typical site's people, in deviations of the noise on its check
HOPELESS_CHECK = 40  # a check that needs so many times the largest share would find nothing


class Median(Record, frozen=True):
    """Of one number in the pool."""

    value: Annotated[float, Meta(gt=0)]
    rarely_zero: bool = False  # as of cholesterol, where a 0 can only be a code, and not of cigarettes a day


def comparable_median(lower: float, median: float, upper: float) -> Median | None:
    """From a number's quantiles at QUANTILE_LEVELS. None unless it is positive, as a change of unit multiplies it."""
    if not 0 < median < SKEWED * lower:
        return None
    return Median(float(median), rarely_zero=bool(upper <= NARROW * lower))


def check_share(census: Census, sites: int, noise: float) -> float:
    """Enough that the noise is a twentieth of a typical site's people; the least, where the most would find nothing."""
    if sites < FEWEST_CHECKED:
        return 0
    least, most = CHECK_SHARES
    needed = (CHECK_SIGNAL * noise * sites / census.rows(1).sum()) ** 2
    return least if needed > HOPELESS_CHECK * most else min(max(needed, least), most)
