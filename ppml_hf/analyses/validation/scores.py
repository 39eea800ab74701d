"""The scores that a validation's noisy histograms give, which are those of `evaluate` on the held-out people.

A count that the noise has made negative stays so, which keeps sums and products unbiased. Only results are clamped.
An interval comes from redrawing the counts with their noise and their sampling variance, and with them what the bins
hide: how the predictions lie within a bin, and how well they rank there.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppml_hf.analyses.validation.questions import Validate
from ppml_hf.models.scored import Curves
from ppml_hf.models.scores import CALIBRATION_BINS, Ranked, defined_mean, expit, logistic_fit, logit, mean, ratio
from ppml_hf.storage.records import Floats
from ppml_hf.storage.reports import COLOURS

# In logits, a bin with a share s of the people ranks about min(WITHIN·s, 1) times as well as the bins do among them, if
# scores are normal in each class. The deviation allowed for that is s·(CROWDED·s + UNSURE·|that of the bins|), so a bin
# that holds everyone says nothing.
WITHIN, CROWDED, UNSURE = 1.7, 2.0, 0.5
SUREST = 0.995  # the best ranking by bins that is extended into them
BEYOND = 0.5  # the deviation allowed for how far errors pass the largest size, as a share of it
GAP_DOUBT = 0.25  # likewise for how errors lie between two sizes
BEND, STEEPEST = 0.25, 5.0  # in logits: how far a bin may lie off the logistic line, and the deviation of its slope
SMOOTHING_STEPS, SHARING_STEPS = 25, 3
CALIBRATED = [0.0, 1.0]  # the intercept and slope of a model that is right
CLEAR_TIES = 2.5  # deviations by which a sum of signs must stand out, before values count as equal
TIES_DOUBT = 0.5  # in the share of tied times: the signs of a few distinct times may cancel or agree
OUTER_PLACE, PLACE_SPREAD = 0.35, 0.4  # an outer bin's people lie toward the middle; and how well a place is guessed
TAIL_DOUBT = 0.04  # in an outer bin's mean place, for what lies beyond its edge
LEAST_VARIANCE = 0.5  # of a count: a cell that is empty here need not be so in another sample
MOST_LEAVING = 0.98  # of a bin's people in one period, so that its hazard is finite
POINT = 20  # the people behind a point of the calibration curve, in deviations of the noise
SIDES = np.array([-1, 1])


@dataclass(frozen=True)
class Histograms:
    """The answer to a question by its parts, in people, with the deviation of the noise on each part."""

    question: Validate
    counts: Mapping[str, Floats]
    noise: Mapping[str, float]

    @cached_property
    def sizes(self) -> Floats:
        """Targets by bins: those who add a place. For survival, these are the ones whose outcome is known."""
        cells = self.counts["outcomes"]
        return (cells[..., self.question.periods :] if self.question.scale.kind == "survival" else cells).sum(2).clip(0)

    @cached_property
    def tied(self) -> Floats:
        return _tied(self.counts["ties"], self.sizes, self.noise["ties"])

    @cached_property
    def places(self) -> tuple[Floats, Floats]:
        """Each bin's mean place from −1 to 1, and its deviation."""
        guess, doubt = np.zeros((2, self.sizes.shape[1]))
        guess[[0, -1]], doubt[[0, -1]] = (OUTER_PLACE, -OUTER_PLACE), TAIL_DOUBT
        # The size is noisy too, which counts for as much as the place lies off the middle.
        variance = self.noise["places"] ** 2 + self.noise["outcomes"] ** 2 / 2
        precision = self.sizes**2 / variance + PLACE_SPREAD**-2
        places = (self.counts["places"] * self.sizes / variance + guess * PLACE_SPREAD**-2) / precision
        return places.clip(-1, 1), np.hypot(precision**-0.5, doubt)

    def positions(self, places: Floats) -> Floats:
        spans = self.question.spans
        return spans[:, :-1] + np.diff(spans) * (places + 1) / 2

    @cached_property
    def spreads(self) -> Floats:
        """The deviation within each bin: that of an even spread, tending to an exponential's near either edge."""
        nearest = (1 - abs(self.places[0])) / 2
        return np.diff(self.question.spans) * nearest / np.sqrt(1 + 8 * nearest**2) * np.sqrt(1 - self.tied)

    def estimate(self) -> "Draw":
        """Where an outcome is a no or a yes, noise is smoothed out of the counts. No interval rests on that."""
        counts, positions = dict(self.counts), self.positions(self.places[0])
        if self.question.scale.is_named:
            counts["outcomes"] = _smoothed(counts["outcomes"], positions, self.noise["outcomes"])
        return Draw(self, counts, positions, 0.0)

    def redrawn(self, generator: np.random.Generator) -> "Draw":
        counts = {}
        for name in [name for name in ("outcomes", "hits", "errors") if name in self.counts]:
            # The largest sizes of errors lie far beyond most cohorts, and one person there would outweigh the rest.
            sampling = abs(self.counts[name]).clip(0 if name == "errors" else LEAST_VARIANCE)
            counts[name] = generator.normal(self.counts[name], np.sqrt(self.noise[name] ** 2 + sampling))
        return Draw(self, counts, self.positions(generator.normal(*self.places).clip(-1, 1)), generator.normal())

    @cached_property
    def calibration_line(self) -> list[float]:
        """The intercept and slope by which a bin's sides share its outcomes, by expectation–maximisation."""
        estimate, line = self.estimate(), [0.0, 0.0]
        if len(estimate.sides) > 1:
            return CALIBRATED
        logits, truth = estimate.sides.repeat(2), _examples(estimate.sides).truth
        for _ in range(SHARING_STEPS):
            weights = _shared(estimate.no_and_yes, line[0] + line[1] * estimate.sides).ravel()
            line = logistic_fit(np.c_[np.ones(len(logits)), logits], np.zeros(len(logits)), truth, weights)
            if not np.isfinite(line).all():
                return CALIBRATED
        return line

    @cached_property
    def tied_times(self) -> Floats:
        events = _life_table(self.counts["outcomes"][0])[1].sum(0).clip(0)
        return _tied(self.counts["time_ties"], events, self.noise["time_ties"])

    @cached_property
    def earlier(self) -> Floats:
        """Bins by bins by periods: the chance that an event in the first bin comes before an exit in the second.

        Under a constant hazard λ, exits lie at 1/λ − 1/(e^λ − 1) of their period on average.
        """
        lost, events, later = _life_table(self.counts["outcomes"][0])
        at_risk = (later + events + lost / 2).clip(0) + 2 * self.noise["outcomes"]
        hazards = -np.log1p(-(events / at_risk).clip(1 - MOST_LEAVING, MOST_LEAVING))
        moments = 1 / hazards - 1 / np.expm1(hazards)
        return 1 / 2 + moments[None] - moments[:, None]

    def curves(self) -> list[Curves]:
        """Of the commonest targets. Bins are joined until a point of the calibration curve stands out of the noise."""
        scale, estimate, curves = self.question.scale, self.estimate(), []
        cells, predicted = estimate.no_and_yes, scale.off_axis(estimate.positions)
        noise = self.noise["outcomes"] * np.sqrt(self.counts["outcomes"].shape[2])
        for line in sorted(np.argsort(-cells[:, :, 1].sum(1))[: len(COLOURS)]):
            sizes = self.sizes[line] + np.finfo(float).eps
            points = np.clip(sizes.sum() // (POINT * max(noise, 2)), 2, CALIBRATION_BINS)
            groups = ((sizes.cumsum() - sizes / 2) / sizes.sum() * points).astype(int)
            size, known = np.bincount(groups, sizes), np.bincount(groups, cells[line].sum(1))
            shown = (size > 2 * noise) & (known > 0)
            given = np.bincount(groups, sizes * predicted[line])[shown] / size[shown]
            seen = (np.bincount(groups, cells[line, :, 1])[shown] / known[shown]).clip(0, 1)
            if scale.kind == "number":
                seen = given + largest_residual(self.question) * (2 * seen - 1)
                curves.append(Curves("", given.tolist(), seen.tolist()))
                continue
            rates = ratio(np.vstack([[0, 0], cells[line, ::-1].cumsum(0)]), cells[line].sum(0))
            if np.isfinite(rates).all():
                false, true = np.maximum.accumulate(rates.clip(0, 1)).T.tolist()
                name = scale.names[scale.targets[line]] if scale.is_named else ""
                curves.append(Curves(name, given.tolist(), seen.tolist(), false, true))
        return curves


@dataclass(frozen=True)
class Draw:
    """The counts as they were seen, or as they might have been."""

    seen: Histograms
    counts: Mapping[str, Floats]
    positions: Floats  # targets by bins: the mean prediction, on its axis
    hidden: float  # how much better than expected the model ranks within bins, in deviations

    def scores(self) -> dict[str, float]:
        scale, found = self.seen.question.scale, {}
        if scale.kind == "number":
            return self._number_scores()
        if scale.kind == "classes":
            recalls = ratio(self.counts["hits"][:, 1], self.counts["hits"].sum(1))
            # With many classes, one that the noise hides must not take the others' score with it.
            balanced = recalls.mean() if len(recalls) == 2 else defined_mean(recalls.clip(-0.5, 1.5))
            found["balanced_accuracy"] = float(np.clip(balanced, 0, 1))
        if scale.kind == "survival":
            found["concordance"] = float(self._ranking(self._comparable_pairs()[None])[0].clip(0, 1))
        no, yes = np.moveaxis(self.no_and_yes, 2, 0)
        has_both = (yes.sum(1) > 0) & (no.sum(1) > 0)
        areas = np.where(has_both, self._ranking(yes[:, :, None] * no[:, None]), np.nan)
        found["auc"] = float(np.clip(defined_mean(areas.clip(-0.5, 1.5)), 0, 1))
        found |= self._probability_scores()
        if scale.kind == "findings":
            found |= {f"auc_{name}": area for name, area in zip(scale.names, areas.clip(0, 1).tolist(), strict=True)}
        return found

    @property
    def tied_times(self) -> Floats:
        return (self.seen.tied_times + TIES_DOUBT * self.hidden).clip(0, 1)

    @cached_property
    def no_and_yes(self) -> Floats:
        """Targets by bins by two. For survival these are parts of the Kaplan–Meier curve, as in `censoring_weights`."""
        cells = self.counts["outcomes"]
        if self.seen.question.scale.kind != "survival":
            return cells
        lost, events, later = _life_table(cells[0])
        at_risk = (later + events + lost * (1 + self.tied_times) / 2).sum(0)
        per_example = np.nan_to_num(ratio(1, at_risk))
        survival = np.r_[1, np.cumprod(1 - (events.sum(0) * per_example).clip(-1, 1))]
        survivors = cells[0, :, -1] * np.nan_to_num(ratio(survival[-1], cells[0, :, -1].sum()))
        return np.stack([survivors, events @ (survival[:-1] * per_example)], 1)[None]

    def _comparable_pairs(self) -> Floats:
        """Bins by bins: an event in the first, while someone in the second went on. Tied events are no pair."""
        lost, events, later = _life_table(self.counts["outcomes"][0])
        tied = self.tied_times
        going_on = later + tied * lost + (1 - tied) * self.seen.earlier * (events + lost)
        return (events[:, None] * going_on).sum(2)

    def _ranking(self, pairs: Floats) -> Floats:
        """For each target, the share of pairs that are ranked rightly. `pairs` is targets by cases' by others' bins."""
        totals = pairs.sum((1, 2), keepdims=True)
        shares = np.nan_to_num(ratio(pairs, totals))
        together = np.diagonal(shares, axis1=1, axis2=2)
        binned = np.tril(shares, -1).sum((1, 2)) + together.sum(1) / 2
        crowding = ((shares.sum(1) + shares.sum(2)) / 2).clip(0, 1)
        between = logit(binned[:, None].clip(1 - SUREST, SUREST))
        deviation = crowding * (CROWDED * crowding + UNSURE * abs(between))
        within = expit(np.minimum(WITHIN * crowding, 1) * between + deviation * self.hidden) - 1 / 2
        return np.where(totals.ravel() > 0, binned + (together * (1 - self.seen.tied) * within).sum(1), np.nan)

    @property
    def sides(self) -> Floats:
        """Targets by bins by two: a bin stands as two logits, a deviation either side of its mean."""
        return self.positions[..., None] + self.seen.spreads[..., None] * SIDES

    def _probability_scores(self) -> dict[str, float]:
        intercept, slope = self.seen.calibration_line
        weights = _shared(self.no_and_yes, intercept + slope * self.sides)
        errors = (weights * (np.arange(2) - expit(self.sides)[..., None]) ** 2).sum((1, 2, 3))
        found = {"brier": float(np.clip(defined_mean(ratio(errors, weights.sum((1, 2, 3)))), 0, 1))}
        return found | _examples(self.sides).calibration(weights.ravel()) if len(weights) == 1 else found

    def _number_scores(self) -> dict[str, float]:
        question, errors = self.seen.question, self.counts["errors"]
        low, high = self.counts["outcomes"][0].T
        sizes, residuals = low + high, largest_residual(question) * (high - low)
        predicted = question.scale.off_axis(self.positions[0])
        apart = predicted - mean(predicted, sizes)
        # An error between two sizes is split between them. That keeps its mean, and adds about gap²/6 to its square.
        marks = np.r_[question.marks[:-1], question.marks[-1] * (1 + BEYOND * max(self.hidden, 0))]
        squares = marks**2 - np.gradient(question.marks) ** 2 / 6 * (1 - GAP_DOUBT * self.hidden)
        return {
            "mean_absolute_error": float(np.maximum(mean(marks, errors), 0)),
            "root_mean_squared_error": float(np.sqrt(np.maximum(mean(squares, errors), 0))),
            "calibration_slope": 1 + float(ratio(apart @ residuals, sizes @ apart**2)),
            "calibration_intercept": float(ratio(residuals.sum(), sizes.sum())),
        }


def largest_residual(question: Validate) -> float:
    """In a number's calibration, a residual counts as at most this."""
    return float(question.marks[-1])


def _smoothed(cells: Floats, positions: Floats, noise: float) -> Floats:
    """Each bin's yes count, drawn toward a logistic line as far as the noise outweighs chance and a bend in the line.

    Most of the noise on an AUC comes from cells that are nearly empty, such as the ill among the lowest risks.
    The line is fitted by damped Gauss–Newton steps.
    """
    sizes, yes = cells.sum(2).clip(0), cells[..., 1]
    apart = positions - positions.mean(1, keepdims=True)
    terms = np.stack([np.ones_like(apart), np.nan_to_num(ratio(apart, apart.std(1, keepdims=True)))], 2)
    fit = np.zeros((len(cells), 2, 1))
    for _ in range(SMOOTHING_STEPS):
        chances = expit(terms @ fit)[..., 0]
        slopes, residuals = sizes * chances * (1 - chances), yes - sizes * chances
        real = slopes + (BEND * slopes) ** 2
        variances = real + noise**2 * (chances**2 + (1 - chances) ** 2) + np.finfo(float).eps
        weighted = (terms * (slopes / variances)[..., None]).mT
        curvature = weighted @ (terms * slopes[..., None]) + np.eye(2) / STEEPEST**2
        step = np.linalg.solve(curvature, weighted @ residuals[..., None] - fit / STEEPEST**2)
        fit += step / np.maximum(abs(step).max(1, keepdims=True), 1)
    smoothed = yes - residuals * (1 - real / variances)
    return np.stack([sizes - smoothed, smoothed], 2)


def _tied(signs: Floats, sizes: Floats, noise: float) -> Floats:
    """The share of pairs with equal values. The signs of n values sum to ±n if all are equal, and else to about ±√n."""
    variance = noise**2 + sizes
    shares = np.nan_to_num(ratio(signs**2 - variance, sizes**2)).clip(0, 1)
    return np.where(signs**2 > CLEAR_TIES**2 * variance, shares, 0)


def _life_table(cells: Floats) -> tuple[Floats, Floats, Floats]:
    """Bins by periods: those lost less those who entered, the events, and those at risk after the period."""
    lost, events = np.split(cells[:, :-1], 2, axis=1)
    leaving = lost + events
    return lost, events, cells.sum(1, keepdims=True) - leaving.cumsum(1)


def _examples(sides: Floats) -> Ranked:
    """A no and a yes at each side of each bin, in the order of `_shared`."""
    return Ranked(np.tile([False, True], sides.size), expit(sides).repeat(2))


def _shared(cells: Floats, logits: Floats) -> Floats:
    """Targets by bins by sides by outcomes: each outcome goes to a bin's sides in proportion to its chance there."""
    chances = expit(logits[..., None] * SIDES) + np.finfo(float).tiny
    return cells[:, :, None] * chances / chances.sum(2, keepdims=True)
