"""Whether the rows that must be left out differ in their outcome from those that stay. That biases every figure."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ppml_hf.data.tables.outcomes import Outcome, Survival
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.storage.records import Floats, Integers

FEW_ROWS = 5  # fewer show no pattern
CHANCE = 0.001  # so that a study of dozens of sites, whose gaps are all accidents, is seldom held up
SHARES_APART = 0.05  # a smaller difference in the shares that two classes lose moves their odds by about a twentieth
RANKS_APART = 0.15  # from a half: the chance that a row with no label was followed for longer than one with a label


@dataclass(frozen=True)
class Attrition:
    """The rows of a table, by what they lack. Those of batches add up."""

    outcome: Outcome
    labelled: Integers  # by class
    untimed: Integers  # by class: labelled rows with no time
    nameless: Integers  # by class: labelled rows with no person
    unlabelled: int

    @classmethod
    def of(cls, outcome: Outcome, labels: Integers, times: Floats | None, nameless: NDArray[np.bool_]) -> "Attrition":
        def by_class(counted: NDArray[np.bool_]) -> Integers:
            return np.bincount(labels[counted & (labels >= 0)], minlength=len(outcome.classes))

        untimed = np.zeros(len(labels), bool) if times is None else np.isnan(times)
        unlabelled = int(np.sum((labels < 0) & ~nameless))
        return cls(outcome, by_class(labels >= 0), by_class(untimed), by_class(nameless), unlabelled)

    def __add__(self, other: "Attrition") -> "Attrition":
        return Attrition(
            self.outcome,
            self.labelled + other.labelled,
            self.untimed + other.untimed,
            self.nameless + other.nameless,
            self.unlabelled + other.unlabelled,
        )

    def require_even(self, source: str) -> None:
        """Refuse where one class would lose more of its rows than the others."""
        if isinstance(self.outcome, Survival) and (loss := self._uneven(self.untimed)):
            raise PpmlError(
                f"Whether a row of {source} has a time in {self.outcome.time!r} depends on its outcome: it is missing "
                f"in {loss}. Leaving those out would bias every figure, so {argument('skip_unlabelled', True)} does "
                "not. Give each row its time: that of the event, or else that of the last contact."
            )
        if loss := self._uneven(self.nameless):
            raise PpmlError(
                f"Whether a row of {source} names its person depends on its outcome: the id is missing in {loss}. "
                f"Leaving those out would bias every figure, so {argument('skip_unlabelled', True)} does not. "
                "Give each person an id."
            )

    def _uneven(self, lost: Integers) -> str | None:
        """In words, the loss of a class that loses clearly more than all others together."""
        present = np.flatnonzero(self.labelled)
        for place in present if len(present) > 1 else ():
            rows, gaps = int(self.labelled[place]), int(lost[place])
            other_rows, other_gaps = int(self.labelled.sum()) - rows, int(lost.sum()) - gaps
            if gaps / rows - other_gaps / other_rows < SHARES_APART:
                continue
            wiped_out = gaps == rows > 1 and other_gaps == 0
            if wiped_out or _chance_of(gaps, rows, other_gaps, other_rows) < CHANCE:
                return (
                    f"{gaps:,} of {rows:,} rows whose {self.outcome.label!r} is {self.outcome.classes[place]}, "
                    f"and in {other_gaps:,} of the other {other_rows:,}"
                )
        return None

    def require_no_blank_class(self, source: str) -> None:
        """Of a whole table. Many forms have a box that is ticked for the event, and otherwise left blank."""
        present, outcome = np.flatnonzero(self.labelled), self.outcome
        if len(present) != 1 or len(outcome.classes) < 2 or min(self.unlabelled, self.labelled.sum()) < FEW_ROWS:
            return
        if isinstance(outcome, Survival) or outcome.positive_number in (None, present[0]):
            only = outcome.classes[present[0]]
            raise PpmlError(
                f"{outcome.label!r} of {source} is either {only} or blank ({self.unlabelled:,} rows), so a blank seems "
                f"to stand for {listing(name for name in outcome.classes if name != only)}. {_name_the_blank(outcome)}"
            )


def _chance_of(gaps: int, rows: int, other_gaps: int, other_rows: int) -> float:
    """That so many gaps fall into one class by accident: Fisher's exact test, one-sided."""
    from scipy.stats import hypergeom  # it takes a second to import, and most tables never come here

    return float(hypergeom.sf(gaps - 1, rows + other_rows, gaps + other_gaps, rows))


def require_labels_whatever_the_time(outcome: Survival, labels: Integers, times: Floats, source: str) -> None:
    """A status that is blank for those who are still followed up is missing mostly at the long times."""
    blank, filled = (times[side & ~np.isnan(times)] for side in (labels < 0, labels >= 0))
    if min(len(blank), len(filled)) < max(FEW_ROWS, SHARES_APART * len(times)):
        return
    from scipy.stats import mannwhitneyu

    test = mannwhitneyu(blank, filled)
    if test.pvalue < CHANCE and abs(test.statistic / (len(blank) * len(filled)) - 0.5) > RANKS_APART:
        raise PpmlError(
            f"{len(blank):,} rows of {source} have a time but no label in {outcome.label!r}, and their times are "
            "unlike the others'. Leaving them out would bias every figure. Someone who was followed that long with no "
            f"known event is censored then. {_name_the_blank(outcome, or_remove=False)}"
        )


def _name_the_blank(outcome: Outcome, or_remove: bool = True) -> str:
    entry = f'`values: {{{outcome.label}: {{"": CLASS}}}}`'
    remedy = f"Fill in the label, or translate the blank with {argument('renaming')}, as in {entry}."
    return f"{remedy} If those outcomes are truly unknown, remove the rows." if or_remove else remedy
