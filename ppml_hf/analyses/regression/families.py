"""The kinds of outcome. One class holds all that differs between them, for the site, the planner and the model.

Each is a generalised linear model. With η = x·b + offsets, a row has a mean μ(η), a residual r = y − μ and a variance
v = dμ/dη, and the plain fit solves Σ r·x = 0.

                       y                  μ
logistic               the event          1 / (1 + e^−η)
linear                 the number         η
proportional hazards   the event          H·e^η, where H is the baseline hazard summed over the row's time at risk
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from ppml_hf.data.tables.outcomes import Number, Survival
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Schema
from ppml_hf.errors import PpmlError, argument
from ppml_hf.models.scores import expit, logit
from ppml_hf.storage.records import Floats, Record

FamilyName = Literal["logistic", "linear", "proportional_hazards"]
MOST_ETA = 30  # e^30 is as good as certain, and leaves sums of such terms finite


class OutcomeScale(Record, frozen=True):
    """How a row's outcome becomes the y and the H above. Each kind of outcome reads its own fields."""

    limits: tuple[float, float] = (0.0, 1.0)  # a number is capped at these, and y is (number − centre) / deviation
    centre: float = 0.0
    deviation: float = 1.0
    times: tuple[float, ...] = ()  # from 0 to the horizon
    cumulative_hazard: tuple[float, ...] = ()  # of the baseline at those times, and linear between them
    tick: float = 0.0  # the step on which times lie


@dataclass(frozen=True)
class Observed:
    """The rows' outcomes on an OutcomeScale."""

    y: Floats
    hazard: Floats | float = 1.0  # H
    entered: Floats = field(default_factory=lambda: np.zeros(0))  # the baseline's cumulative hazard at entry
    times: Floats = field(default_factory=lambda: np.zeros(0))  # at which follow-up ended


def event_class(schema: Schema) -> int:
    """The class whose risk is modelled: `positive`, or else the second."""
    return 1 if schema.outcome.positive_number is None else schema.outcome.positive_number


def has_event(rows: Rows, schema: Schema) -> NDArray[np.bool_]:
    """Of each row. For survival it must come by the horizon, and a number has none."""
    labels, outcome = np.asarray(rows.labels), schema.outcome
    if isinstance(outcome, Survival):
        return outcome.censored(labels, np.asarray(rows.measured))[1]
    return labels == event_class(schema)  # the rows of a number are all of class 0


@dataclass(frozen=True)
class Family(ABC):
    schema: Schema

    name: ClassVar[FamilyName]
    model: ClassVar[str]  # in a sentence
    measure: ClassVar[str]  # what an effect is shown as
    formula: ClassVar[str]  # of a prediction, with a place for the outcome's name
    is_ratio: ClassVar[bool] = True  # whether that is e to the coefficient
    is_linear: ClassVar[bool] = False  # whether μ is η itself. The size of the residuals must then be measured
    has_dispersion: ClassVar[bool] = False  # whether μ leaves the variance open, so that the scores' spread is measured
    is_timed: ClassVar[bool] = False  # whether there is a baseline hazard
    saturates: ClassVar[bool] = False  # whether a site of high or low risk tells less than its events suggest
    bounding: ClassVar[str] = ""  # what the limit on a residual does, for the methods
    usual_variance: ClassVar[float] = 1.5  # of η between people. It only guides the steps and the predictions

    def intercept(self, rate: float) -> float:
        """Of the model with no terms, where `rate` is the share of rows with an event."""
        return 0.0

    def scale_of(self, limits: tuple[float, float], numbers: Floats) -> OutcomeScale:
        """For an outcome that is a number. `numbers` are spread as the cohort's are, within the `limits`."""
        least = 1e-9 * (self.schema.outcome.measure.span if self.schema.outcome.measure else 1)
        return OutcomeScale(limits, float(numbers.mean()), float(max(numbers.std(), least)))

    @abstractmethod
    def residual_limit(self, scale: OutcomeScale, room: float, is_tight: bool) -> float:
        """The bound on |r|. `room` is about 1 under much noise, and grows as the noise falls.

        It `is_tight` where rows are meant to keep their full weight, so that all of it counts as noise.
        """

    @abstractmethod
    def most_variance(self, limit: float) -> float:
        """The largest v of any row."""

    @abstractmethod
    def observed(self, rows: Rows, scale: OutcomeScale) -> Observed:
        """A row's figures follow from its own cells."""

    @abstractmethod
    def residuals(self, observed: Observed, eta: Floats, limit: float) -> Floats:
        """r, within ±limit. It must never rise with η: the privacy of a site's own intercept rests on that."""

    @abstractmethod
    def variances(self, observed: Observed, eta: Floats, limit: float) -> Floats: ...

    @abstractmethod
    def largest(self, eta: Floats, scale: OutcomeScale, limit: float) -> tuple[Floats, Floats]:
        """The largest |r| and v that rows with this η can have, whatever their outcomes."""

    @abstractmethod
    def response(self, eta: Floats, move: Floats | float, hazard: float) -> tuple[Floats, Floats]:
        """For rows that fit `eta`: how far μ rises on average as η moves, and v there. `hazard` is the usual H."""

    @abstractmethod
    def predict(self, eta: Floats, times: Floats, cumulative_hazard: Floats, time: float | None) -> Floats:
        """The number, or the risk of the event."""


