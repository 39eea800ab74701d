"""A picture classifier from separate summaries, from a study, or from stored sealed releases."""

from collections.abc import Sequence

import numpy as np

from ppml_hf.analyses.head.planner import plan_pictures
from ppml_hf.analyses.head.pooling import HeadFit, Places, alike, pooled_fit
from ppml_hf.analyses.head.provider.model import PictureModel
from ppml_hf.analyses.head.questions import Task
from ppml_hf.analyses.head.summary import ClassSummary, FindingSummary
from ppml_hf.analyses.rounds import Planner
from ppml_hf.data.pictures.labels import class_key
from ppml_hf.data.pictures.options import PictureReading
from ppml_hf.data.pictures.rendering import Rendering, common
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.models.pictures.backbone import Backbone
from ppml_hf.models.pictures.heads import FINAL, nearest_mean
from ppml_hf.models.pictures.provenance import CONDITION, Provenance
from ppml_hf.models.pictures.rehearsal import rehearse
from ppml_hf.privacy import protection
from ppml_hf.privacy.epsilon import delta_in_words, epsilon_caveats
from ppml_hf.reporting import say
from ppml_hf.storage import cards
from ppml_hf.studies.provider.fitted import Fitted
from ppml_hf.studies.study import Study
from ppml_hf.summaries import sealed
from ppml_hf.summaries.picture_release import CLASSES_FROM_DATA, CONFIG_ENTRY, from_release
from ppml_hf.summaries.provider.pooling import Pooled, PoolOptions
from ppml_hf.summaries.release import Release
from ppml_hf.validation.planner import Scale

SLIGHT = 0.15  # of all summaries' weight


def plan(study: Study, noise: float) -> Planner[Fitted]:
    assert study.pictures
    task = Task.of(study)
    rehearse(study.backbone, task.layers)
    summary = yield from plan_pictures(task, noise, sites=len(study.sites), holdout=study.holdout)
    placed, classes = [(summary, np.arange(len(task.classes)))], list(task.classes)
    fit = pooled_fit(placed, len(classes), task.space(summary.layer))
    pooled = PictureModel(
        study.backbone,
        PictureReading(**study.pictures.reading).rendering,
        classes,
        fit,
        CONFIG_ENTRY,
        "a study",
        _doubts(placed, classes),
        [protection.STUDY, *map(cards.text, study.guarantee()), CONDITION, *epsilon_caveats(study.epsilon)],
        {"ppml_study": study.record()},
    ).pooled()
    kind = "findings" if task.findings else "classes"
    scale = Scale(kind, classes, fit.prevalence.tolist(), most_rows=summary.cap)  # type: ignore[arg-type]
    return Fitted(pooled.model, pooled.write, fit, scale, summary.people)


def train_picture_summaries(releases: Sequence[Release], options: PoolOptions) -> Pooled:
    releases = _of_one_layer(releases)
    owners = [from_release(release) for release in releases]
    records, layer = [owner.record for owner in owners], owners[0].record.layer
    if len({type(owner.summary) for owner in owners}) > 1:
        raise PpmlError("Some of these summaries are of findings, and some of classes. Pool each kind by itself.")
    classes, places = _united(releases, [record.classes for record in records])
    backbone, rendering = _shared(releases, records, layer, [owner.width for owner in owners], options)
    placed = [(owner.summary, among_all) for owner, among_all in zip(owners, places, strict=True)]
    size = sum(owner.summary.people for owner in owners)
    say(f"Pooled {len(owners)} release(s) of {len(classes)} classes. Their noisy size is {size:,.0f}.")
    rows = [
        (
            number,
            f"{owner.summary.people:,.0f}",
            f"{owner.record.epsilon:g} per {owner.record.unit}",
            delta_in_words(owner.record.delta),
        )
        for number, owner in enumerate(owners, 1)
    ]
    marks = [CLASSES_FROM_DATA for record in records if record.classes_from_data]
    return PictureModel(
        backbone,
        rendering,
        classes,
        pooled_fit(placed, len(classes), backbone.space(layer)),
        CONFIG_ENTRY,
        "picture summaries",
        [cards.table(["summary", "noisy size", "ε", "δ"], rows), *_doubts(placed, classes)],
        [protection.SUMMARY, *marks, *epsilon_caveats(max(record.epsilon for record in records))],
    ).pooled(options.test, PictureReading(renaming=options.reading.get("renaming"), token=options.token))


