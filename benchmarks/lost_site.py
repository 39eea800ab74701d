"""What it costs a study of ten sites to lose one, in each round in turn. The planners are real, the noise simulated.

python -m benchmarks.lost_site TABLE LABEL [--model histograms] [--repeats 20]
python -m benchmarks.lost_site TRAIN.npz TEST.npz --layer 6 [--repeats 5]
python -m benchmarks.lost_site effects [--repeats 60]

An .npz holds a backbone's `features` at that layer, with `labels` and `monochrome`. One site may collude, a fifth of
the people are held out, and δ is 10⁻⁶. In round 0 the site never joins. In any other, the round is abandoned.

`effects` holds a regression's intervals to the plain fit of the sites that it says it covers, on ten sites of the
cohorts that benchmarks/regression.py draws.
"""

import argparse
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sklearn.metrics import balanced_accuracy_score

from benchmarks.regression import lines_of
from benchmarks.tables import public_table, split
from ppml_hf.analyses.head.planner import plan_pictures
from ppml_hf.analyses.head.pooling import pooled_fit
from ppml_hf.analyses.head.questions import Task
from ppml_hf.analyses.head.site import Examples, PictureSite
from ppml_hf.analyses.owner.answering import Site
from ppml_hf.analyses.regression.analysis import TableModelling
from ppml_hf.analyses.regression.owner.cohort import TableSite
from ppml_hf.analyses.regression.planner import Regression, open_regression
from ppml_hf.analyses.regression.provider.training import plan_sites
from ppml_hf.analyses.rounds import Built, Check, Planner, Question, Total
from ppml_hf.analyses.sizes import Sizes
from ppml_hf.models.pictures.backbone import Backbone
from ppml_hf.privacy.owner.gaussian import SimulatedGaussian
from ppml_hf.storage import cards
from ppml_hf.storage.locations import STOCK_MODEL
from ppml_hf.studies.mailbox import Steps
from ppml_hf.studies.messages import Roster
from ppml_hf.studies.provider.pacing import Pacing
from ppml_hf.studies.provider.rescaling import rescaled
from ppml_hf.studies.signing import public_text
from ppml_hf.studies.study import Study
from ppml_hf.workflows.forecast.plain_fit import plain_effects
from tests.support.cohorts import Hospitals
from tests.support.drawn_cohorts import NULL_TERM, drawn_cohort

SITES, MIN_SITES, HOLDOUT = 10, 8, 0.2
MOST_PEOPLE = 600  # at a site of a drawn cohort


class SimulatedRounds:
    """The last site falls silent in the round `lost`."""

    def __init__(self, sites: Sequence[Site], epsilon: float, lost: int | None, seed: int) -> None:
        self._sites, self._lost, self.rounds = sites, lost, 0
        self._generator, self._whole = np.random.default_rng(seed), SimulatedGaussian(epsilon)

    def next_roster(self) -> Roster:
        return tuple(range(SITES if self._lost is None or self.rounds < self._lost else SITES - 1))

    def deviation(self, roster: Roster, sensitivity: float = 1, share: float = 1) -> float:
        return self._whole.scale(sensitivity, share) * math.sqrt(len(roster) / (len(roster) - 1))

    def one_round(self, questions: Sequence[Question], roster: Roster, held_out: bool) -> Steps[list[Total] | None]:
        yield from ()
        self.rounds += 1
        if self.rounds == self._lost:
            return None
        totals = []
        for question, *answers in zip(questions, *(self._sites[p].answer(questions) for p in roster), strict=True):
            exact, unit = np.sum([answer.values for answer in answers], axis=0), answers[0].unit
            noise = self.deviation(roster, answers[0].sensitivity, question.share)
            noisy = self._generator.normal(exact[:0] if isinstance(question, Check) else exact, noise)
            totals.append(Total(noisy / unit, noise / unit, roster if len(roster) < SITES else None))
        return totals

    def run(self, planner: Callable[[float], Planner[Built]], recount: Question | None) -> Built:
        steps = Pacing(self, MIN_SITES, False, recount).run(planner(self.deviation(self.next_roster())))
        try:
            raise AssertionError(next(steps))  # nothing here waits
        except StopIteration as end:
            return end.value


Trial = tuple[Sequence[Site], Callable[[SimulatedRounds], float]]  # the sites, and the score of a study among them


def dealt(people: np.ndarray, generator: np.random.Generator) -> list[np.ndarray]:
    training = generator.permutation(people)[: round(len(people) * (1 - HOLDOUT))]
    return np.array_split(training, SITES)


def table_trials(args: argparse.Namespace) -> Iterator[Trial]:
    rows, schema = public_table(Path(args.first), args.second)
    keys = {f"site{place}": public_text(Ed25519PrivateKey.generate()) for place in range(SITES)}
    table = {"schema": schema, "model": args.model}
    study = Study.of({"version": 1, "name": "lost", "epsilon": args.epsilon, "sites": keys, "table": table})
    analysis = TableModelling()
    for repeat in range(args.repeats):
        trial = split(rows, repeat, SITES, args.epsilon)
        test = rows.take(trial.test)

        def score(rounds: SimulatedRounds, test: Any = test) -> float:
            model = rounds.run(lambda noise: analysis.plan(study, noise), analysis.recount(study)).model
            scored = model.scored(test)
            return balanced_accuracy_score(scored.labels, scored.predictions)

        parts = dealt(trial.training, trial.generator)
        yield [TableSite(schema, rows.take(part), place, SITES) for place, part in enumerate(parts)], score


