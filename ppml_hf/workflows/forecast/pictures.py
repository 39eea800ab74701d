"""The dry run of a picture summary or study."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from sklearn.linear_model import LogisticRegression

from ppml_hf.analyses.head.owner.cohort import study_pictures
from ppml_hf.analyses.head.owner.features import CACHE_NAME, KEPT_DAYS, features_of
from ppml_hf.analyses.head.planner import plan_pictures
from ppml_hf.analyses.head.pooling import HeadFit, alike, pooled_fit
from ppml_hf.analyses.head.questions import Task
from ppml_hf.analyses.head.site import Examples, PictureSite
from ppml_hf.analyses.owner.answering import answer_at_home
from ppml_hf.data.pictures.dataset import open_pictures
from ppml_hf.data.pictures.options import PictureOptions, PictureReading
from ppml_hf.data.pictures.owner.labelled import TrainingPictures
from ppml_hf.data.pictures.sources import Source
from ppml_hf.errors import PpmlError, argument
from ppml_hf.models.pictures.backbone import Backbone
from ppml_hf.models.pictures.heads import FINAL
from ppml_hf.models.pictures.rehearsal import rehearse
from ppml_hf.privacy.epsilon import checked_epsilon
from ppml_hf.privacy.owner.gaussian import DEFAULT_DELTA, Gaussian, checked_delta
from ppml_hf.privacy.owner.ledger import home
from ppml_hf.reporting import say
from ppml_hf.storage.locations import STOCK_MODEL
from ppml_hf.storage.records import Floats, Integers
from ppml_hf.studies.study import Study
from ppml_hf.summaries.owner.pictures import SummaryRequest
from ppml_hf.workflows.forecast.dry_run import Trial, Way, dry_run
from ppml_hf.workflows.forecast.result import CLEAR_LEAD, NO_PRIVACY, STUDY, SUMMARY, Forecast

EPSILONS = (1.0, 2.0, 4.0)
FEATURES = "features: "  # starts the name of a way that reads one layer
MOST_PLAIN = 4000  # pictures for the classifier without privacy, which needs them in memory
PLANNER_SECONDS, PICTURES_A_SECOND = 0.05, 4000  # about what one simulated summary takes
INVERSE_PENALTY = 30  # scikit-learn's C, for features of length 1, whose weights must be large


def simulated_fit(
    task: Task, examples: Examples, releases: Sequence[tuple[Sequence[Integers], Gaussian]], by_person: bool
) -> HeadFit:
    """The pool of some releases, each with its sites' places and its noise: many of one site, or one study."""
    summaries = [
        answer_at_home(
            plan_pictures(task, noise.scale(1, 1), by_person and len(sites) == 1, len(sites)),
            [PictureSite(task, examples, np.concatenate(sites))],  # totals add, so one site can answer for all
            noise,
        )
        for sites, noise in releases
    ]
    places = np.arange(len(task.classes))
    kept = [(summary, places) for summary, fits in zip(summaries, alike(summaries)[0], strict=True) if fits]
    return pooled_fit(kept, len(places), task.space(kept[0][0].layer))


def plain_answers(train: Floats, labels: Integers, test: Floats) -> Integers:
    """By logistic regression without privacy, in which every class weighs the same."""
    if len(np.unique(labels)) < 2:
        return np.full(len(test), labels[0])
    train, test = (np.nan_to_num(features, posinf=0, neginf=0) for features in (train, test))
    centre = train.mean(0)
    radius = max(float(np.linalg.norm(train - centre, axis=1).mean()), 1e-30)
    fit = LogisticRegression(C=INVERSE_PENALTY, class_weight="balanced", tol=1e-3, max_iter=1000)
    return fit.fit((train - centre) / radius, labels).predict((test - centre) / radius)


