"""A validation in a study's report: of one model, or of several beside each other."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ppml_hf.errors import listing
from ppml_hf.models.scored import MEANINGS, NUMBERS, Curves, curves_section, title, weighing_in_words
from ppml_hf.models.scores import logit
from ppml_hf.storage.layouts import VALIDATION
from ppml_hf.storage.records import Floats
from ppml_hf.storage.reports import COLOURS, Section, figure_label
from ppml_hf.validation.results import Comparison, Estimate, NetBenefit, Validation

Models = Mapping[str, Validation]
COVERAGE = "The intervals cover the sampling, the noise, and what the histograms' bins hide."
THRESHOLD_REACH = 1.8  # in logits either side of the prevalence: odds from a sixth of its own to six times them
ALL_COLOUR = "#777777"
IN_GROUPS = ("calibration_intercept", "balanced_accuracy")  # the first that is there stands beside the ranking score


def held_out_sections(validation: Validation) -> list[Section]:
    """Of a model that the study has trained."""
    opening = (
        f"The sites held about {validation.people.estimate or 0:,.0f} people out of the training, and pooled noisy "
        "histograms of the model's answers for them."
    )
    return _sections({"": validation}, "Validation", opening)


def comparison_sections(comparison: Comparison) -> list[Section]:
    opening = "Each site scored its own people, and the sites pooled noisy histograms of the answers."
    ranking = [_ranking(comparison)] if comparison.differences else []
    return [*ranking, *_sections(comparison.models, "Scores", opening)]


def answer(comparison: Comparison) -> str:
    """It calls a model better only where the interval of its difference says so."""
    if not comparison.differences:
        return comparison.first.sentence("people")
    score, (first, *_) = comparison.score, comparison.models
    name, known = comparison.first.title(score), comparison.first.scores[score].is_known(score)
    if not any(model.scores[score].is_known(score) for model in comparison.models.values()):
        return "The noise hides the models' scores."
    each = (f"{model} {comparison.models[model].scores[score].cell(score)}" for model in comparison.ranking)
    sentences = [f"By {name}, with 95% intervals that include the noise: {', '.join(each)}."]
    verdicts = {model: _verdict(score, found) if known else "" for model, found in comparison.differences.items()}
    for model, verdict in verdicts.items():
        if verdict:
            sentences.append(f"{model} is {verdict} than {first}: {_difference(score, comparison.differences[model])}.")
    if unsure := [model for model, verdict in verdicts.items() if not verdict]:
        sentences.append(f"This study cannot tell {listing(unsure)} from {first}.")
    return " ".join(sentences)


def _verdict(score: str, difference: Estimate) -> str:
    if difference.low is None or difference.high is None or difference.low <= 0 <= difference.high:
        return ""
    return "better" if (difference.low > 0) != (score in NUMBERS) else "worse"


def _difference(score: str, found: Estimate) -> str:
    if found.estimate is None or found.low is None or found.high is None:
        return "undetermined"
    if score in NUMBERS:
        return f"{found.estimate:+.3g} ({found.low:+.3g} to {found.high:+.3g})"
    return f"{100 * found.estimate:+.1f} points ({100 * found.low:+.1f} to {100 * found.high:+.1f})"


def ranking_table(comparison: Comparison) -> tuple[list[str], list[list[str]]]:
    score, (first, *_) = comparison.score, comparison.models
    header = ["model", "rank", f"{comparison.first.title(score)} (95% interval)", f"difference from {first}"]
    rows = []
    for rank, name in enumerate(comparison.ranking, 1):
        found = comparison.models[name].scores[score]
        difference = _difference(score, comparison.differences[name]) if name != first else ""
        rows.append([name, str(rank) if found.is_known(score) else "", found.cell(score), difference])
    return header, rows


def _ranking(comparison: Comparison) -> Section:
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    score, ranking, colours = comparison.score, comparison.ranking, _colours(comparison.models)
    figure = Figure(figsize=(6.5, 0.9 + 0.4 * len(ranking)), layout="constrained")
    axes = figure.subplots()
    for place, name in enumerate(ranking):
        if (found := comparison.models[name].scores[score]).is_known(score):
            axes.plot(_figures(found), [place] * 3, "o-", markevery=[0], color=colours[name])
    labels = [figure_label(name, f"rank {rank}") for rank, name in enumerate(ranking, 1)]
    axes.set_yticks(range(len(ranking)), labels, parse_math=False)
    axes.set(xlabel=comparison.first.title(score), ylim=(len(ranking) - 0.5, -0.5))
    if score not in NUMBERS:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="x", alpha=0.3)
    after = (
        "The order is that of the estimates. Judge a difference by its own interval, which allows for both models "
        "having scored the same people. Where it holds 0, the study cannot tell the two apart."
    )
    return Section("Ranking", (), *ranking_table(comparison), figure=figure, after=[after], figure_first=True)


def _colours(models: Models) -> dict[str, str]:
    return dict(zip(models, COLOURS, strict=False))


def _sections(models: Models, heading: str, opening: str) -> list[Section]:
    first = next(iter(models.values()))
    text = [opening, COVERAGE]
    if first.most_rows:
        text.append(f"In the scores, {weighing_in_words(first.most_rows)}.")
    if limits := [f"{model.largest_error:,.3g}" for model in models.values() if model.largest_error]:
        text.append(f"An error counts as at most {listing(limits)}{', by model' if len(models) > 1 else ''}.")
    sections = [_scores(models, heading, " ".join(text))]
    if findings := [name for name in first.scores if name.startswith("auc_")]:
        rows = [(name.removeprefix("auc_"), *_cells(models, name)) for name in findings]
        header = ["AUC (95% interval)"] if len(models) == 1 else [f"AUC of {name}" for name in models]
        sections.append(Section("Each finding", (), ("finding", *header), rows))
    by_group = [_by_group(models, column) for column in first.groups]
    return [*sections, *_curves(models), *_net_benefits(models), *by_group]


def _cells(models: Models, score: str) -> list[str]:
    return [model.scores[score].cell(score) for model in models.values()]


def _scores(models: Models, heading: str, text: str) -> Section:
    first = next(iter(models.values()))
    names = [name for name in MEANINGS if any(name in model.scores for model in models.values())]
    if len(models) == 1:
        lines = [(first.title(name), *first.scores[name].in_words(name), MEANINGS[name]) for name in names]
        return Section(heading, [text], ("score", "estimate", "95% interval", "meaning"), lines)
    rows: list[Sequence[str]] = []
    for name in names:
        rows.append([first.title(name)])
        rows += [(model, *found.scores[name].in_words(name)) for model, found in models.items() if name in found.scores]
    after = [" ".join(f"{_capital(first.title(name))}: {MEANINGS[name]}" for name in names)]
    if any(name not in model.scores for name in names for model in models.values()):
        after.append("A column names no class. Unless it lies between 0 and 1, it is no risk either, and only ranks.")
    return Section(heading, [text], ("model", "estimate", "95% interval"), rows, after=after)


def _capital(words: str) -> str:
    return words[0].upper() + words[1:]


def _named(heading: str, target: str, targets: Sequence[str]) -> str:
    return f"{heading}: {target}" if len(targets) > 1 else heading


def _curves(models: Models) -> list[Section]:
    """Of one model, a line for each class. Of several, a figure for each class, with a line for each model."""
    first = next(iter(models.values()))
    if len(models) == 1:
        return _drawn(first.curves, first.time)
    targets = list(dict.fromkeys(curve.name for model in models.values() for curve in model.curves))[: len(COLOURS)]
    hidden = [] if first.largest_error else [math.nan]  # keeps a model's colour where the noise hides its curve
    sections = []
    for target in targets:
        lines = []
        for name, model in models.items():
            drawn = next((curve for curve in model.curves if curve.name == target), Curves("", [], [], hidden, hidden))
            lines.append(Curves(name, drawn.predicted, drawn.observed, drawn.false_positive, drawn.true_positive))
        sections += [
            replace(section, title=_named(section.title, target, targets)) for section in _drawn(lines, first.time)
        ]
    return sections[:1] + [replace(section, after=()) for section in sections[1:]]


def _drawn(curves: Sequence[Curves], time: float | None) -> list[Section]:
    """Without the panel for calibration where no curve has one."""
    sections = curves_section(curves, time)
    if not sections or any(curve.predicted for curve in curves) or not curves[0].true_positive:
        return sections
    figure = sections[0].figure
    roc, calibration = figure.axes
    calibration.remove()
    roc.set_subplotspec(figure.add_gridspec(1, 1)[0])
    figure.set_figwidth(6)
    return [replace(sections[0], title="ROC", after=sections[0].after[:1])]


def _net_benefits(models: Models) -> list[Section]:
    by_target: dict[str, dict[str, NetBenefit]] = {}
    for name, model in models.items():
        for benefit in model.net_benefit:
            by_target.setdefault(benefit.name, {})[name] = benefit
    targets, time = list(by_target)[: len(COLOURS)], next(iter(models.values())).time
    sections = [
        _net_benefit(_named("Net benefit", target, targets), by_target[target], _colours(models), time)
        for target in targets
    ]
    meaning = (
        "Someone who treats all whose risk lies above a threshold accepts some needless treatments for each one that "
        "is needed: nine at 10%. The net benefit counts the needed ones in 100 people, less the needless ones at that "
        "rate. A model helps where it beats both treating all, and treating nobody, whose net benefit is 0. "
        "The bands are 95% intervals: where two overlap widely, the noise may have put either line on top."
    )
    return [replace(section, text=[meaning]) for section in sections[:1]] + sections[1:]


def _net_benefit(
    heading: str, benefits: Mapping[str, NetBenefit], colours: Mapping[str, str], time: float | None
) -> Section:
    from matplotlib.figure import Figure

    first = next(iter(benefits.values()))
    prevalence = sum(benefit.prevalence for benefit in benefits.values()) / len(benefits)
    distances = [abs(logit(threshold) - logit(prevalence)) for threshold in first.thresholds]
    reach = max(THRESHOLD_REACH, sorted(distances)[2])
    places = [place for place, distance in enumerate(distances) if distance <= reach]
    thresholds = [first.thresholds[place] for place in places]
    of_all = [100 * (prevalence - (1 - prevalence) * t / (1 - t)) for t in thresholds]

    figure, percents = Figure(figsize=(6.5, 3.6), layout="constrained"), [100 * t for t in thresholds]
    axes, columns = figure.subplots(), []
    for name, benefit in benefits.items():
        points = [100 * _figures(benefit.benefits[place]) for place in places]
        estimates, lows, highs = zip(*points, strict=True)
        axes.plot(percents, estimates, "o-", color=colours[name], markersize=3)
        axes.fill_between(percents, lows, highs, color=colours[name], alpha=0.12, linewidth=0)
        columns.append(
            ["{:z.1f} ({:z.1f} to {:z.1f})".format(*p) if np.isfinite(p).all() else "undetermined" for p in points]
        )
    lowest, highest = axes.get_ylim()  # treating all falls far below, and is cut off there
    axes.plot(percents, of_all, color=ALL_COLOUR)
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set(xlabel=f"threshold of the {title('risk', time)}, in %", ylabel="net benefit in 100 people")
    axes.set_ylim(min(lowest, -20 * prevalence), max(highest, 105 * prevalence))
    axes.grid(alpha=0.3)

    names = [name or "the model" for name in benefits]
    legend = [*zip(names, map(colours.__getitem__, benefits), strict=True), ("treating all", ALL_COLOUR)]
    rows = [(f"{at:g}%", *cells, f"{all_:z.1f}") for at, all_, *cells in zip(percents, of_all, *columns, strict=True)]
    return Section(heading, (), ("threshold", *names, "treating all"), rows, figure, legend, figure_first=True)


def _figures(found: Estimate) -> Floats:
    return np.array([found.estimate, found.low, found.high], float)


def _by_group(models: Models, column: str) -> Section:
    first = next(iter(models.values()))
    names = [first.headline, *(name for name in IN_GROUPS if any(name in model.scores for model in models.values()))][
        :2
    ]
    rows: list[Sequence[str]] = []
    for name, model in models.items():
        rows += [[name]] if len(models) > 1 else []
        for value, group in model.groups[column].items():
            counts = [other.groups[column][value].people.estimate or 0 for other in models.values()]
            cells = (group.scores[score].cell(score) if score in group.scores else "" for score in names)
            rows.append([value, f"{round(sum(counts) / len(counts), -1):,.0f}", *cells])
    after = (
        "A group has fewer people under more noise, so its intervals are wider. Where two groups' intervals overlap "
        "widely, their estimates can differ by chance alone. The numbers of people are noisy too. "
        f"{VALIDATION} has every score for each group."
    )
    return Section(f"By {column}", (), (column, "people, about", *map(first.title, names)), rows, after=[after])
