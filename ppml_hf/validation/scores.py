"""The scores that a validation's noisy histograms give, which are those of `evaluate` on the same people.

A count that the noise has made negative stays so, which keeps sums and products unbiased. Only results are clamped.
An interval comes from redrawing the counts with their noise and their sampling variance, and with them what the bins
hide: how the predictions lie within a bin, and how well they rank there.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppml_hf.models.scored import Curves
from ppml_hf.models.scores import CALIBRATION_BINS, SURE, expit, logit, ratio
from ppml_hf.storage.records import Floats
from ppml_hf.storage.reports import COLOURS
from ppml_hf.validation.questions import Validate

# A bin has a share s of the people, and its middle has the rank F. Toward the ends it is wider, by w = 1 / (4F(1 − F)).
# In logits it ranks about WITHIN·s·√w times as well as the bins do among them, if scores are normal in each class. The
# deviation allowed for that is s·(CROWDED·s³ + UNSURE·w·|that of the bins|): a bin that holds everyone says nothing,
# and an outer one may not rank at all, as where its exceptions are wrong labels.
WITHIN, CROWDED, UNSURE = 0.9, 2.0, 0.3
SUREST = 0.995  # the best ranking by bins that is extended into them
BEYOND = 0.5  # the deviation allowed for how far errors pass the largest size, as a share of it
GAP_DOUBT = 0.25  # likewise for how errors lie between two sizes
BEND, STEEPEST = 0.25, 5.0  # in logits: how far a bin may lie off the logistic line, and the deviation of its slope
SMOOTHING_STEPS, SHARING_STEPS, NEWTON_STEPS = 25, 3, 30
CALIBRATED = [0.0, 1.0]  # the intercept and slope of a model that is right
CLEAR_TIES = 2.5  # deviations by which a sum of signs must stand out, before values count as equal
TIES_DOUBT = 0.5  # in the share of tied times: the signs of a few distinct times may cancel or agree
OUTER_PLACE, PLACE_SPREAD = 0.35, 0.4  # an outer bin's people lie toward the middle; and how well a place is guessed
TAIL_DOUBT = 0.04  # in an outer bin's mean place, for what lies beyond its edge
LEAST_VARIANCE = 0.5  # of a count: a cell that is empty here need not be so in another sample
MOST_LEAVING = 0.98  # of a bin's people in one period, so that its hazard is finite
POINT = 20  # the people behind a point of the calibration curve, in deviations of the noise
SIDES = np.array([-1, 1])
ODDS_PER_LOGIT = 1.5  # a ROC curve with the odds ratio k has an area of about 1/2 + ln(k)/6, whose logit is ln(k)/1.5
SLOPE_DOUBT = 0.5  # in the calibration's slope within a bin, as a share of that between the bins
SHAPE_DOUBT = 0.3  # in a bin's deviations: where a threshold within it parts its people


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

    @cached_property
    def estimate(self) -> "Draws":
        """Where an outcome is a no or a yes, noise is smoothed out of the counts. No interval rests on that."""
        counts, positions = dict(self.counts), self.positions(self.places[0])
        if self.question.scale.is_named:
            counts["outcomes"] = _smoothed(counts["outcomes"], positions, self.noise["outcomes"])
        return Draws(self, {name: cells[None] for name, cells in counts.items()}, positions[None], np.zeros(1))

    @property
    def between_targets(self) -> float:
        """The correlation of two targets' sampling errors. A confusion of two classes counts against both, which
        about doubles the variance of a mean over them. Findings are given the same allowance."""
        return 1 / max(len(self.question.edges) - 1, 2)

    def redrawn(self, draws: int, noisy: bool = True) -> "Draws":
        """Unless `noisy`, only what two models can share is drawn: the people, and what the bins hide."""
        generator, centre, counts = np.random.default_rng(0), self.estimate, {}
        for name in [name for name in ("outcomes", "hits", "errors") if name in self.counts]:
            cells = self.counts[name] if noisy else centre.counts[name][0]
            chance, noise = generator.normal(size=(2, draws, *cells.shape))
            if name == "outcomes":
                shared = generator.normal(size=(draws, 1, *cells.shape[1:]))
                chance = np.sqrt(1 - self.between_targets) * chance + np.sqrt(self.between_targets) * shared
            # The largest sizes of errors lie far beyond most cohorts, and one person there would outweigh the rest.
            sampling = abs(cells).clip(0 if name == "errors" else LEAST_VARIANCE)
            counts[name] = cells + np.sqrt(sampling) * chance + noisy * self.noise[name] * noise
        places, doubt = self.places
        places = (places + noisy * doubt * generator.normal(size=(draws, *places.shape))).clip(-1, 1)
        return Draws(self, counts, self.positions(places), generator.normal(size=draws))

    @cached_property
    def calibration_line(self) -> list[float]:
        """The intercept and slope by which a bin's sides share its outcomes, by expectation–maximisation."""
        estimate, line = self.estimate, [0.0, 0.0]
        if len(self.question.edges) > 1:
            return CALIBRATED
        for _ in range(SHARING_STEPS):
            weights = _shared(estimate.no_and_yes, line[0] + line[1] * estimate.sides)
            line = _logistic_fits(estimate.sides, weights, with_slope=True)[0].tolist()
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

    @cached_property
    def shown(self) -> list[int]:
        """The lines of the commonest targets, as many as a figure has colours."""
        return sorted(np.argsort(-self.estimate.no_and_yes[0, :, :, 1].sum(1))[: len(COLOURS)].tolist())

    def name_of(self, line: int) -> str:
        scale = self.question.scale
        return scale.names[scale.targets[line]] if scale.is_named else ""

    def curves(self) -> list[Curves]:
        """Bins are joined until a point of the calibration curve stands out of the noise."""
        scale, estimate, curves = self.question.scale, self.estimate, []
        cells, predicted = estimate.no_and_yes[0], scale.off_axis(estimate.positions[0])
        noise = self.noise["outcomes"] * np.sqrt(self.counts["outcomes"].shape[2])
        for line in self.shown:
            sizes = self.sizes[line] + np.finfo(float).eps
            points = np.clip(sizes.sum() // (POINT * max(noise, 2)), 2, CALIBRATION_BINS)
            groups = ((sizes.cumsum() - sizes / 2) / sizes.sum() * points).astype(int)
            size, known = np.bincount(groups, sizes), np.bincount(groups, cells[line].sum(1))
            shown = (size > 2 * noise) & (known > 0) & scale.is_risk
            given = np.bincount(groups, sizes * predicted[line])[shown] / size[shown]
            seen = (np.bincount(groups, cells[line, :, 1])[shown] / known[shown]).clip(0, 1)
            if scale.kind == "number":
                seen = given + self.question.largest_error * (2 * seen - 1)
                curves.append(Curves("", given.tolist(), seen.tolist()))
                continue
            rates = ratio(np.vstack([[0, 0], cells[line, ::-1].cumsum(0)]), cells[line].sum(0))
            if np.isfinite(rates).all():
                false, true = np.maximum.accumulate(rates.clip(0, 1)).T.tolist()
                curves.append(Curves(self.name_of(line), given.tolist(), seen.tolist(), false, true))
        return curves


@dataclass(frozen=True)
class Draws:
    """The counts as they were seen, or as they might have been. Every array has the draws as its first dimension."""

    seen: Histograms
    counts: Mapping[str, Floats]
    positions: Floats  # by targets by bins: the mean prediction, on its axis
    hidden: Floats  # how much better than expected the model ranks within bins, in deviations

    def scores(self, specificity: float) -> dict[str, Floats]:
        scale, found = self.seen.question.scale, {}
        if scale.kind == "number":
            return self._number_scores()
        if scale.kind == "classes" and scale.decides:
            found["balanced_accuracy"] = self._balanced_accuracy()
        if scale.kind == "survival":
            found["concordance"] = self.headline
        areas, within = self._roc
        found["auc"] = _defined_mean(areas.clip(-0.5, 1.5)).clip(0, 1)
        found["sensitivity_at_specificity"] = _defined_mean(self._sensitivities(specificity, within)).clip(0, 1)
        if scale.is_risk:
            found |= self._probability_scores()
        if scale.kind == "findings":
            found |= {f"auc_{name}": area for name, area in zip(scale.names, areas.clip(0, 1).T, strict=True)}
        return found

    @cached_property
    def headline(self) -> Floats:
        """The score by which models are compared."""
        kind = self.seen.question.scale.kind
        if kind == "number":
            return self._number_scores()["mean_absolute_error"]
        if kind != "survival":
            return _defined_mean(self._roc[0].clip(-0.5, 1.5)).clip(0, 1)
        pairs = self._comparable_pairs()[:, None]
        shares = ratio(pairs, pairs.sum((2, 3), keepdims=True))
        apart, together = np.tril(shares, -1).sum((2, 3)), np.diagonal(shares, axis1=2, axis2=3)
        return self._ranking(apart, together, (shares.sum(2) + shares.sum(3)) / 2)[0][:, 0].clip(0, 1)

    def _balanced_accuracy(self) -> Floats:
        question = self.seen.question
        if question.scale.threshold is None:
            # With many classes, one that the noise hides must not take the others' score with it.
            recalls = ratio(self.counts["hits"][..., 1], self.counts["hits"].sum(2))
            return _defined_mean(recalls.clip(-0.5, 1.5)).clip(0, 1)
        above = np.r_[False, question.edges[0, 1:-1] >= question.scale.threshold]
        no, yes = self._shares
        return ((yes[:, 0, above].sum(1) + no[:, 0, ~above].sum(1)) / 2).clip(0, 1)

    @property
    def tied_times(self) -> Floats:
        """By one by periods."""
        return (self.seen.tied_times + TIES_DOUBT * self.hidden[:, None, None]).clip(0, 1)

    @cached_property
    def no_and_yes(self) -> Floats:
        """By targets by bins by two. For survival these are parts of the Kaplan–Meier curve (`censoring_weights`)."""
        cells = self.counts["outcomes"]
        if self.seen.question.scale.kind != "survival":
            return cells
        lost, events, later = _life_table(cells[:, 0])
        per_example = np.nan_to_num(ratio(1, (later + events + lost * (1 + self.tied_times) / 2).sum(1)))
        staying = 1 - (events.sum(1) * per_example).clip(-1, 1)
        survival = np.c_[np.ones(len(cells)), staying.cumprod(1)]
        survivors = cells[:, 0, :, -1]
        no = survivors * np.nan_to_num(ratio(survival[:, -1], survivors.sum(1)))[:, None]
        return np.stack([no, np.einsum("dbp,dp->db", events, survival[:, :-1] * per_example)], 2)[:, None]

    @cached_property
    def _shares(self) -> Floats:
        """Each bin's share of those without the outcome, and of those with it."""
        return np.moveaxis(ratio(self.no_and_yes, self.no_and_yes.sum(2, keepdims=True)), 3, 0)

    @cached_property
    def _roc(self) -> tuple[Floats, Floats]:
        no, yes = self._shares
        return self._ranking((yes * (no.cumsum(2) - no)).sum(2), yes * no, (yes + no) / 2)

    def _comparable_pairs(self) -> Floats:
        """By bins by bins: an event in the first, while someone in the second went on. Tied events are no pair."""
        lost, events, later = _life_table(self.counts["outcomes"][:, 0])
        tied = self.tied_times
        within = np.einsum("dip,ijp,djp->dij", events, self.seen.earlier, (1 - tied) * (events + lost))
        return events @ (later + tied * lost).mT + within

    def _ranking(self, apart: Floats, together: Floats, crowding: Floats) -> tuple[Floats, Floats]:
        """For each target, the share of pairs that are ranked rightly; and for each bin, the logit of that within it.

        Of all pairs, `apart` are ranked rightly by their bins, and `together` lie in each bin. `crowding` is a bin's
        share of the people.
        """
        binned, crowding = apart + together.sum(2) / 2, crowding.clip(0, 1)
        between = logit(binned[..., None].clip(1 - SUREST, SUREST))
        ranks = (crowding.cumsum(2) - crowding / 2).clip(SURE, 1 - SURE)
        widths = 1 / (4 * ranks * (1 - ranks))
        deviation = CROWDED * crowding**4 + UNSURE * np.minimum(crowding * widths, 1) * abs(between)
        within = WITHIN * np.minimum(crowding * np.sqrt(widths), 1) * between + deviation * self.hidden[:, None, None]
        with np.errstate(invalid="ignore"):  # where a draw has nobody on one side
            return binned + (together * (1 - self.seen.tied) * (expit(within) - 1 / 2)).sum(2), within

    def _sensitivities(self, specificity: float, within: Floats) -> Floats:
        """Through a bin, the ROC curve bends as far as the model ranks there. No threshold parts equal predictions."""
        no, yes = self._shares
        alarms = np.maximum.accumulate(no[..., ::-1].cumsum(2).clip(0), 2)[..., ::-1]  # down to each bin's lower edge
        before = np.concatenate([alarms[..., 1:], np.zeros_like(alarms[..., :1])], 2)
        taken = ((1 - specificity - before) / np.maximum(alarms - before, SURE)).clip(0, 1)
        odds = np.exp(ODDS_PER_LOGIT * within)
        found = np.where(taken < 1, (1 - self.seen.tied) * taken * odds / (1 - taken + taken * odds), 1)
        return (yes * found).sum(2).clip(-0.5, 1.5)

    @property
    def sides(self) -> Floats:
        """By targets by bins by two: a bin stands as two logits, a deviation either side of its mean."""
        return self.positions[..., None] + self.seen.spreads[..., None] * SIDES

    @cached_property
    def _by_side(self) -> Floats:
        intercept, slope = self.seen.calibration_line
        off_the_line = SLOPE_DOUBT * self.hidden[:, None, None, None] * self.seen.spreads[..., None] * SIDES
        return _shared(self.no_and_yes, intercept + slope * (self.sides + off_the_line))

    def _probability_scores(self) -> dict[str, Floats]:
        weights = self._by_side
        errors = (weights * (np.arange(2) - expit(self.sides)[..., None]) ** 2).sum((2, 3, 4))
        found = {"brier": _defined_mean(ratio(errors, weights.sum((2, 3, 4)))).clip(0, 1)}
        if len(self.seen.question.edges) == 1:
            found["calibration_slope"] = _logistic_fits(self.sides, weights, with_slope=True)[:, 1]
            found["calibration_intercept"] = _logistic_fits(self.sides, weights, with_slope=False)[:, 0]
        return found

    def prevalence(self, line: int) -> Floats:
        cells = self.no_and_yes[:, line].sum(1)
        return ratio(cells[:, 1], cells.sum(1)).clip(0, 1)

    def net_benefit(self, line: int, threshold: float) -> Floats:
        """(true positives − false positives · t/(1 − t)) / everyone, where all above the risk t are treated.

        Vickers and Elkin (2006). Each side of a bin is spread evenly over its half.
        """
        weights, spreads = self._by_side[:, line], np.maximum(self.seen.spreads[line], SURE)[:, None]
        beyond = (self.sides[:, line] - logit(threshold)) / spreads + SHAPE_DOUBT * self.hidden[:, None, None]
        treated = np.einsum("dbs,dbso->do", (beyond / 2 + 1 / 2).clip(0, 1), weights)
        odds = threshold / (1 - threshold)
        return ratio(treated[:, 1] - odds * treated[:, 0], weights.sum((1, 2, 3))).clip(-odds, 1)

    def _number_scores(self) -> dict[str, Floats]:
        question, errors, hidden = self.seen.question, self.counts["errors"], self.hidden[:, None]
        low, high = np.moveaxis(self.counts["outcomes"][:, 0], 2, 0)
        sizes, residuals = low + high, question.largest_error * (high - low)
        predicted = question.scale.off_axis(self.positions[:, 0])
        apart = predicted - _means(predicted, sizes)[:, None]
        # An error between two sizes is split between them. That keeps its mean, and adds about gap²/6 to its square.
        marks = question.marks * (1 + BEYOND * hidden.clip(0) * (question.marks == question.largest_error))
        squares = marks**2 - np.gradient(question.marks) ** 2 / 6 * (1 - GAP_DOUBT * hidden)
        return {
            "mean_absolute_error": np.maximum(_means(marks, errors), 0),
            "root_mean_squared_error": np.sqrt(np.maximum(_means(squares, errors), 0)),
            "calibration_slope": 1 + ratio((apart * residuals).sum(1), (sizes * apart**2).sum(1)),
            "calibration_intercept": ratio(residuals.sum(1), sizes.sum(1)),
        }


def _means(values: Floats, weights: Floats) -> Floats:
    return ratio((values * weights).sum(1), weights.sum(1))


def _defined_mean(scores: Floats) -> Floats:
    """Of each draw, over the targets that have the score."""
    return _means(np.nan_to_num(scores), np.where(np.isnan(scores), 0.0, 1.0))


def _logistic_fits(sides: Floats, weights: Floats, with_slope: bool) -> Floats:
    """Each draw's intercept and slope of its one target's outcomes on the logits, as `logistic_fit` would give them.

    Without a slope, it is held at 1. A draw without a maximum gets NaN.
    """
    logits = sides.reshape(len(sides), -1).clip(logit(SURE), -logit(SURE))
    no, yes = np.moveaxis(weights.reshape(*logits.shape, 2), 2, 0)
    centre = logits.mean(1, keepdims=True)
    fits, going = np.zeros((len(logits), 2)), np.ones(len(logits), bool)
    terms, offsets = (logits - centre, 0 * logits) if with_slope else (0 * logits, logits)
    with np.errstate(all="ignore"):
        for _ in range(NEWTON_STEPS):
            fit, term = fits[going], terms[going]
            chances = expit(offsets[going] + fit[:, :1] + fit[:, 1:] * term)
            residuals = yes[going] - (no + yes)[going] * chances
            variances = (abs(no) + abs(yes))[going] * chances * (1 - chances)
            middle = _means(term, variances)[:, None]
            slope = np.nan_to_num(
                ratio((residuals * (term - middle)).sum(1), (variances * (term - middle) ** 2).sum(1))
            )
            level = residuals.sum(1) / variances.sum(1)
            length = np.sqrt(level**2 + slope**2 * _means((term - middle) ** 2, variances))
            fits[going] += np.c_[level - slope * middle[:, 0], slope] / np.maximum(length, 1)[:, None]
            going[going] = length > 1e-4
    fits[going] = np.nan
    return np.c_[fits[:, 0] - fits[:, 1] * centre[:, 0], fits[:, 1]]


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
    """By periods: those lost less those who entered, the events, and those at risk after the period."""
    lost, events = np.split(cells[..., :-1], 2, axis=-1)
    return lost, events, cells.sum(-1, keepdims=True) - (lost + events).cumsum(-1)


def _shared(cells: Floats, logits: Floats) -> Floats:
    """By sides by outcomes: each outcome goes to a bin's sides in proportion to its chance there."""
    chances = expit(logits[..., None] * SIDES) + np.finfo(float).tiny
    return cells[..., None, :] * chances / chances.sum(-2, keepdims=True)