class Logistic(Family):
    name, model, measure, saturates = "logistic", "a logistic regression", "odds ratio", True
    formula = "risk of {} = 1 / (1 + exp(−η))"

    def intercept(self, rate: float) -> float:
        return float(logit(rate))

    def residual_limit(self, scale: OutcomeScale, room: float, is_tight: bool) -> float:
        return 1.0

    def most_variance(self, limit: float) -> float:
        return 0.25

    def observed(self, rows: Rows, scale: OutcomeScale) -> Observed:
        return Observed((np.asarray(rows.labels) == event_class(self.schema)).astype(float))

    def residuals(self, observed: Observed, eta: Floats, limit: float) -> Floats:
        return (observed.y - 1 / (1 + np.exp(-eta))).clip(-limit, limit)

    def variances(self, observed: Observed, eta: Floats, limit: float) -> Floats:
        return self.response(eta, 0, 1)[1]

    def largest(self, eta: Floats, scale: OutcomeScale, limit: float) -> tuple[Floats, Floats]:
        risks = expit(eta)
        return np.maximum(risks, 1 - risks), risks * (1 - risks)

    def response(self, eta: Floats, move: Floats | float, hazard: float) -> tuple[Floats, Floats]:
        risks = expit(eta + move)
        return risks - expit(eta), risks * (1 - risks)

    def predict(self, eta: Floats, times: Floats, cumulative_hazard: Floats, time: float | None) -> Floats:
        return expit(eta)


class Linear(Family):
    name, model, measure = "linear", "a linear regression", "difference"
    is_ratio, is_linear, has_dispersion, usual_variance = False, True, True, 0.3
    formula = "{} = η"
    bounding = "Residuals beyond {:.2g} standard deviations of the outcome counted as that much (Huber's loss)."

    def residual_limit(self, scale: OutcomeScale, room: float, is_tight: bool) -> float:
        """It holds the outcome's limits. Those may be a schema's far bounds, where the residuals are then counted."""
        farthest = max(scale.limits[1] - scale.centre, scale.centre - scale.limits[0]) / scale.deviation
        return min(farthest + 0.25, 5 * max(room, 1))

    def most_variance(self, limit: float) -> float:
        return 1.0

    def observed(self, rows: Rows, scale: OutcomeScale) -> Observed:
        return Observed((np.asarray(rows.measured).clip(*scale.limits) - scale.centre) / scale.deviation)

    def residuals(self, observed: Observed, eta: Floats, limit: float) -> Floats:
        return (observed.y - eta).clip(-limit, limit)

    def variances(self, observed: Observed, eta: Floats, limit: float) -> Floats:
        return (abs(observed.y - eta) < limit).astype(float)

    def largest(self, eta: Floats, scale: OutcomeScale, limit: float) -> tuple[Floats, Floats]:
        return np.full_like(eta, limit), np.ones_like(eta)

    def response(self, eta: Floats, move: Floats | float, hazard: float) -> tuple[Floats, Floats]:
        return move + np.zeros_like(eta), np.ones_like(eta)

    def predict(self, eta: Floats, times: Floats, cumulative_hazard: Floats, time: float | None) -> Floats:
        assert isinstance(self.schema.outcome, Number)
        return self.schema.outcome.clipped(eta)


