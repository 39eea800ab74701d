"""Whether a study's first noisy sizes leave any hope. One that stops here keeps the rest of its ε.

The first count is too rough to tell 100 people from 150. So where it falls near the least that a study needs, the
people are counted again (`studies/provider/pacing.py`), and both counts decide together.
"""

import math

from ppml_hf.analyses.rounds import Total
from ppml_hf.errors import PpmlError

FEWEST_DEVIATIONS = 2.5  # by which the number of people must stand out of its noise
# With fewer held-out people than FEWEST_HELD_OUT + HELD_OUT_PER_NOISE·σ, a score's interval spans most of 0% to 100%.
FEWEST_HELD_OUT, HELD_OUT_PER_NOISE = 5, 11.5
DOUBT = 2  # deviations of the first count. Within so many of the least, it could fall on the wrong side
SECOND_COUNT = 0.12  # of the budget. It brings the noise near the chance in who is held out, and adds 7% to all later
MARGIN = 2  # a refusal asks for so many times the least, which would itself pass only every other time
LARGEST_ADVISED_HOLDOUT = 0.5
KEPT = "The study stops here, and the sites keep the rest of ε. Another needs a new `name`."


class SwampedError(PpmlError):
    """The people are too few for the noise."""


def is_in_doubt(sizes: Total, noise: float, holdout: float) -> bool:
    """Whether the first count of those who train cannot tell if enough people are held out."""
    if not holdout:
        return False
    needed = _least_held_out(noise) * (1 - holdout) / holdout
    return bool(abs(sizes.values.sum() - needed) < DOUBT * sizes.noise * math.sqrt(sizes.values.size))


def require_enough(people: float, deviation: float, noise: float, holdout: float) -> None:
    """`people` is the noisy number of those who train, and `noise` is σ, that of a count with the whole budget."""
    if reason := shortfall(people, deviation, noise, holdout):
        raise SwampedError(f"{reason} {KEPT}")


def shortfall(people: float, deviation: float, noise: float, holdout: float) -> str:
    """Why these people are too few, and the remedies. Empty where they are enough."""
    everyone, least_to_train = max(people, 0) / (1 - holdout), FEWEST_DEVIATIONS * deviation
    least_held_out = _least_held_out(noise)
    least = max(least_to_train / (1 - holdout), least_held_out / holdout if holdout else 0)
    if everyone >= least:
        return ""
    remedies = [f"about {_rounded(MARGIN * least)} people"]
    if not holdout or everyone * holdout > FEWEST_HELD_OUT:  # else too few even without noise
        remedies.append("a larger `epsilon`")
    if people < least_to_train:
        cause = f"The noise swamps this study's totals: they count {everyone:,.0f} ± {2 * deviation:,.0f} people."
    else:
        cause = (
            f"This study has about {everyone:,.0f} people. The {everyone * holdout:,.0f} who are held out are too few "
            "to tell a good model from a useless one."
        )
        larger = math.ceil(10 * MARGIN * least_held_out / everyone) / 10
        if larger <= LARGEST_ADVISED_HOLDOUT and everyone * (1 - larger) > MARGIN * least_to_train:
            remedies.append(f"`holdout: {larger:g}`")
        remedies.append("`holdout: 0`, which trains on everyone and gives no score")
    return f"{cause} It needs {', or '.join(remedies)}."


def _least_held_out(noise: float) -> float:
    return FEWEST_HELD_OUT + HELD_OUT_PER_NOISE * noise


def _rounded(count: float) -> str:
    """To two significant digits."""
    return f"{float(f'{count:.2g}'):,.0f}"
