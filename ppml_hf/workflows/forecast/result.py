"""The scores of a dry run, and what they recommend."""

from collections.abc import Mapping
from dataclasses import dataclass

from ppml_hf.public.errors import listing
from ppml_hf.public.privacy import WEAK_EPSILON
from ppml_hf.public.reporting import say, show_table, warn

SUMMARY, CLEAR_ONLY, NO_PRIVACY = "summary", "clear columns alone", "no privacy"
NOISED_ROWS = {"split": "noised rows, spend split", "one": "noised rows, spend one"}
CLEAR_LEAD = 0.03  # a smaller difference between two scores is within the simulation's own error
ENOUGH = 0.75  # of the lead that no privacy has over chance
PRIVATE = (
    "This output comes from your plain rows, so it is private: do not pass it on. Choosing ε, the columns or "
    "the way to release by it is not covered by ε."
)


@dataclass(frozen=True)
class Score:
    """Balanced accuracy, from 0 to 1: its mean over the simulated releases, and its standard deviation."""

    mean: float
    spread: float

    def __str__(self) -> str:
        return f"{100 * self.mean:.0f} ± {100 * self.spread:.0f}"


@dataclass(frozen=True)
class Forecast:
    """What each way to release one table would score. It is private, since it comes from plain rows."""

    epsilon: float
    scores: Mapping[str, Mapping[float, Score]]  # by way, and then by ε
    baselines: Mapping[str, Score]  # the ways that have no ε
    chance: float
    clear: tuple[str, ...]  # the columns that a release of rows leaves as they are, besides the label
    method: str

    @property
    def recommendation(self) -> str:
        if not self.scores:
            return "These rows are too few, or all of one class, to simulate a score. Pool them with other owners'."
        plain, summary = self.baselines[NO_PRIVACY].mean, self.scores[SUMMARY][self.epsilon].mean
        if plain - self.chance < 2 * CLEAR_LEAD:
            return "Spend no ε yet. Even without noise, these rows hardly predict the label."
        enough = [
            e for e, own in self.scores[SUMMARY].items() if own.mean - self.chance >= ENOUGH * (plain - self.chance)
        ]
        least = min((epsilon for epsilon in enough if epsilon < WEAK_EPSILON), default=None)
        scores = f"about {summary:.0%} at ε = {self.epsilon:g}, against {plain:.0%} with no privacy"
        if self.epsilon in enough:
            less = f" ε = {least:g} would already give most of that." if least and least < self.epsilon else ""
            return f"Release a summary: {scores}.{less}{self._rival(summary)}"
        more = f"Consider ε = {least:g}, drop" if least and least > self.epsilon else "Drop"
        return (
            f"A summary of these rows alone loses much: {scores}. {more} the columns that you know to matter least, or "
            f"pool with more owners.{self._rival(summary)}"
        )

    def _rival(self, summary: float) -> str:
        others = {way: own[self.epsilon] for way, own in self.scores.items() if way != SUMMARY}
        others |= {way: own for way, own in self.baselines.items() if way != NO_PRIVACY}
        best = max(others, key=lambda way: others[way].mean, default=None)
        if best is None or others[best].mean < summary + CLEAR_LEAD:
            return ""
        exposed = listing(["label", *self.clear])
        return f" Releasing {best} scores {others[best].mean:.0%}, but publishes every row's {exposed} unprotected."

    def show(self) -> None:
        """Report the scores and the recommendation through the logger `ppml_hf`."""
        if self.scores:
            self._show_scores()
        say(f"Recommendation: {self.recommendation}", headline=True)
        warn(PRIVATE)

    def _show_scores(self) -> None:
        epsilons = list(self.scores[SUMMARY])
        rows_show = "the label" + f" and {len(self.clear)} column(s)" * bool(self.clear)
        exposed = {SUMMARY: "nothing", NO_PRIVACY: "everything"}
        lines = {way: list(own.values()) for way, own in self.scores.items()}
        lines |= {way: [own] * len(epsilons) for way, own in self.baselines.items()}
        say(f"Balanced accuracy to expect, in %, where chance is {100 * self.chance:.0f}. {self.method}")
        header = ["release", *(f"ε = {e:g}" + " (yours)" * (e == self.epsilon) for e in epsilons), "in the clear"]
        show_table(header, [[way, *own, exposed.get(way, rows_show)] for way, own in lines.items()])