def examples(file: str) -> Examples:
    found = dict(np.load(file))
    people, marks = np.arange(len(found["labels"])), found["monochrome"]
    return Examples(lambda layer: found["features"], found["labels"], people, marks, marks)


def picture_trials(args: argparse.Namespace) -> Iterator[Trial]:
    train, test = examples(args.first), examples(args.second)
    places = np.arange(train.labels.max() + 1)
    task = Task(list(map(str, places)), False, (args.layer,), Backbone.load(args.backbone).space)

    def score(rounds: SimulatedRounds) -> float:
        summary = rounds.run(lambda noise: rescaled(plan_pictures(task, noise, sites=SITES)), Sizes(share=1))
        fit = pooled_fit([(summary, places)], len(places), task.space(summary.layer))
        return balanced_accuracy_score(test.labels, fit.decide(PictureSite(task, test).probabilities(fit)).ravel())

    for repeat in range(args.repeats):
        parts = dealt(np.arange(len(train.labels)), np.random.default_rng(repeat))
        yield [PictureSite(task, train, np.sort(part)) for part in parts], score


def cohorts_of_ten() -> Iterator[Hospitals]:
    for seed in count():
        cohort = drawn_cohort(seed, MOST_PEOPLE).cohort
        if cohort.frame.site.nunique() >= SITES:
            yield Hospitals(cohort.schema, cohort.frame[cohort.frame.site < SITES])


def effects_after_losses(cohort: Hospitals, epsilon: float, seed: int) -> Iterator[dict[str, Any]]:
    """A line for each term, and for each round in which the site is lost. That is −1 where it is not."""
    schema, parts, names = cohort.schema, cohort.parts(), list(map(str, range(SITES)))
    sites = [TableSite(schema, rows, place, SITES) for place, rows in enumerate(parts)]

    def planner(noise: float) -> Planner[Regression]:
        return (yield from plan_sites(schema, names, noise, (yield from open_regression(schema))))

    def lines(rounds: SimulatedRounds, lost: int) -> list[dict[str, Any]]:
        regression = rounds.run(planner, None)
        covered = [parts[int(name)] for name in regression.equation.sites]
        plain = plain_effects(schema, covered, [effect.term for effect in regression.effects], regression.limits)
        return [line | {"lost": lost} for line in lines_of(regression.effects, plain, epsilon)]

    yield from lines(whole := SimulatedRounds(sites, epsilon, None, seed), -1)
    for lost in range(whole.rounds + 1):
        yield from lines(SimulatedRounds(sites, epsilon, lost, seed), lost)


def effects_table(epsilon: float, cohorts: int) -> str:
    studies = enumerate(islice(cohorts_of_ten(), cohorts))
    found = pd.DataFrame(line for seed, cohort in studies for line in effects_after_losses(cohort, epsilon, seed))
    lines = []
    for lost, terms in found.groupby("lost"):
        nulls = terms[terms.term == NULL_TERM]
        shares = terms.held.mean(), terms.undetermined.mean(), nulls.significant.mean()
        cells = [*(f"{100 * share:.1f}" for share in shares), f"{terms.width.median():.2f}"]
        lines.append(["none" if lost == -1 else lost, len(nulls), *cells])
    header = ["lost in round", "studies", "held, %", "undetermined, %", "null significant, %", "width over plain"]
    return cards.table(header, lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first")
    parser.add_argument("second", nargs="?")
    parser.add_argument("--model", choices=["regression", "histograms"])
    parser.add_argument("--backbone", default=STOCK_MODEL)
    parser.add_argument("--layer", type=int)
    parser.add_argument("--epsilon", type=float, default=4)
    parser.add_argument("--repeats", type=int, default=20)
    args = parser.parse_args()
    if args.first == "effects":
        print(effects_table(args.epsilon, args.repeats))
        return
    whole, costs = [], defaultdict(list)
    for seed, (sites, score) in enumerate(table_trials(args) if args.layer is None else picture_trials(args)):
        rounds = SimulatedRounds(sites, args.epsilon, None, seed)
        whole.append(100 * score(rounds))
        for lost in range(rounds.rounds + 1):
            costs[lost].append(whole[-1] - 100 * score(SimulatedRounds(sites, args.epsilon, lost, seed)))
    print(f"Balanced accuracy with all ten sites: {np.mean(whole):.1f}%\n")
    lines = [
        [lost, len(points), f"{np.mean(points):.1f} ± {np.std(points) / math.sqrt(len(points)):.1f}"]
        for lost, points in costs.items()
    ]
    print(cards.table(["lost in round", "runs", "points lost, ± standard error"], lines))


if __name__ == "__main__":
    main()