@dataclass(frozen=True)
class PictureTrials:
    """With findings, a record is one finding of one picture, and its class is whether that is present."""

    task: Task
    examples: Examples
    by_person: bool

    @property
    def classes(self) -> Sequence[str]:
        return ("finding absent", "finding present") if self.task.findings else self.task.classes

    @property
    def labels(self) -> Integers:
        return self.examples.labels.ravel()

    @property
    def people(self) -> Integers:
        return np.repeat(self.examples.people, self._each)

    @property
    def effort(self) -> float:
        return PLANNER_SECONDS + len(self.examples.used) / PICTURES_A_SECOND

    @property
    def ways(self) -> dict[str, Way]:
        ways, layers = {}, self.task.layers
        for name, shared in ((STUDY, True), (SUMMARY, False)):
            ways[name] = Way(partial(self._private, layers, shared))
        for layer in layers if len(layers) > 1 else ():
            ways[FEATURES + ("final" if layer == FINAL else "middle")] = Way(partial(self._private, (layer,), True))
        first, *second = (partial(self._plain, layer) for layer in layers)
        return ways | {NO_PRIVACY: Way(first, "everything", False, *second)}

    @property
    def _each(self) -> int:
        return len(self.task.classes) if self.task.findings else 1

    def _pictures(self, records: Integers) -> Integers:
        return np.unique(records // self._each)

    def _private(self, layers: tuple[int, ...], shared: bool, trial: Trial) -> Integers:
        task, sites = replace(self.task, layers=layers), list(map(self._pictures, trial.sites))
        releases = [(sites, trial.noise())] if shared else [([site], trial.noise(shared=False)) for site in sites]
        fit = simulated_fit(task, self.examples, releases, self.by_person)
        return fit.decide(PictureSite(task, self.examples, self._pictures(trial.test)).probabilities(fit)).ravel()

    def _plain(self, layer: int, trial: Trial) -> Integers:
        features, rows = self.examples.features(layer), self._pictures(trial.training)
        rows = trial.generator.permutation(rows)[:MOST_PLAIN]
        train, test = features[rows].astype(float), features[self._pictures(trial.test)].astype(float)
        columns = self.examples.labels[rows].reshape(len(rows), -1).T
        return np.column_stack([plain_answers(train, labels, test) for labels in columns]).ravel()


@contextmanager
def _trials(pictures: TrainingPictures, backbone: Backbone, task: Task, keep: bool) -> Iterator[PictureTrials]:
    rehearse(backbone, task.layers)
    with features_of(pictures, backbone, task.layers, keep) as features:
        examples = features.read(pictures.labelled)
        for layer in task.layers:
            examples.features(layer)
        yield PictureTrials(task, examples, pictures.unit == "person")
    if keep:
        say(
            f"The features are kept in {home() / CACHE_NAME}, so that the real run is quick. They are as private as "
            f"the pictures. That run deletes them, as does any run after {KEPT_DAYS} days, and so may you."
        )


@contextmanager
def study_trials(study: Study, data: Any, **reading: Unpack[PictureOptions]) -> Iterator[PictureTrials]:
    with _trials(study_pictures(study, data, reading), study.backbone, Task.of(study), keep=False) as trials:
        yield trials


def _opened(source: Source, reading: PictureReading) -> TrainingPictures:
    """Nothing leaves, so the classes may be read off the pictures."""
    if reading.classes is None and (found := open_pictures(source, reading).classes):
        reading = replace(reading, classes=found.names)
    return TrainingPictures.of(source, reading)


def preview_summary(request: SummaryRequest, keep_features: bool) -> None:
    """Show the forecast around the request's ε, and what it would cost."""
    pictures, share = _opened(request.source, request.reading), 1 - (request.holdout or 0)
    backbone = Backbone.load(request.model, request.model_revision, request.reading.token)
    task = Task(pictures.classes, pictures.multi_label, backbone.layers(request.features), backbone.space)
    with _trials(pictures, backbone, task, keep_features) as trials:
        (forecast := dry_run(trials, request.epsilon, EPSILONS, delta=request.delta, share=share)).show()
        scores = {way: at_epsilon[request.epsilon].mean for way, at_epsilon in forecast.scores.items()}
        if scores and scores[best := max(scores, key=scores.__getitem__)] > scores[SUMMARY] + 2 * CLEAR_LEAD:
            say(f"{argument('features', best.removeprefix(FEATURES))} does better here. All owners must then pass it.")
        charge = request.charge(pictures, round(share * len(trials.examples.used)))
    say(request.spending.preview(charge), headline=True)
    if request.reading.classes is None:
        say(f"The real run needs {argument('classes')}: the public list that all owners agreed on.")


def forecast_pictures(
    pictures: Source,
    epsilons: Sequence[float] = EPSILONS,
    *,
    delta: float = DEFAULT_DELTA,
    model: str | Path = STOCK_MODEL,
    features: str | int = "auto",
    model_revision: str | None = None,
    keep_features: bool = True,
    repeats: int | None = None,
    **reading: Unpack[PictureOptions],
) -> Forecast:
    """Simulate a summary of your own pictures, and return how well each class would be recognised.

    Nothing is spent or released. The figures are computed from private pictures with no protection, so keep them.

    Args:
        pictures: As for `summarize_pictures`, and so are `delta`, `model`, `features` and `model_revision`.
        epsilons: The privacy losses to try. The recommendation is for the first.
        keep_features: Keep the backbone's features in your private folder for a week, so that the real run is quick.
        repeats: Simulated summaries for each score. By default from 2 to 5, and fewer for more pictures.
        **reading: How to read the pictures: the options of `PictureReading`.

    Returns:
        A `Forecast`, with `scores["summary"][epsilon]`, `recommendation`, `show()` and `to_frame()`.

    Example:
        >>> forecast = ppml_hf.forecast_pictures(pictures, [4], model="vit", repeats=2)
        >>> list(forecast.scores)
        ['summary', 'features: final', 'features: middle']
    """
    if not (epsilons := [checked_epsilon(epsilon) for epsilon in np.ravel(epsilons).tolist()]):
        raise PpmlError(f"{argument('epsilons')} takes one ε or more, such as [1, 4].")
    delta, how = checked_delta(delta), PictureReading(**reading)
    source, backbone = _opened(pictures, how), Backbone.load(model, model_revision, how.token)
    task = Task(source.classes, source.multi_label, backbone.layers(features), backbone.space)
    with _trials(source, backbone, task, keep_features) as trials:
        return dry_run(trials, epsilons[0], epsilons, delta=delta, repeats=repeats)
