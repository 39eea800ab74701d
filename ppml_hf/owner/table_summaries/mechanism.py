"""The noisy totals of a table.

The guarantee: a person's rows weigh at most PERSON together, and each row adds its weight times a vector of known
length to one class's totals. By the triangle inequality, adding or removing the person moves the totals by at most
PERSON times that length, which is the sensitivity of each draw. Exact totals are read by `_measured` alone; all
choices follow from noisy ones. So the draws together are ρ-zCDP, for the ρ that `noise` refuses to pass.
"""

import math

import numpy as np

from ppml_hf.owner.gaussian import Gaussian
from ppml_hf.owner.table_summaries import questions
from ppml_hf.owner.table_summaries.tally import PERSON, Integers, Tally
from ppml_hf.public.table_summaries.levels import Floats, Levels
from ppml_hf.public.table_summaries.shapes import Evidence
from ppml_hf.public.table_summaries.totals import TOP_SCORE, Histogram, Products, Summary, bin_weights

# A number is counted three times, and each round moves its cuts toward where its values lie.
NUMBER_ROUNDS, CATEGORY_ROUNDS = (0.2, 0.3, 0.5), (1.0,)


def noisy_totals(tally: Tally, noise: Gaussian) -> Summary:
    """Spend the whole budget of `noise`. It charges no ledger."""
    columns, classes, counts = tally.schema.released, len(tally.schema.classes), tally.counts()
    sizes, size_noise = _measured(counts[0].sum(1), 1, questions.size_share(len(columns)), noise)
    people, floored = max(sizes.sum(), size_noise), sizes.clip(size_noise / 2)
    usable = people * floored / floored.sum()

    paired = questions.paired_columns(len(columns), usable, noise.scale(1, questions.PRODUCT_SHARE))
    share = (noise.left - questions.PRODUCT_SHARE * bool(paired)) / len(columns)
    histograms, known = {}, []
    for column, exact in zip(columns, counts, strict=True):
        own: list[Histogram] = []
        rounds = CATEGORY_ROUNDS if column.type == "category" else NUMBER_ROUNDS
        for part, so_far in zip(rounds, np.cumsum(rounds), strict=True):
            signal = people / (noise.scale(1, share * so_far) * math.sqrt(classes))
            bins = questions.next_bins(column, Evidence.of(column, classes, [(h, usable) for h in own]), signal)
            own.append(_histogram(exact, bins, share * part, noise))
        histograms[column.name] = own
        known.append(Evidence.of(column, classes, [(h, usable) for h in own]))

    products = None
    if paired:
        chosen = sorted(np.argsort([-questions.strength(own) for own in known])[:paired])
        scores = {columns[place].name: questions.scores(columns[place], known[place]) for place in chosen}
        length = TOP_SCORE**2 * math.sqrt(math.comb(paired, 2))
        exact = tally.products(chosen, list(scores.values()))
        products = Products(scores, *_measured(exact, length, noise.left, noise, unit=TOP_SCORE**2))
    return Summary(tally.schema, sizes, size_noise, histograms, products)


def _histogram(counts: Integers, bins: Levels, share: float, noise: Gaussian) -> Histogram:
    count = int(bins.max()) + 1
    exact = counts @ bin_weights(bins, count)
    return Histogram(bins, *_measured(exact, math.sqrt(count * (count - 1)), share, noise, unit=count))


def _measured(exact: Integers, length: float, share: float, noise: Gaussian, unit: int = 1) -> tuple[Floats, float]:
    """The noisy totals and the noise's deviation, in people. `length` bounds what a row of weight 1 adds."""
    sensitivity = math.nextafter(PERSON * length, math.inf)
    return noise.add(exact, sensitivity, share) / (PERSON * unit), noise.scale(sensitivity, share) / (PERSON * unit)
