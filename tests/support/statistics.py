import math

from scipy.stats import beta


def loss_at_least(first, second, doubt=1e-6):
    """A lower confidence bound on the largest log ratio of two Counters' frequencies (Clopper-Pearson)."""
    events = first.keys() | second.keys()
    doubt /= 4 * len(events)
    ratios = [
        beta.ppf(doubt, a[event], a.total() - a[event] + 1) / beta.isf(doubt, b[event] + 1, b.total() - b[event])
        for a, b in ((first, second), (second, first))
        for event in events
        if a[event] and b[event] < b.total()
    ]
    return math.log(max(ratios))
