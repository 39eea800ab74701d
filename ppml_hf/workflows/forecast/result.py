"""The scores of a dry run, and what they recommend."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from ppml_hf.privacy.epsilon import WEAK_EPSILON
from ppml_hf.reporting import say, show_table
from ppml_hf.storage.records import Floats

if TYPE_CHECKING:
    from pandas import DataFrame

STUDY, SUMMARY, NOISED_ROWS = "study", "summary", "noised rows"
CLEAR_ONLY, NO_PRIVACY = "clear columns alone", "no privacy"
CLEAR_LEAD = 0.03  # a smaller difference between two scores is within the simulation's own error
ENOUGH = 0.75  # of the lead that no privacy has over chance
SHOWN_CLASSES = 12


@dataclass(frozen=True)
class Score:
    """Balanced accuracy, from 0 to 1: its mean over the simulated releases, and its standard deviation."""

    mean: float
    spread: float
    recalls: tuple[float, ...] = ()  # of each class; NaN for one that was never tested

    @classmethod
    def of(cls, runs: Sequence[Floats]) -> "Score":
        """The score of several runs, from each run's recalls."""
        recalls = np.ma.masked_invalid(runs)
        balanced = recalls.mean(1)
        return cls(float(balanced.mean()), float(balanced.std()), tuple(recalls.mean(0).filled(np.nan).tolist()))

    def __str__(self) -> str:
        return f"{100 * self.mean:.0f} ± {100 * self.spread:.0f}"


