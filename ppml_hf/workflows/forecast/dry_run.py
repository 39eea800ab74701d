"""Cross-validation of the ways to release data, with simulated noise. Nothing here is charged or may leave."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ppml_hf.errors import PpmlError, argument
from ppml_hf.models import holdout
from ppml_hf.privacy.epsilon import checked_epsilon
from ppml_hf.privacy.owner.gaussian import DEFAULT_DELTA, SimulatedGaussian, checked_delta
from ppml_hf.reporting import progress
from ppml_hf.storage.records import Floats, Integers
from ppml_hf.workflows.forecast.result import STUDY, Forecast, Score

Answers = NDArray[np.integer]
FOLDS, FEWEST_PEOPLE = 5, 10
MOST_REPEATS, PATIENCE = FOLDS, 20  # the second is in seconds


@dataclass(frozen=True)
class Trial:
    """One simulated release."""

    sites: list[Integers]  # the places of each site's training records
    test: Integers
    epsilon: float
    delta: float
    colluders: int
    generator: np.random.Generator
    size: float = 1.0  # the real release's people, over those that are simulated

    @property
    def training(self) -> Integers:
        return np.concatenate(self.sites)

    def noise(self, shared: bool = True) -> SimulatedGaussian:
        """A study's, or that of one site's own summary."""
        sites, colluders = (len(self.sites), self.colluders) if shared else (1, 0)
        noise = SimulatedGaussian(self.epsilon, self.delta, self.generator, sites, colluders)
        noise.rho *= self.size**2  # totals grow with the people, and their noise does not
        return noise


@dataclass(frozen=True)
class Way:
    answer: Callable[[Trial], Answers]  # the predicted class of each test record
    exposes: str = "nothing"
    private: bool = True  # whether it has an ε
    otherwise: Callable[[Trial], Answers] | None = None  # a second model. The one with the better mean counts


class Trials(Protocol):
    """One owner's records, tables or pictures, and the ways to release them."""

    @property
    def classes(self) -> Sequence[str]: ...

    @property
    def labels(self) -> Integers:
        """−1 for a record that is not used."""

    @property
    def people(self) -> Integers: ...

    @property
    def ways(self) -> Mapping[str, Way]: ...

    @property
    def effort(self) -> float:
        """About how many seconds one answer takes."""


def dry_run(
    trials: Trials,
    epsilon: float,
    epsilons: Sequence[float] = (),
    *,
    delta: float = DEFAULT_DELTA,
    sites: int = 1,
    colluders: int = 0,
    share: float = 1.0,
    validating: float = 0.0,
    repeats: int | None = None,
    ways: Sequence[str] | None = None,
    seed: int = 0,
    homes: Integers | None = None,
) -> Forecast:
    """Score each way on held-out people. The real release has `share` times the people of `trials`, at all `sites`.

    In a study, the share `validating` of them is held out. `homes` has each record's site, where the sites are real.
    """
    epsilon, delta = checked_epsilon(epsilon), checked_delta(delta)
    if repeats is not None and not (isinstance(repeats, int) and repeats > 0):
        raise PpmlError(f"{argument('repeats')} is a whole number from 1.")
    epsilons, used = sorted({epsilon, *map(checked_epsilon, epsilons)}), trials.labels >= 0
    counts = np.bincount(trials.labels[used], minlength=len(trials.classes))
    forecast = Forecast(epsilon, dict(zip(trials.classes, counts.tolist(), strict=True)), sites)
    if np.count_nonzero(counts) < 2 or len(np.unique(trials.people[used])) < FEWEST_PEOPLE:
        return forecast

    chosen = {name: trials.ways[name] for name in ways or trials.ways if name in trials.ways}
    chosen = {name: way for name, way in chosen.items() if ways or name != STUDY or sites > 1}
    runs = [(name, loss) for name, way in chosen.items() for loss in (epsilons if way.private else [epsilon])]
    repeats = repeats or min(max(int(PATIENCE / (trials.effort * len(runs))), 2), MOST_REPEATS)
    generator, size = np.random.default_rng(seed), share * FOLDS / (FOLDS - 1)
    recalls: dict[tuple[str, float], dict[object, list[Floats]]] = {run: defaultdict(list) for run in runs}
    with progress("Simulating", repeats * len(runs)) as advance:
        for training, test in islice(_splits(trials, sites, generator, homes), repeats):
            for name, loss in runs:
                training_size = size * (1 - validating) if name == STUDY else size
                trial = Trial(training, test, loss, delta, colluders, generator, training_size)
                for answer in filter(None, (chosen[name].answer, chosen[name].otherwise)):
                    recalls[name, loss][answer].append(class_recalls(trials.labels[test], answer(trial), len(counts)))
                advance(1)
    best = {run: max(map(Score.of, models.values()), key=lambda score: score.mean) for run, models in recalls.items()}
    return replace(
        forecast,
        scores={name: {loss: best[name, loss] for loss in epsilons} for name, way in chosen.items() if way.private},
        baselines={name: best[name, epsilon] for name, way in chosen.items() if not way.private},
        exposes={name: way.exposes for name, way in chosen.items()},
        repeats=repeats,
    )


def _splits(
    trials: Trials, sites: int, generator: np.random.Generator, real: Integers | None = None
) -> Iterator[tuple[list[Integers], Integers]]:
    """Without end: each fifth of the people is the test in turn, and the others are dealt out to the sites."""
    places = np.flatnonzero(trials.labels >= 0)
    people = np.unique(trials.people[places], return_inverse=True)[1]
    while True:
        folds = holdout.folds(trials.labels[places], FOLDS, generator, people)
        homes = (generator.permutation(people.max() + 1) % sites)[people] if real is None else real[places]
        for fold in range(FOLDS):
            yield [places[(folds != fold) & (homes == site)] for site in range(sites)], places[folds == fold]


def class_recalls(labels: Integers, answers: Answers, classes: int) -> Floats:
    """NaN for a class that has no record."""
    sizes = np.bincount(labels, minlength=classes)
    return np.bincount(labels, answers == labels, classes) / np.where(sizes, sizes, np.nan)
