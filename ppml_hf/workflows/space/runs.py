"""A simulation that is computed one run at a time, so that visitors take turns, and it stops when they leave."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from ppml_hf.workflows.space.assets import render

RUNS = 20  # their standard deviation is then known to about a sixth
FEWEST_SHOWN = 2  # one run has no spread
GUESSING = 0.5  # the balanced accuracy of any guess between two classes
STANDARD_ERRORS = 2.1  # of a mean of RUNS runs, for a 95% interval (Student's t)


@dataclass(frozen=True)
class Scores:
    """One way's balanced accuracy in each run."""

    runs: tuple[float, ...]

    @property
    def mean(self) -> float:
        return float(np.mean(self.runs))

    @property
    def spread(self) -> float:
        return float(np.std(self.runs, ddof=1))

    @property
    def beats_guessing(self) -> bool:
        """Whether it does so in most runs, and not only on average: a real release is a single run."""
        return self.mean - self.spread > GUESSING

    def beats(self, other: "Scores") -> bool:
        """By more than the simulation's own error. Both ways saw the same people in each run."""
        leads = Scores(tuple(np.subtract(self.runs, other.runs)))
        return leads.mean > STANDARD_ERRORS * leads.spread / math.sqrt(len(leads.runs))


@dataclass
class Simulation:
    """Of one choice of settings. Only one thread may `advance` it, and any may read it meanwhile."""

    template: str
    example: Mapping[str, object]  # what the template shows besides the scores
    run: Callable[[np.random.Generator], dict[str, float]]  # each way's score, by its title
    results: list[dict[str, float]] = field(default_factory=list)

    @property
    def is_finished(self) -> bool:
        return len(self.results) == RUNS

    @property
    def scores(self) -> dict[str, Scores]:
        results = self.results.copy()
        if len(results) < FEWEST_SHOWN:
            return {}
        return {title: Scores(tuple(result[title] for result in results)) for title in results[0]}

    def advance(self) -> None:
        if not self.is_finished:
            self.results.append(self.run(np.random.default_rng(len(self.results))))

    def shown(self) -> dict[str, object]:
        """The page asks again until it is finished."""
        scores = self.scores
        done = min((len(way.runs) for way in scores.values()), default=0)
        html = render(self.template, scores=scores, done=done, runs=RUNS, **self.example)
        return {"html": html, "finished": done == RUNS}