def train_sealed(releases: Sequence[Release], options: PoolOptions) -> Pooled:
    """The nearest of the classes' mean directions Σcv / Σc², each value of which has the variance 1 / Σc²."""
    owners = [sealed.read_sealed(release) for release in releases]
    records = [owner.record for owner in owners]
    backbone, rendering = _shared(releases, records, FINAL, [record.dimension for record in records], options)
    classes, places = _united(releases, [np.array(owner.record.classes)[owner.counts > 0].tolist() for owner in owners])
    space = backbone.space(FINAL)
    sums, (weights, counts) = np.zeros((len(classes), space.width)), np.zeros((2, len(classes)))
    for owner, among_all in zip(owners, places, strict=True):
        held = owner.counts > 0
        sums[among_all] += owner.gain * owner.sums()[held]
        weights[among_all] += owner.gain**2 * owner.counts[held]
        counts[among_all] += owner.counts[held]
    focus = space.focus(sealed.DIRECTIONS)
    head = nearest_mean(sums @ focus.T / weights[:, None], 1 / weights).unfocused(focus / space.length(focus))
    say(f"Pooled {counts.sum():,.0f} pictures of {len(classes)} classes from {len(owners)} release(s).")
    rows = [(len(owner.seeds), f"{owner.record.epsilon:g} per {owner.record.unit}") for owner in owners]
    return PictureModel(
        backbone,
        rendering,
        classes,
        HeadFit.of(FINAL, head, counts / counts.sum()),
        sealed.CONFIG_ENTRY,
        "sealed pictures",
        [cards.table(["pictures", "ε"], rows)],
        [protection.SEALED, *epsilon_caveats(max(record.epsilon for record in records))],
    ).pooled(options.test, PictureReading(renaming=options.reading.get("renaming"), token=options.token))


def _of_one_layer(releases: Sequence[Release]) -> list[Release]:
    """A summary so small that noise chose its layer would add nothing, and must not hold up the others."""
    summaries = [from_release(release).summary for release in releases]
    kept, weight = alike(summaries)
    if others := [release.name for release, is_kept in zip(releases, kept, strict=True) if not is_kept]:
        layer = str(summaries[kept.index(True)].layer or "final")
        differ = f"{listing(others)} read another layer of the backbone than the rest"
        if weight < 1 - SLIGHT:
            raise PpmlError(
                f"{differ}, as happens where some owners hold grey pictures and others colour ones. Pool each group "
                f"by itself, which costs nothing. For one model, summarize again with {argument('features', layer)}."
            )
        say(f"{differ}, and would add little. Left out.")
    return [release for release, is_kept in zip(releases, kept, strict=True) if is_kept]


def _united(releases: Sequence[Release], listed: Sequence[Sequence[str]]) -> tuple[list[str], list[Places]]:
    """All classes, matched by name, and the places of each release's among them."""
    names: dict[str, str] = {}
    for release, its_classes in zip(releases, listed, strict=True):
        spellings = {class_key(name): name for name in its_classes}
        if len(spellings) < len(its_classes):
            raise PpmlError(f"{release.name} lists one class under two spellings. Summarize again with one.")
        names |= {key: name for key, name in spellings.items() if key not in names}
    if len(names) < 2:
        raise PpmlError(f"Training needs two classes or more, not only {listing(names.values())}.")
    places = {key: place for place, key in enumerate(names)}
    return list(names.values()), [np.array([places[class_key(name)] for name in its_classes]) for its_classes in listed]


def _shared(
    releases: Sequence[Release], records: Sequence[Provenance], layer: int, widths: Sequence[int], options: PoolOptions
) -> tuple[Backbone, Rendering]:
    """The one backbone and reading of pixels that all releases were made with."""
    rendering = records[0].pixels
    for release, record in zip(releases, records, strict=True):
        rendering = common([rendering, record.pixels], f"{releases[0].name} and {release.name}")
    ids = [(release.name, record.backbone) for release, record in zip(releases, records, strict=True)]
    backbone = Backbone.shared(ids, options.model, options.token)
    backbone.layers(layer or "final")
    for release, width in zip(releases, widths, strict=True):
        if width != backbone.space(layer).width:
            raise PpmlError(f"{release.name} is damaged: its features are not as long as its backbone's.")
    return backbone, rendering


def _doubts(placed: Sequence[tuple[ClassSummary | FindingSummary, Places]], classes: list[str]) -> list[str]:
    counts, variances = np.zeros((2, len(classes)))
    for summary, places in placed:
        counts[places] += summary.counts
        variances[places] += summary.count_noise**2
    if not (faint := [classes[place] for place in np.flatnonzero(counts < np.sqrt(variances))]):
        return []
    doubt = f"The noise is larger than the count of {listing(faint)}, so the model has learned little about them."
    say(f"{doubt} More people, a study in place of separate summaries, or a larger ε would help.")
    return [cards.text(doubt)]