class ProportionalHazards(Family):
    """A piecewise exponential model, which approaches Cox's as its intervals grow finer. r is a martingale residual.

    A row is censored once its μ has reached the limit. That time depends on its covariates alone, so where hazards are
    proportional it adds no bias.
    """

    name, measure, is_timed = "proportional_hazards", "hazard ratio", True
    model = "a proportional-hazards regression"
    formula = "share free of {} at the time t = exp(−H₀(t) × exp(η))"
    bounding = "A record was censored once its fitted cumulative hazard reached {:.2g}."

    def residual_limit(self, scale: OutcomeScale, room: float, is_tight: bool) -> float:
        """Few rows are at two or three times the usual risk, and one in seven outlives a cumulative hazard of 2."""
        return float(np.clip((1.5 if is_tight else 3) * scale.cumulative_hazard[-1], 1, 2)) * min(max(room, 1), 8)

    def most_variance(self, limit: float) -> float:
        return limit

    def observed(self, rows: Rows, scale: OutcomeScale) -> Observed:
        """An event happened within the tick before its time, so it was at risk for half of that, as in Efron's ties."""
        outcome = self.schema.outcome
        assert isinstance(outcome, Survival)
        times, events = outcome.censored(np.asarray(rows.labels), np.asarray(rows.measured))
        entries = np.zeros(len(times)) if rows.entered is None else rows.entered
        entered = np.interp(entries, scale.times, scale.cumulative_hazard)
        left = np.interp(times - events * scale.tick / 2, scale.times, scale.cumulative_hazard)
        return Observed(events.astype(float), (left - entered).clip(0), entered, times)

    def residuals(self, observed: Observed, eta: Floats, limit: float) -> Floats:
        expected = observed.hazard * np.exp(eta)
        return np.where(expected <= limit, np.minimum(observed.y - expected, limit), -limit)

    def variances(self, observed: Observed, eta: Floats, limit: float) -> Floats:
        return np.minimum(observed.hazard * np.exp(eta), limit)

    def largest(self, eta: Floats, scale: OutcomeScale, limit: float) -> tuple[Floats, Floats]:
        expected = np.minimum(scale.cumulative_hazard[-1] * np.exp(eta), limit)
        return expected.clip(1), expected

    def response(self, eta: Floats, move: Floats | float, hazard: float) -> tuple[Floats, Floats]:
        events = -np.expm1(-hazard * np.exp(eta))  # those at high risk leave early, so their H is small
        return events * np.expm1(move), events * np.exp(move)

    def predict(self, eta: Floats, times: Floats, cumulative_hazard: Floats, time: float | None) -> Floats:
        """By `time`, which is the horizon unless given."""
        horizon = times[-1]
        if time is not None and not 0 <= time <= horizon:
            raise PpmlError(f"{argument('time')} must lie from 0 to {horizon:g}, the horizon of the model's study.")
        baseline = np.interp(horizon if time is None else time, times, cumulative_hazard)
        return -np.expm1(-baseline * np.exp(eta.clip(-MOST_ETA, MOST_ETA)))


def family_of(schema: Schema) -> Family:
    match schema.outcome:
        case Number():
            return Linear(schema)
        case Survival():
            return ProportionalHazards(schema)
    return Logistic(schema)