@dataclass(frozen=True)
class Forecast:
    """What each way to release a table or pictures would score. It comes from plain data, so keep it private.

    Args:
        epsilon: The ε that you have in mind.
        sizes: The records of each class.
        sites: Among how many sites the people were dealt out.
        scores: By way and then by ε, a balanced accuracy with its `mean`, `spread` and each class's `recalls`.
        baselines: The same for the ways that have no ε, such as "no privacy".
        exposes: What each way leaves in the clear.
        repeats: How many releases were simulated for each score.
        sections: Further tables, each as a title, a header and lines.
        shortfall: Why a study of these people would be stopped as too small, if it would.

    Example:
        >>> forecast = ppml_hf.forecast_table(frame, schema, epsilon=4, epsilons=[], repeats=2)
        >>> forecast.to_frame()["method"].tolist()[0], forecast.chance
        ('summary', 0.5)
    """

    epsilon: float
    sizes: Mapping[str, int]
    sites: int = 1
    scores: Mapping[str, Mapping[float, Score]] = field(default_factory=dict)
    baselines: Mapping[str, Score] = field(default_factory=dict)
    exposes: Mapping[str, str] = field(default_factory=dict)
    repeats: int = 0
    sections: Sequence[tuple[str, Sequence[str], Sequence[Sequence[Any]]]] = ()
    shortfall: str = ""

    @property
    def chance(self) -> float:
        """The balanced accuracy of a guess."""
        return 1 / max(sum(map(bool, self.sizes.values())), 2)

    @property
    def recommendation(self) -> str:
        """What to do, in a sentence or two."""
        if self.shortfall:
            return f"Do not run it yet, as it would be stopped once its people are counted. {self.shortfall}"
        if self.sections and not self.scores:
            return "Run the study if these intervals are narrow enough for your question."
        if not self.scores:
            return "These people are too few, or all of one class, to simulate a score. Pool them with other owners'."
        way = STUDY if STUDY in self.scores else SUMMARY
        means = {epsilon: score.mean for epsilon, score in self.scores[way].items()}
        plain = self.baselines[NO_PRIVACY].mean
        if plain - self.chance < 2 * CLEAR_LEAD:
            return "Spend no ε yet. Even without noise, this data hardly predicts the label."
        enough = [epsilon for epsilon, mean in means.items() if mean - self.chance >= ENOUGH * (plain - self.chance)]
        least = min((epsilon for epsilon in enough if epsilon < WEAK_EPSILON), default=self.epsilon)
        scores = f"about {means[self.epsilon]:.0%} at ε = {self.epsilon:g}, against {plain:.0%} with no privacy"
        if self.epsilon in enough:
            less = f" ε = {least:g} would already give most of that." if least < self.epsilon else ""
            return f"{'Run the study' if way == STUDY else 'Release a summary'}: {scores}.{less}{self._rival(way)}"
        remedy = "find more sites or people" if way == STUDY else "join other owners in a study"
        remedy = f"Consider ε = {least:g}, or {remedy}" if least > self.epsilon else remedy.capitalize()
        what = "The study" if way == STUDY else "A summary of this data alone"
        return f"{what} loses much: {scores}. {remedy}.{self._rival(way)}"

    def _rival(self, way: str) -> str:
        others = {name: score.mean for name, score in self._at_epsilon().items() if name != NO_PRIVACY}
        best = max(others, key=others.__getitem__)
        if others[best] < others[way] + CLEAR_LEAD or self.exposes[best] == "nothing":
            return ""
        return (
            f" Releasing {best} scores {others[best]:.0%}, but publishes each row's {self.exposes[best]} unprotected."
        )

    def _at_epsilon(self) -> dict[str, Score]:
        return {way: by_epsilon[self.epsilon] for way, by_epsilon in self.scores.items()} | dict(self.baselines)

    def to_frame(self) -> "DataFrame":
        """A row for each `method` and `epsilon`, with `balanced_accuracy`, `spread` and a `recall_<class>` for each."""
        import pandas as pd

        found = [(way, epsilon, score) for way in self.scores for epsilon, score in self.scores[way].items()]
        found += [(way, math.inf, score) for way, score in self.baselines.items()]
        columns = ["method", "epsilon", "balanced_accuracy", "spread", *(f"recall_{name}" for name in self.sizes)]
        rows = [(way, epsilon, score.mean, score.spread, *score.recalls) for way, epsilon, score in found]
        return pd.DataFrame(rows, columns=columns)

    def _repr_html_(self) -> str:
        return (
            f"{self.to_frame().to_html(index=False, float_format='{:.2f}'.format)}<p>{escape(self.recommendation)}</p>"
        )

    def show(self) -> None:
        """Report the scores and the recommendation through the logger `ppml_hf`."""
        if self.scores:
            self._show_scores()
        for title, header, lines in self.sections:
            say(title)
            show_table(header, lines)
        say(f"Recommendation: {self.recommendation}", headline=True)
        say("These figures come from plain data, so keep them private. A choice made by them is not covered by ε.")

    def _show_scores(self) -> None:
        epsilons = list(next(iter(self.scores.values())))
        titles = {SUMMARY: f"{self.sites} separate summaries", STUDY: f"a study of {self.sites} sites"}
        titles = titles if self.sites > 1 else {}
        lines = {way: list(by_epsilon.values()) for way, by_epsilon in self.scores.items()}
        lines |= {way: [score] * len(epsilons) for way, score in self.baselines.items()}
        say(
            f"Balanced accuracy to expect, in %, where chance is {100 * self.chance:.0f}: the mean ± deviation of "
            f"{self.repeats} simulated releases, each scored on people whom it left out."
        )
        headings = [f"ε = {epsilon:g}" + (" (yours)" if epsilon == self.epsilon else "") for epsilon in epsilons]
        header = ["release", *headings, "in the clear"]
        show_table(header, [[titles.get(way, way), *cells, self.exposes[way]] for way, cells in lines.items()])
        scores, names = self._at_epsilon(), list(self.sizes)
        rarest = sorted(names, key=self.sizes.__getitem__)[:SHOWN_CLASSES]
        which = "each class" if len(names) <= SHOWN_CLASSES else "the rarest classes"
        say(f"The share of {which} that is recognised at ε = {self.epsilon:g}, in %:")
        recalls = []
        for place, name in enumerate(names):
            if name in rarest:
                shares = [f"{100 * score.recalls[place]:.0f}".replace("nan", "-") for score in scores.values()]
                recalls.append([name, f"{self.sizes[name]:,}", *shares])
        show_table(["class", "records", *(titles.get(way, way) for way in scores)], recalls)
